"""Folders as fewshot 0.2 left them go on where they stopped, and keep what people edited."""

import os
import shutil
import sys
from pathlib import Path

import pytest

from fewshot.runs import kinds
from fewshot.runs.resuming import read_record
from tests.fewshot.outputs.test_segment import snapshot, table
from tests.helpers import BACKBONE, fewshot, refusal

HERE = Path(__file__).parent


@pytest.fixture
def out(tmp_path):
    """The masks of cells 007 and 008."""
    return shutil.copytree(HERE / "mask-folder-1", tmp_path / "out")


def segment(cells, out, flag):
    model = ("--support", HERE / "segmenter-2.safetensors", "--backbone", BACKBONE, "--precision", "float32")
    fewshot("segment", *model, "--query", cells / "images/009.png", "--out", out, flag)


def test_a_mask_record_of_version_1_opens(tmp_path):
    shutil.copy(HERE / "masks-1.jsonl", tmp_path / ".record.jsonl")
    assert read_record(tmp_path, kinds.SEGMENT).entries[0].about["image"] == "cells/images/000.png"


def test_a_mask_folder_resumes(cells, out):
    masks, rows = snapshot(out / "masks"), table(out)
    segment(cells, out, "--resume")
    assert masks.items() < snapshot(out / "masks").items()
    assert table(out)[:6] == rows and len(table(out)) == 9 and not (out / "kept").exists()


def test_a_mask_folder_says_that_it_needs_its_flags_again(out, capsys):
    message = refusal(capsys, "segment", "--out", out, "--resume")
    assert "made by fewshot 0.2, which did not record its flags" in message and "--query and --support" in message


def test_overwriting_a_mask_folder_keeps_its_edits(cells, out):
    shutil.copy(cells / "masks/007.png", out / "masks/007.png")
    with (out / "areas.csv").open("a") as file:
        file.write("my,own,row\n")
    segment(cells, out, "--overwrite")
    assert sorted(path.name for path in (out / "masks").iterdir()) == ["007.png", "009.png"]
    assert (out / "masks/007.png").read_bytes() == (cells / "masks/007.png").read_bytes()
    assert (out / "kept/areas.csv").read_text().endswith("my,own,row\n")


@pytest.mark.skipif(sys.platform != "linux", reason="other systems allow no such name")
def test_a_run_is_recognised_in_a_folder_whose_name_is_not_utf8(tmp_path):
    (folder := tmp_path / os.fsdecode(b"caf\xe9")).mkdir()
    shutil.copy(HERE / "counts-1.safetensors", folder / "counts.safetensors")
    assert [entry.file for entry in read_record(folder, kinds.EVALUATE).entries] == ["counts.safetensors"]
