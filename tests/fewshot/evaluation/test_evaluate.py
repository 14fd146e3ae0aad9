import json
import shutil
from itertools import count

import numpy as np
import pytest
import torch

from episodes.catalog import open_dataset
from episodes.sampling.loader import Batch, Loader
from episodes.sampling.sampler import Sampler
from fewshot.evaluation.counts import Counts
from fewshot.evaluation.metrics import Scores, confusion
from fewshot.evaluation.scoring import predict_masks
from fewshot.models.build import build_model
from fewshot.settings import ModelSettings
from tests import layouts
from tests.helpers import BACKBONE, TINY, fewshot, refusal


@pytest.fixture
def evaluate(checkpoint, tmp_path):
    """Run an evaluation into the next numbered folder, and return its rows without their timings."""
    folders = (tmp_path / str(number) for number in count())

    def run(data, *flags, model=("--load", checkpoint)):
        folder = next(folders)
        sized = () if "--original-size" in flags else ("--score-size", 64)
        fewshot("evaluate", *TINY, *sized, *model, "--datapath", data, "--episodes", 6, "--logpath", folder, *flags)
        rows = json.loads((folder / "results.json").read_text())["results"]
        return [{key: value for key, value in row.items() if key != "seconds_per_episode"} for row in rows]

    return run


def test_scores_by_hand():
    truth = torch.tensor([[[1, 1, 0, 255]], [[1, 0, 0, 0]], [[1, 1, 1, 0]]])
    predicted = torch.tensor([[[1, 0, 0, 1]], [[1, 1, 1, 0]], [[1, 1, 1, 0]]]).bool()
    scores = Scores(np.array(["a", "a", "b"]), confusion(predicted, truth).numpy())
    assert scores.per_class == {"a": 40.0, "b": 100.0}
    assert scores.miou == 70
    assert scores.fb_iou == pytest.approx((500 / 8 + 300 / 6) / 2)
    assert scores.all_foreground.miou == pytest.approx((300 / 7 + 75) / 2)
    assert scores.margin(against=scores) == 0 < scores.margin()


def test_a_trained_head_beats_the_baseline_on_another_domain(evaluate, cells, capsys):
    one, five = evaluate(cells, "--nshot", 1, 5, "--runs", 2)
    assert (one["nshot"], five["nshot"]) == (1, 5)
    assert min(one["miou"], five["miou"]) > 2 * one["all_foreground_miou"]
    assert one["miou_std"] == pytest.approx(np.std([run["miou"] for run in one["runs"]], ddof=1))
    assert one["miou"] == pytest.approx(np.mean(list(one["per_class"].values())))
    assert f"{one['miou']:.2f} ± {one['miou_std']:.2f}" in capsys.readouterr().out


def test_the_score_is_the_same_whatever_the_batch_workers_cache_or_store(evaluate, cells, tmp_path):
    fewshot("data", "pack", "--datapath", cells, "--size", 64, "--out", tmp_path / "cells.h5")
    expected = evaluate(cells, "--device", "cpu", "--cache-gb", 0, "--nworker", 0, "--bsz", 1)
    for data, *flags in ([cells, "--bsz", 4], [cells, "--nworker", 3], [tmp_path / "cells.h5"]):
        assert evaluate(data, "--device", "cpu", *flags) == expected


def test_a_saved_list_replays(evaluate, cells, tmp_path, capsys):
    first = evaluate(cells, "--seed", 7, "--nshot", 2, "--runs", 2)
    saved = tmp_path / "0" / "episodes.json"
    assert evaluate(cells, "--replay", saved) == first != evaluate(cells, "--nshot", 2, "--runs", 2)

    content = json.loads(saved.read_text())
    for text, message in [
        (json.dumps(content | {"version": 2}), "newer fewshot"),
        (json.dumps(content | {"sets": [{"benchmark": "custom"}]}), "not a whole episode list"),
        (json.dumps(content).replace('"query": "0', '"query": "9'), "this copy of custom lacks"),
        (json.dumps(content)[:99], "episodes.json"),
    ]:
        saved.write_text(text)
        assert message in refusal(capsys, "evaluate", *TINY, "--datapath", cells, "--replay", saved)


@pytest.mark.parametrize("layout", ["download", "prepared"])
def test_cdfss_without_a_checkpoint_runs_the_training_free_method(evaluate, tmp_path, layout):
    rows = evaluate(layouts.all_benchmarks(tmp_path / "data", layout), "--benchmark", "cdfss", model=())
    assert [row["benchmark"] for row in rows] == ["deepglobe", "isic", "lung", "fss"]
    assert set(rows[3]["per_class"]) == set(layouts.FSS_CLASSES["test"])
    assert all(row["miou"] > row["all_foreground_miou"] for row in rows)


