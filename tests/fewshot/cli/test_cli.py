import json
import os
import subprocess
import sys
from pathlib import Path

import pytest

from fewshot.cli.commands import COMMANDS
from fewshot.runs.run_folder import name_new_folder
from tests import layouts
from tests.helpers import TINY, fewshot, refusal

SCRIPTS = Path(__file__).parents[3] / "scripts"


@pytest.mark.parametrize(
    "command",
    [
        ["-m", "fewshot"],
        *(["-m", "fewshot", *name.split()] for name in COMMANDS),
        [SCRIPTS / "train_episodes.py"],
        [SCRIPTS / "evaluate.py"],
    ],
)
def test_help_does_not_import_torch(command):
    done = subprocess.run([sys.executable, "-X", "importtime", *command, "--help"], capture_output=True, check=True)
    assert b"usage" in done.stdout
    assert b"torch" not in done.stderr


def test_an_unknown_command_lists_the_others(capsys):
    assert "data pack" in refusal(capsys, "data", "zip")


@pytest.mark.parametrize(
    ("name", "text"),
    [
        ("a.yaml", "nshot: [1, 2]\nepisodes: 9\noriginal_size: true\ncache-gb: 1e-3\n"),
        ("b.YML", "\ufeff# mine\r\n\r\nNShot:\r\n  - 1\r\n  - 2\r\noriginal-size: yes\r\ncache_gb: 0.001\r\n"),
        ("c.json", '{\n\t"nshot": [1, 2], "original_size": true, "cache_gb": 0.001, "load": null}'),
    ],
)
def test_a_config_file_gives_flags_and_typed_ones_win(cells, tmp_path, name, text):
    (tmp_path / name).write_bytes(text.encode())
    flags = ("--config", tmp_path / name, "--datapath", cells, "--logpath", tmp_path / "out")
    fewshot("evaluate", "--episodes", 1, *TINY, *flags)
    settings = json.loads((tmp_path / "out" / "results.json").read_text())["settings"]
    assert [settings[key] for key in ("nshot", "episodes", "original_size", "cache_gb")] == [[1, 2], 1, True, 0.001]


@pytest.mark.parametrize(("text", "message"), [("nshots: 5", "nshot"), ("[1]", "one setting a line"), ("a: [", "YAML")])
def test_a_bad_config_file_is_named(tmp_path, capsys, text, message):
    (tmp_path / "run.yaml").write_text(text)
    said = refusal(capsys, "evaluate", "--config", tmp_path / "run.yaml")
    assert "run.yaml" in said and message in said


def test_data_check_fails_on_a_damaged_image(tmp_path, capsys):
    data = layouts.lung_prepared(tmp_path)
    fewshot("data", "check", "--datapath", data)
    assert "lung" in capsys.readouterr().out
    next(data.rglob("CXR_png/MCU*.png")).write_bytes(b"")
    refusal(capsys, "data", "check", "--datapath", data)


def test_a_name_that_the_console_cannot_show_is_escaped(tmp_path):
    (layouts.custom(tmp_path) / "classes.txt").write_text("Geë\n", encoding="utf-8")
    command = [sys.executable, "-m", "fewshot", "data", "check", "--datapath", tmp_path]
    assert rb"Ge\xeb" in subprocess.check_output(command, env=os.environ | {"PYTHONIOENCODING": "ascii"})


def test_the_demo_learns(tmp_path):
    fewshot("demo", "--logpath", tmp_path)
    untrained, trained = (
        json.loads((folder / "evaluation" / "results.json").read_text())["results"]
        for folder in (tmp_path / "untrained", tmp_path)
    )
    assert [row["nshot"] for row in trained] == [1, 5]
    assert trained[0]["miou"] > 25 + max(untrained[0]["miou"], trained[0]["all_foreground_miou"])
    assert (tmp_path / "overlays.png").is_file()


def test_runs_that_start_together_get_folders_of_their_own():
    assert len({name_new_folder("train") for _ in range(3)}) == 3
