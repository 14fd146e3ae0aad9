import json
import os
import shutil
import signal
import socket
import subprocess
import sys
from itertools import count
from pathlib import Path
from types import SimpleNamespace

import pytest
import torch
from PIL import Image, ImageOps

from episodes.catalog import open_dataset
from episodes.synthetic import TISSUE
from fewshot.checkpoints.tensor_files import read_tensors, write_tensors
from fewshot.evaluation import scoring
from fewshot.evaluation.counts import COUNTS_FILE, Counts
from fewshot.evaluation.stamps import Stamper, file_checksum, files_of
from tests import layouts
from tests.helpers import TINY, colour_backbone, fewshot, refusal

MODEL = (*TINY, "--score-size", 64)
EVALUATE = ("evaluate", *MODEL, "--device", "cpu", "--cache-gb", 0, "--episodes", 4, "--runs", 2, "--nshot", 1, 2)
KILLED_IN_THE_SECOND_ROW = """
import itertools, os, signal, sys
from fewshot.cli import main
from fewshot.evaluation import examples, scoring
predict, calls = scoring.predict_mask, itertools.count()
def dying(method, members):
    if len(members.images) == 3 and next(calls) == 2:
        os.kill(os.getpid(), signal.SIGKILL)
    return predict(method, members)
scoring.SAVE_SECONDS, scoring.predict_mask = -1, dying
main(sys.argv[1:])
"""


def counted(folder):
    return [len(tally.counts) for tally in Counts.read(folder).tallies]


def outcome(folder):
    """All that must not depend on interruptions."""
    rows = json.loads((folder / "results.json").read_text())["results"]
    tallies = [(tally.counts.tolist(), tally.stamps.tolist(), tally.examples) for tally in Counts.read(folder).tallies]
    return [row | {"seconds_per_episode": None} for row in rows], tallies


@pytest.fixture(scope="module")
def whole(cells, tmp_path_factory):
    folder = tmp_path_factory.mktemp("whole") / "new"
    fewshot(*EVALUATE, "--datapath", cells, "--logpath", folder, "--resume")
    return folder


@pytest.fixture
def stop(monkeypatch, capsys):
    """Run a command that gets a signal while it counts its third item."""

    def run(*words, number=signal.SIGTERM, module="fewshot.evaluation.scoring"):
        calls, confusion = count(1), scoring.confusion

        def signalling(*arguments):
            if next(calls) == 3:
                signal.raise_signal(number)
            return confusion(*arguments)

        with monkeypatch.context() as patch:
            patch.setattr(f"{module}.confusion", signalling)
            assert "--resume" in refusal(capsys, *words)

    return run


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM])
def test_a_signal_saves_first_and_nothing_is_counted_twice(stop, whole, cells, tmp_path, monkeypatch, number):
    clock = SimpleNamespace(now=0, perf_counter=lambda: clock.now)
    predict = scoring.predict_mask

    def taking_a_second(*arguments):
        clock.now += 1
        return predict(*arguments)

    monkeypatch.setattr(scoring, "predict_mask", taking_a_second)
    monkeypatch.setattr("fewshot.evaluation.run.time", clock)
    start = (*EVALUATE, "--logpath", tmp_path / "out")
    stop(*start, "--datapath", cells, number=number)
    assert counted(tmp_path / "out") == [3, 0]
    clock.now += 1000
    moved = shutil.copytree(cells, tmp_path / "moved", copy_function=shutil.copy)
    fewshot(*start, "--datapath", moved, "--resume", "--nworker", 0, "--bsz", 3, "--tfi", "none")
    assert outcome(tmp_path / "out") == outcome(whole) and clock.now == 1016
    rows = json.loads((tmp_path / "out" / "results.json").read_text())["results"]
    assert [row["seconds_per_episode"] for row in rows] == [1, 1]


def test_one_process_then_two_that_are_killed_then_one(stop, whole, cells, tmp_path):
    start = (*EVALUATE, "--datapath", cells, "--resume", "--logpath")
    stop(*start, tmp_path / "0")
    with socket.create_server(("127.0.0.1", 0)) as free:
        meeting = {"MASTER_ADDR": "127.0.0.1", "MASTER_PORT": str(free.getsockname()[1]), "WORLD_SIZE": "2"}
    # As on two machines, the second process does not see the first one's folder.
    launched = [
        subprocess.Popen(
            [sys.executable, "-c", KILLED_IN_THE_SECOND_ROW, *map(str, start), tmp_path / rank],
            env=os.environ | meeting | {"RANK": rank},
            cwd=Path(__file__).parents[3],
        )
        for rank in "01"
    ]
    try:
        assert [process.wait(timeout=180) for process in launched] == [-signal.SIGKILL] * 2
    finally:
        for process in launched:
            process.kill()
    assert counted(tmp_path / "0") == [8, 4] and not (tmp_path / "1").exists()
    assert "not finished" in (tmp_path / "0" / "report.html").read_text(encoding="utf-8")
    fewshot(*start, tmp_path / "0")
    assert outcome(tmp_path / "0") == outcome(whole)


