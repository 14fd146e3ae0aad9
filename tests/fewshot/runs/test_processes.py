"""Real processes: two under torchrun on loopback, and one that is killed."""

import json
import os
import subprocess
import sys
import time
from pathlib import Path

import pytest
import torch

from episodes.errors import InputError
from fewshot.checkpoints.file import Checkpoint
from fewshot.runs import processes
from tests.helpers import BACKBONE, TINY, fewshot, relative_error

ROOT = Path(__file__).parents[3]
EXACT = ("--device", "cpu", "--precision", "float32")
# Each process gets a folder of its own, which shows whether it writes.
SCRIPT = """
import json, os, sys
from fewshot.cli import main
for words in json.loads(sys.argv[1]):
    main([word.replace("RANK", os.environ["RANK"]) for word in words])
"""


def weights(folder):
    return Checkpoint.read(folder / "last.safetensors").weights


def test_two_processes_give_what_one_does(shapes, cells, checkpoint, tmp_path):
    train = ("train", *TINY, *EXACT, "--datapath", shapes, "--steps", 3, "--bsz", 3, "--val-episodes", 3)
    scenes = ("--backbone", "resnet10t", "--no-pretrained", "--size", 32, "--bsz", 4, "--steps", 1)
    scoring = ("--load", tmp_path / "two0/scenes/last.safetensors", "--datapath", cells)
    commands = {
        "isw": (*train, "--normalizer", "isw"),
        "meta": (*train, "--meta", "metasgd"),
        "scores": (
            "evaluate",
            *EXACT,
            "--load",
            checkpoint,
            "--backbone",
            BACKBONE,
            "--datapath",
            cells,
            "--episodes",
            5,
        ),
        "scenes": ("closed-set", "train", *EXACT, *scenes, "--datapath", cells),
        "scene-scores": ("closed-set", "evaluate", *EXACT, *scoring),
    }
    (tmp_path / "run.py").write_text(SCRIPT)
    listed = [[*map(str, words), "--logpath", str(tmp_path / "twoRANK" / name)] for name, words in commands.items()]
    launch = [
        sys.executable,
        "-m",
        "torch.distributed.run",
        "--standalone",
        "--local-addr=127.0.0.1",
        "--nproc-per-node=2",
    ]
    done = subprocess.run(
        [*launch, tmp_path / "run.py", json.dumps(listed)],
        env=os.environ | {"PYTHONPATH": str(ROOT)},
        capture_output=True,
        text=True,
        timeout=300,
    )
    assert done.returncode == 0, done.stderr
    assert not (tmp_path / "two1").exists() and done.stdout.count("all-foreground") == 1

    for name in commands.keys() - {"scenes"}:  # On a CPU, each process's BatchNorm sees only its own crops.
        fewshot(*commands[name], "--logpath", tmp_path / "one" / name)
    for name in ("isw", "meta"):
        one, two = weights(tmp_path / "one" / name), weights(tmp_path / "two0" / name)
        assert all(torch.equal(value, two[key]) for key, value in one.items() if not value.is_floating_point())
        moments = (Checkpoint.read(tmp_path / run / name / "last.safetensors").tensors for run in ("one", "two0"))
        assert relative_error(*(each["optimizer.hpn_learner.decoder1.0.weight.exp_avg"] for each in moments)) < 1e-2
        assert relative_error(*(torch.cat([each[key].flatten().float() for key in one]) for each in (one, two))) < 1e-3
    for name in ("scores", "scene-scores"):
        one, two = (
            json.loads((tmp_path / run / name / "results.json").read_text())["results"][0] for run in ("one", "two0")
        )
        assert one["per_class"] == two["per_class"] and one["miou_margin"] == two["miou_margin"]


def test_a_killed_run_resumes_to_the_same_weights(shapes, tmp_path):
    train = ("train", *TINY, "--device", "cpu", "--datapath", shapes, "--steps", 12, "--bsz", 2, "--val-episodes", 1)
    train += ("--normalizer", "isw", "--recipe", "a6", "--save-every", 1, "--resume", "--logpath")
    fewshot(*train, tmp_path / "whole")
    last = tmp_path / "killed/last.safetensors"
    with subprocess.Popen([sys.executable, "-m", "fewshot", *map(str, train), last.parent], cwd=ROOT) as process:
        while process.poll() is None and not (last.exists() and Checkpoint.read(last).sections["training"]["step"]):
            time.sleep(0.02)
        process.kill()
    assert 0 < Checkpoint.read(last).sections["training"]["step"] < 12
    fewshot(*train, last.parent)
    whole, resumed = weights(tmp_path / "whole"), weights(last.parent)
    assert all(torch.equal(value, resumed[key]) for key, value in whole.items())


@pytest.mark.parametrize(
    ("gpus", "builds", "device", "outcome"),
    [
        (2, "sm_90", "auto", ["cuda:1", "cpu:gloo,cuda:nccl"]),
        (1, "sm_90", "cpu", ["gloo"]),
        (1, "sm_75", "auto", ["gloo"]),
        (1, "sm_90", "auto", "2 processes on a machine with 1 GPU.*--nproc-per-node 1.*device=.cpu"),
        (2, "sm_90", "cuda:0", "device=.cuda:0. puts 2 processes on one GPU"),
    ],
)
def test_each_process_has_a_gpu_of_its_own_or_none(gpus, builds, device, outcome, monkeypatch):
    launch = {"WORLD_SIZE": 2, "LOCAL_WORLD_SIZE": 2, "RANK": 1, "LOCAL_RANK": 1, "MASTER_ADDR": "127.0.0.1"}
    for name, value in launch.items():
        monkeypatch.setenv(name, str(value))
    answers = {"is_available": True, "device_count": gpus, "get_device_capability": (9, 0), "get_arch_list": [builds]}
    for name, answer in answers.items():
        monkeypatch.setattr(torch.cuda, name, lambda *_, answer=answer: answer)
    taken = []
    monkeypatch.setattr(torch.cuda, "set_device", lambda gpu: taken.append(str(gpu)))
    monkeypatch.setattr(torch.distributed, "init_process_group", taken.append)
    monkeypatch.setattr(processes.atexit, "register", lambda _: None)
    if isinstance(outcome, str):
        with pytest.raises(InputError, match=outcome):
            processes.join(device)
    else:
        processes.join(device)
        assert taken == outcome
