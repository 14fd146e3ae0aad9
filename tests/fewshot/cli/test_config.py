from pathlib import Path

import pytest

from fewshot import InputError
from fewshot.cli.config import apply_config
from fewshot.settings import EvaluateSettings


def flags(folder, name, text, encoding="utf-8"):
    (folder / name).write_bytes(text.encode(encoding))
    return apply_config(["--config", str(folder / name)], EvaluateSettings)


@pytest.mark.parametrize(
    ("name", "text", "encoding"),
    [
        ("a.yaml", "nshot: [1, 5]\npretrained: Off\nload:\nreplay: null\ntaps: []", "utf-16"),
        ("a.yaml", "nshot:\N{NO-BREAK SPACE}1 5\npretrained: 'false'", "utf-8"),
        ("a.yaml", "nshot: 1, 5  # both\npretrained: 0", "utf-8"),
        ("a.json", '{"nshot": [1.0, "5"], "pretrained": "False", "load": null}', "utf-16"),
    ],
)
def test_values_read_alike_however_written(tmp_path, name, text, encoding):
    assert flags(tmp_path, name, text, encoding) == ["--nshot", "1", "5", "--no-pretrained"]


def test_values_mean_what_they_would_on_the_command_line(tmp_path):
    expected = ["--logpath", "1.10", "--seed", "010", "--datapath", str(Path.home() / "my data"), "--fold", "0"]
    assert flags(tmp_path, "a.yaml", "logpath: 1.10\nseed: 010\ndatapath: ~/my data\nfold: 0") == expected


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("seed: 1\nseed: 2", "seed is set twice"),
        ("pretrained: maybe", "true or false"),
        ("nshot: [&a [1, 1], *a]", "plain list"),
        ("datapath: {isic: data}", "plain list"),
        ("nshot: " + "[" * 400 + "]" * 400, "YAML|plain list"),
    ],
    ids=range(5),
)
def test_what_is_unclear_is_refused(tmp_path, text, message):
    with pytest.raises(InputError, match=rf"a\.yaml.*({message})"):
        flags(tmp_path, "a.yaml", text)