def test_the_input_size_leaves_scoring_at_400(cells, tmp_path, capsys):
    start = ("evaluate", *TINY, "--datapath", cells, "--episodes", 1, "--logpath")
    fewshot(*start, tmp_path / "out")
    assert Counts.read(tmp_path / "out").tallies[0].counts.sum() == 400 * 400
    assert "Give one" in refusal(capsys, *start, tmp_path / "no", "--score-size", 64, "--original-size")


def test_a_pack_is_announced_and_noted_where_it_can_change_scores(evaluate, cells, tmp_path, capsys):
    fewshot("data", "pack", "--datapath", cells, "--size", 64, "--out", tmp_path / "cells.h5")
    assert evaluate(tmp_path / "cells.h5")[0]["notes"] == []
    assert f"reading the pack {tmp_path / 'cells.h5'}" in capsys.readouterr().err
    assert "pack of 64 px" in evaluate(tmp_path / "cells.h5", "--score-size", 96)[0]["notes"][0]


def test_tables_and_reports_name_the_adaptation(evaluate, cells, tmp_path, capsys):
    evaluate(cells, "--episodes", 2, "--tfi", "none")
    capsys.readouterr()
    (row,) = evaluate(cells, "--episodes", 2, "--tfi", "support", "--compare", tmp_path / "0")
    assert (row["adaptation"], row["comparisons"][0]["adaptation"]) == ("support", "none")
    printed, page = capsys.readouterr().out, (tmp_path / "1" / "report.html").read_text(encoding="utf-8")
    assert printed.splitlines()[1].split()[:3] == ["custom", "1", "support"]
    assert all("has --tfi none, and this run --tfi support" in text for text in (printed, page))


def test_repeating_episodes_leaves_the_interval_as_wide(evaluate, cells, tmp_path, capsys):
    (five,) = evaluate(cells, "--episodes", 5, "--tfi", "none")
    saved = tmp_path / "0" / "episodes.json"
    content = json.loads(saved.read_text())
    content["sets"][0]["runs"][0] *= 30
    saved.write_text(json.dumps(content))
    capsys.readouterr()
    (repeated,) = evaluate(cells, "--replay", saved, "--tfi", "none")
    assert repeated["episodes"] == 150 and repeated["queries"] <= 5 and repeated["images"] == five["images"] <= 10
    assert repeated["miou_margin"] == pytest.approx(five["miou_margin"])
    assert f"± {repeated['miou_margin']:.2f}" in capsys.readouterr().out


def test_original_size_counts_every_pixel(evaluate, cells):
    (row,) = evaluate(cells, "--original-size", "--episodes", 1)
    episode = Sampler(open_dataset("custom", cells), 1, 0)[0]
    truth = episode.query.read(None)[1] == episode.query.classes.index(episode.class_name) + 1
    assert row["all_foreground_miou"] == pytest.approx(100 * truth.mean())


def test_no_query_label_reaches_a_prediction(checkpoint, cells):
    method = build_model(ModelSettings(load=checkpoint, backbone=BACKBONE)).method
    batch = Loader(64, 64, 0).batch(Sampler(open_dataset("custom", cells), 1, 0).take(2))
    blind = Batch(batch.supports, batch.support_masks, batch.queries, 1 - batch.query_masks)
    assert torch.equal(predict_masks(method, batch), predict_masks(method, blind))


def test_names_stay_text_in_the_report(evaluate, cells, tmp_path):
    data = shutil.copytree(cells, tmp_path / "data")
    (data / "classes.txt").write_text("background\n<script>alert(1)</script>\nb\nc\n")
    evaluate(data)
    page = (tmp_path / "0" / "report.html").read_text(encoding="utf-8")
    assert "<script>" not in page and "&lt;script&gt;" in page
    assert page.count('src="data:image/jpeg') == page.count("src=") == 9


def test_bad_input(cells, checkpoint, tmp_path, capsys):
    data = shutil.copytree(cells, tmp_path / "data")
    start = ("evaluate", *TINY, "--datapath", data, "--logpath", tmp_path / "out")
    assert "CXR_png" in refusal(capsys, *start, "--benchmark", "lung")
    assert "needs 21" in refusal(capsys, *start, "--nshot", 20)
    assert "needs trained weights" in refusal(capsys, *start, "--method", "patnet")
    assert "--method hsnet" in refusal(capsys, *start, "--load", checkpoint, "--method", "hsnet")
    assert "is not empty" in refusal(capsys, *start, "--logpath", data)
    image = data / "images" / "003.png"
    image.write_bytes(image.read_bytes()[:3000])
    assert str(image) in refusal(capsys, *start, "--nshot", 4)
    (data / "masks" / "003.png").unlink()
    assert "003.png has no mask" in refusal(capsys, *start)
    assert not (tmp_path / "out").exists()