def test_changes_are_refused_by_name(stop, cells, tmp_path, capsys):
    data, weights, state = shutil.copytree(cells, tmp_path / "data"), tmp_path / "mix", colour_backbone().state_dict()
    write_tensors(weights, state, {})
    start = (*EVALUATE, "--datapath", data, "--backbone-weights", weights, "--logpath", tmp_path / "out")
    stop(*start, "--precision", "float32")
    assert "--resume" in refusal(capsys, *start)
    start += ("--precision", "float32", "--resume")
    saved = (tmp_path / "out" / COUNTS_FILE).read_bytes()
    for flags, message in [
        (("--seed", 3), "--seed 0, not 3"),
        (("--nshot", 1), "--nshot 1 2, not 1"),
        (("--size", 96), "--size 64, not 96"),
        (("--precision", "bfloat16"), "--precision float32, not bfloat16"),
        (("--overwrite",), "Give one of them"),
    ]:
        assert message in refusal(capsys, *start, *flags)

    write_tensors(weights, state | {"mix.bias": torch.zeros(24)}, {})
    assert f"other weights than those of {weights}" in refusal(capsys, *start)
    write_tensors(weights, state, {})
    for path in (data / "masks").iterdir():
        ImageOps.mirror(Image.open(path)).save(path)
    assert "or its mask changed" in refusal(capsys, *start)
    for path in list(data.glob("*/000.png")):
        path.rename(path.with_name("zero.png"))
    assert "custom 1-shot has other episodes" in refusal(capsys, *start)
    assert [path.read_bytes() for path in (tmp_path / "out").glob("[!.]*")] == [saved]


def test_a_damaged_image_can_be_repaired(whole, cells, tmp_path, capsys, monkeypatch):
    monkeypatch.setattr(scoring, "SAVE_SECONDS", -1)
    run = json.loads((whole / "episodes.json").read_text())["sets"][0]["runs"][0]
    first = {run[0]["query"], *run[0]["supports"]}
    name = next(f"images/{episode['query']}.png" for episode in run if episode["query"] not in first)
    data = shutil.copytree(cells, tmp_path / "data")
    (data / name).write_bytes((cells / name).read_bytes()[:3000])
    start = (*EVALUATE, "--datapath", data, "--logpath", tmp_path / "out", "--resume")
    assert name in refusal(capsys, *start) and counted(tmp_path / "out")[0] > 0
    shutil.copy(cells / name, data / name)
    fewshot(*start)
    assert outcome(tmp_path / "out") == outcome(whole)


def test_a_large_file_is_checked_all_along(tmp_path):
    content = bytes(1 << 22)
    checksums = set()
    for variant in (content, content + b"\0", content[: 15 << 18] + b"\1" * (1 << 18)):
        (tmp_path / "file").write_bytes(variant)
        checksums.add(file_checksum(tmp_path / "file"))
    assert len(checksums) == 3


@pytest.mark.parametrize("layout", ["download", "prepared"])
def test_stamps_cover_the_images_and_masks_of_every_benchmark(tmp_path, layout):
    layouts.all_benchmarks(tmp_path, layout)
    for name in ("pascal", "deepglobe", "isic", "lung", "fss"):
        sample = open_dataset(name, tmp_path).samples[0]
        before, files = Stamper().stamp(sample), set(files_of(sample))
        assert len(files) >= 2
        for path in files:
            path.write_bytes(path.read_bytes() + b"0")
            assert before != (before := Stamper().stamp(sample))


def test_counts_of_version_1_resume(tmp_path, capsys):
    formats = Path(__file__).parents[2] / "formats"
    tensors, header = read_tensors(formats / "counts-1.safetensors")
    data = ("--datapath", formats / "store-1.h5", "--replay", formats / "episodes-1.json")
    start = ("evaluate", *TINY, *data, "--precision", "bfloat16", "--logpath", tmp_path, "--resume")
    write_tensors(tmp_path / COUNTS_FILE, tensors | {"counts.0": tensors["counts.0"].flip(0)}, header)
    assert "or its mask changed" in refusal(capsys, *start)
    write_tensors(tmp_path / COUNTS_FILE, tensors, header)
    fewshot(*start)
    fewshot(*start)
    (tally,) = Counts.read(tmp_path).tallies
    assert tally.is_finished and tally.score_size == 64 and torch.equal(tally.counts, tensors["counts.0"])
    assert Counts.read(tmp_path).model["options"] == {}

    unfinished = tmp_path / "unfinished"
    unfinished.mkdir()
    write_tensors(unfinished / COUNTS_FILE, {name: value[:2] for name, value in tensors.items()}, header)
    fewshot(*start[:-2], unfinished, "--resume")
    assert "counted again" in capsys.readouterr().err
    record = Counts.read(unfinished)
    assert record.tallies[0].is_finished and record.model["options"] == {"effort": "normal"}


