"""What every command that fills a folder promises."""

import json
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

from fewshot import closed_set
from fewshot.checkpoints.file import Checkpoint
from tests.helpers import BACKBONE, TINY, fewshot, refusal

OWN = ("--backbone", BACKBONE)
NETWORK = ("--backbone", "resnet10t", "--no-pretrained", "--size", 32)
BRIEF = ("--steps", 1, "--bsz", 2)
# Each command's flags, those that it needs again on resuming, and the files that it writes.
COMMANDS = {
    "train": ((*TINY, *BRIEF, "--val-episodes", 1), OWN, ("last.safetensors", "best.safetensors", "settings.json")),
    "evaluate": (
        (*TINY, "--episodes", 2, "--nshot", 2, "--score-size", 32),
        OWN,
        ("counts.safetensors", "results.json", "report.html", "episodes.json"),
    ),
    "revt": ((*TINY, *BRIEF, "--val-episodes", 1, "--recipes", "a1", "a3"), OWN, ("merged.safetensors",)),
    "closed-set train": ((*NETWORK, *BRIEF), (), ("last.safetensors", "best.safetensors", "settings.json")),
}
HOLDING_THE_LOCK = """
import sys
from pathlib import Path
from fewshot.runs.lock import lock_folder
with lock_folder(Path(sys.argv[1])):
    print("held", flush=True)
    sys.stdin.read()
"""
each_command = pytest.mark.parametrize("command", COMMANDS)


def words_of(command, data, folder):
    return *command.split(), *COMMANDS[command][0], "--datapath", data, "--logpath", folder


@each_command
def test_no_flag_replaces_a_file_that_no_run_wrote(command, cells, tmp_path, capsys):
    for name in COMMANDS[command][2]:
        (tmp_path / name).write_text('{"settings": {}, "mine": true}')
        for flag in ("--overwrite", "--resume"):
            assert f"{name} is a file that fewshot did not write" in refusal(
                capsys, *words_of(command, cells, tmp_path), flag
            )
        assert [(path.name, "mine" in path.read_text()) for path in tmp_path.iterdir()] == [(name, True)]
        (tmp_path / name).unlink()


@each_command
def test_a_run_resumes_with_no_flags_and_is_overwritten_without_loss(command, cells, tmp_path, monkeypatch):
    monkeypatch.chdir(cells.parent)
    fewshot(*words_of(command, cells.name, tmp_path))
    _, again, names = COMMANDS[command]
    (record,) = tmp_path.glob(".*.jsonl")
    made_with = json.loads(record.read_text().splitlines()[0])["made_with"]
    monkeypatch.chdir(tmp_path)
    fewshot(*command.split(), "--logpath", ".", "--resume", *again)
    assert json.loads(record.read_text().splitlines()[0])["made_with"] == made_with

    Path("notes.txt").write_text("mine")
    Path(names[-1]).write_text("edited")
    fewshot(*words_of(command, cells, "."), "--overwrite")
    assert Path("notes.txt").read_text() == "mine" and Path("kept", names[-1]).read_text() == "edited"
    assert [path.name for path in Path("kept").iterdir()] == [names[-1]]


@each_command
def test_a_mistake_in_the_input_leaves_no_folder(command, tmp_path, capsys):
    assert "nowhere" in refusal(capsys, *words_of(command, "nowhere", tmp_path / "new" / "run"))
    assert not list(tmp_path.iterdir())


def test_a_busy_folder_is_refused_until_its_run_is_killed(cells, tmp_path, capsys):
    holding = [sys.executable, "-c", HOLDING_THE_LOCK, tmp_path]
    with subprocess.Popen(holding, stdin=subprocess.PIPE, stdout=subprocess.PIPE) as other:
        assert other.stdout.readline().strip() == b"held"
        for command in COMMANDS:
            assert "Another run is using" in refusal(capsys, *words_of(command, cells, tmp_path), "--resume")
        other.kill()
    fewshot(*words_of("evaluate", cells, tmp_path))
    assert (tmp_path / "results.json").exists()


def test_scores_can_lie_beside_their_checkpoint(checkpoint, cells, tmp_path):
    folder = shutil.copytree(checkpoint.parent, tmp_path / "run")
    fewshot(*words_of("evaluate", cells, folder), "--load", folder / checkpoint.name, "--overwrite")
    fewshot("train", "--logpath", folder, "--resume", *OWN)
    assert (folder / checkpoint.name).read_bytes() == checkpoint.read_bytes() and (folder / "results.json").exists()


def test_python_resumes_with_no_keywords_repeated(cells, tmp_path):
    closed_set.train(datapath=cells, backbone="resnet10t", pretrained=False, size=32, bsz=2, steps=1, logpath=tmp_path)
    closed_set.train(logpath=tmp_path, resume=True, steps=2)
    assert Checkpoint.read(tmp_path / "last.safetensors").sections["training"]["step"] == 2
