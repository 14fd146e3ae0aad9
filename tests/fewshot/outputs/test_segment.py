import csv
import shutil
from pathlib import Path

import numpy as np
import pytest
from PIL import Image

from fewshot import Segmenter
from fewshot.outputs.stems import assign_stems
from tests.helpers import BACKBONE, TINY, fewshot, refusal


@pytest.fixture
def queries(cells, tmp_path):
    (tmp_path / "in" / "deeper").mkdir(parents=True)
    for number, name in enumerate(["a.png", "A.TIF", "=größe.bmp", "deeper/a.png"]):
        # Turned, so that it is not one of the supports.
        Image.open(cells / "images" / f"00{number}.png").rotate(90).save(tmp_path / "in" / name)
    for litter in (".DS_Store", "._a.png"):
        (tmp_path / "in" / litter).write_bytes(b"\0\5\26\7")
    return tmp_path / "in"


def table(out):
    with (out / "areas.csv").open(encoding="utf-8", newline="") as file:
        return list(csv.DictReader(file))


def snapshot(folder):
    return {path: path.read_bytes() for path in folder.rglob("*") if path.is_file()}


def test_each_query_gets_a_mask_an_overlay_and_rows(cells, queries, tmp_path, monkeypatch):
    monkeypatch.chdir(queries)
    fewshot("segment", *TINY, "--support", cells, "--query", ".", "a.png", "--out", tmp_path / "out")
    segmenter = Segmenter(backbone=BACKBONE, size=64).fit(cells)
    rows = table(tmp_path / "out")
    assert len(rows) == 12 and len({row["mask"].lower() for row in rows}) == 4
    assert "'=größe.bmp" in {row["image"] for row in rows}
    for row in rows:
        mask = np.array(Image.open(tmp_path / "out" / row["mask"]))
        assert (mask == segmenter.predict(row["image"].lstrip("'")).mask).mean() > 0.999
        assert int(row["pixels"]) == (mask == int(row["value"])).sum()
        assert row["confidence"] == "" if row["pixels"] == "0" else 0.25 < float(row["confidence"]) <= 1
    assert len(list((tmp_path / "out" / "overlays").rglob("*.jpg"))) == 4


def test_an_unreadable_query_is_reported_and_the_rest_are_done(cells, queries, tmp_path, capsys):
    (queries / "a.png").write_bytes((queries / "a.png").read_bytes()[:2000])
    out = tmp_path / "out"
    message = refusal(capsys, "segment", *TINY, "--support", cells, "--query", queries, "gone.png", "--out", out)
    assert str(queries / "a.png") in message and "gone.png" in message and "2 of 5" in message
    assert {Path(row["image"]).name for row in table(out)} == {"A.TIF", "=größe.bmp", "a.png"}
    assert len(list((out / "masks").rglob("*.png"))) == 3


def test_nothing_is_overwritten_unasked_and_no_input_ever(cells, queries, tmp_path, capsys):
    support, labelled = (shutil.copytree(cells, tmp_path / name) for name in ("support", "labelled"))
    start = ("segment", *TINY, "--support", support, "--query")
    fewshot(*start, queries, "--out", queries)
    before = snapshot(tmp_path)
    assert "earlier run" in refusal(capsys, *start, queries, "--out", queries)
    assert "is an input" in refusal(capsys, *start, queries, "--out", support, "--overwrite")
    assert "is an input" in refusal(capsys, *start, queries / "overlays", "--out", queries, "--overwrite")
    assert "did not write" in refusal(capsys, *start, labelled, "--out", labelled, "--overwrite")
    assert snapshot(tmp_path) == before
    fewshot(*start, queries, "--out", queries, "--overwrite")
    assert snapshot(tmp_path) == before


def test_a_saved_segmenter_serves_as_the_support(cells, queries, tmp_path):
    saved = tmp_path / "cells.safetensors"
    fewshot("segment", *TINY, "--support", cells, "--query", queries, "--out", tmp_path / "1", "--save", saved)
    fewshot("segment", "--backbone", BACKBONE, "--support", saved, "--query", queries, "--out", tmp_path / "2")
    assert table(tmp_path / "1") == table(tmp_path / "2")


def test_a_class_that_no_support_shows_is_mentioned(cells, tmp_path, capsys):
    support = shutil.copytree(cells, tmp_path / "support")
    (support / "classes.txt").write_text("background\nnucleus\nfibre\nred cell\nplatelet\nvoid\n")
    fewshot("segment", *TINY, "--support", support, "--query", cells / "images/000.png", "--out", tmp_path / "out")
    assert "No support shows 'platelet' of classes.txt" in capsys.readouterr().err


def test_too_many_supports_are_refused_before_any_is_opened(tmp_path, capsys):
    for part in ("images", "masks"):
        (tmp_path / part).mkdir()
        for number in range(101):
            (tmp_path / part / f"{number}.png").touch()
    assert "from 1 to 100" in refusal(capsys, "segment", "--support", tmp_path, "--query", "a.png", "--out", "out")


def test_numbered_stems_do_not_take_a_real_name():
    names = [Path(name) for name in ("a.png", "a.jpg", "A.tif", "a-2.png", "v1.2.png")]
    assert list(assign_stems({name: name for name in names}, {}, {}).values()) == ["a", "a-3", "A-4", "a-2", "v1.2"]


def test_twins_with_the_longest_names_both_get_a_mask(cells, tmp_path):
    for suffix in (".png", ".jpg"):
        Image.open(cells / "images/000.png").save(tmp_path / f"{'x' * 251}{suffix}")
    fewshot("segment", *TINY, "--support", cells, "--query", tmp_path, "--out", tmp_path / "out")
    assert len(list((tmp_path / "out/masks").iterdir())) == 2


def test_a_link_to_itself_is_reported_and_the_rest_are_done(cells, queries, tmp_path, capsys):
    (queries / "loop.png").symlink_to("loop.png")
    message = refusal(capsys, "segment", *TINY, "--support", cells, "--query", queries, "--out", tmp_path / "out")
    assert "loop.png" in message and "1 of 5" in message