def test_false_alarms_resume_and_leave_the_scores_alone(stop, whole, cells, tmp_path, capsys):
    data = shutil.copytree(cells, tmp_path / "data")
    for name, image in {
        "plain": Image.new("RGB", (128, 128), TISSUE),
        "missed": ImageOps.flip(Image.open(data / "images/000.png")),
    }.items():
        image.save(data / "images" / f"{name}.png")
        Image.new("L", image.size).save(data / "masks" / f"{name}.png")
    start = (*EVALUATE, "--datapath", data, "--resume", "--logpath")
    fewshot(*start, tmp_path / "out")
    rows, tallies = outcome(tmp_path / "out")
    assert ([row | {"false_alarms": None} for row in rows], tallies) == outcome(whole)
    alarms = rows[0]["false_alarms"]
    assert (alarms["images"], alarms["classes_tried"], alarms["image_share"]) == (2, 3, 50)
    assert 2 < alarms["pixel_share"] < 10  # Two blobs, each a sixth of the image, in six episodes.
    page = (tmp_path / "out" / "report.html").read_text(encoding="utf-8")
    assert "50.0% of 2" in page and "50.0% of 2" in capsys.readouterr().out

    stop(*start, shutil.copytree(whole, tmp_path / "parts"))
    assert len(Counts.read(tmp_path / "parts").tallies[0].empty_counts) == 3
    fewshot(*start, tmp_path / "parts")
    assert outcome(tmp_path / "parts") == (rows, tallies)
    for path in list(data.glob("*/missed.png")):
        path.unlink()
    fewshot(*start, tmp_path / "parts")
    assert outcome(tmp_path / "parts")[0][0]["false_alarms"]["image_share"] == 0


def test_overwrite_leaves_nothing_stale(stop, whole, cells, tmp_path, capsys, monkeypatch):
    folder = shutil.copytree(whole, tmp_path / "out")
    start = (*EVALUATE, "--datapath", cells, "--logpath", folder)
    stop(*start, "--overwrite", "--replay", folder / "episodes.json")
    assert counted(folder) == [3, 0] and {path.name for path in folder.glob("[!.]*")} == {COUNTS_FILE, "episodes.json"}
    with monkeypatch.context() as patch, pytest.raises(ZeroDivisionError):
        patch.setattr(scoring, "predict_mask", lambda *_: 1 / 0)
        fewshot(*start, "--overwrite")
    assert [path.name for path in folder.iterdir()] == [".evaluate.jsonl"]
    (folder / ".evaluate.jsonl").unlink()
    shutil.copy(whole / "results.json", folder)
    assert "no counts.safetensors to resume from" in refusal(capsys, *start, "--resume")


def test_closed_set_resumes_and_compares(stop, cells, tmp_path, capsys):
    network = ("--backbone", "resnet10t", "--no-pretrained", "--size", 32, "--steps", 0)
    fewshot("closed-set", "train", *network, "--datapath", cells, "--logpath", tmp_path / "network")
    data = shutil.copytree(cells, tmp_path / "data")
    model = ("--load", tmp_path / "network" / "last.safetensors", "--device", "cpu")
    start = ("closed-set", "evaluate", *model, "--datapath", data, "--logpath")
    fewshot(*start, tmp_path / "whole")
    start += (tmp_path / "out", "--resume", "--compare", tmp_path / "whole")
    stop(*start, module="fewshot.closed_set.evaluation")
    assert counted(tmp_path / "out") == [3]
    fewshot(*start)
    ((row,), tallies), ((expected,), expected_tallies) = outcome(tmp_path / "out"), outcome(tmp_path / "whole")
    assert tallies == expected_tallies and row | {"comparisons": []} == expected
    assert row["comparisons"][0]["miou_gain"] == row["comparisons"][0]["miou_gain_margin"] == 0

    assert row["nshot"] == 0 and row["episodes"] == 12 and row["runs"] == [{"miou": row["miou"]}]
    assert [row[key] for key in row if "fb_iou" in key or "foreground" in key] == [None] * 4
    shown = capsys.readouterr().out + (tmp_path / "out" / "report.html").read_text(encoding="utf-8")
    assert "+0.00 ± 0.00" in shown and not any(word in shown for word in ("FB-IoU", "foreground", "episode", "-shot"))

    shutil.copy(data / "images" / "001.png", data / "images" / "002.png")
    assert "image 002 of data or its mask changed" in refusal(capsys, *start)
    for path in list(data.glob("*/011.png")):
        path.unlink()
    assert "has 12 images, not 11" in refusal(capsys, *start)
