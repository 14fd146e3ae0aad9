import json

import pytest

from episodes.errors import InputError
from episodes.sampling.episode_list import FORMAT, EpisodeList

EPISODE = {"class": "a", "query": "1", "supports": ["2"]}
SET = {"benchmark": "custom", "nshot": 1, "runs": [[EPISODE]]}


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"format": "fewshot results"}, "another kind of file"),
        ({"version": 2, "sets": "unheard of"}, "newer fewshot"),
        ({"version": float("nan")}, "version must be a whole number"),
        ({"fold": float("inf")}, "Expected `int`.*fold"),
        ({"fold": 5}, "<= 4.*fold"),
        ({"sets": []}, "no episodes"),
        ({"sets": [SET, SET]}, "twice"),
        ({"sets": [SET | {"benchmark": "../up"}]}, "benchmarks must be among"),
        ({"sets": [SET | {"nshot": 0, "runs": [[EPISODE | {"supports": []}]]}]}, ">= 1.*nshot"),
        ({"sets": [SET | {"runs": [[]]}]}, "empty"),
        ({"sets": [SET | {"runs": [[EPISODE | {"supports": "2"}]]}]}, "Expected `array`.*supports"),
        ({"sets": [SET | {"runs": [[EPISODE | {"supports": ["1"]}]]}]}, "distinct supports"),
    ],
)
def test_each_fault_is_named(tmp_path, change, message):
    (tmp_path / "episodes.json").write_text(json.dumps(FORMAT.header() | {"fold": 4, "sets": [SET]} | change))
    with pytest.raises(InputError, match=rf"episodes\.json.*{message}"):
        EpisodeList(tmp_path / "episodes.json")
