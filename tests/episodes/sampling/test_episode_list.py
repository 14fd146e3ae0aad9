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
        ({"fold": float("inf")}, "fold must be a whole number"),
        ({"fold": 5}, "fold must be from 0 to 4"),
        ({"sets": []}, "no episodes"),
        ({"sets": [SET, SET]}, "twice"),
        ({"sets": [SET | {"benchmark": "../up"}]}, "benchmarks must be among"),
        ({"sets": [SET | {"nshot": 0, "runs": [[EPISODE | {"supports": []}]]}]}, "nshot must be from 1 to 100"),
        ({"sets": [SET | {"runs": [[]]}]}, "empty"),
        ({"sets": [SET | {"runs": [[EPISODE | {"supports": "2"}]]}]}, "supports must be a list"),
        ({"sets": [SET | {"runs": [[EPISODE | {"supports": ["1"]}]]}]}, "distinct supports"),
    ],
)
def test_each_fault_is_named(tmp_path, change, message):
    (tmp_path / "episodes.json").write_text(
        json.dumps({"format": FORMAT, "version": 1, "fold": 4, "sets": [SET]} | change)
    )
    with pytest.raises(InputError, match=rf"episodes\.json.*{message}"):
        EpisodeList(tmp_path / "episodes.json")
