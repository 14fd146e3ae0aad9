"""What a segmenter says about its own results, and the three efforts."""

import json

import numpy as np
import pytest
from PIL import Image

from fewshot import InputError, Prediction, Segmenter
from fewshot.checkpoints.file import Checkpoint
from hypercorr.methods.ridge import tuning
from tests.fewshot.inference.samples import IMAGES, LABELS, QUERY, TRUTH, small
from tests.helpers import TINY, colour_backbone, fewshot, overlap, refusal

STRANGER = np.full_like(QUERY, (10, 200, 30))


def dots(*centres, shape=(512, 512), radius=3):
    rows, columns = np.indices(shape)
    mask = np.zeros(shape, bool)
    for row, column in centres:
        mask |= np.hypot(rows - row, columns - column) <= radius
    noise = np.random.default_rng(len(centres)).integers(-4, 5, (*shape, 3))
    return (np.where(mask[..., None], (220, 40, 40), (120, 120, 120)) + noise).astype(np.uint8), mask


def test_a_closer_look_outlines_what_one_pass_cannot():
    query, truth = dots((400, 77), (130, 301))
    support = dots((50, 60), (333, 210))
    fast, normal = (overlap(small(effort=each).fit(*support).predict(query).mask > 0, truth) for each in ("fast", None))
    assert normal > 0.8
    assert normal > fast + 0.1


def test_tiles_with_no_object_invent_none():
    segmenter = small(tile=128).fit(*dots((50, 60), shape=(128, 128), radius=20))
    query, truth = dots((70, 70), shape=(128, 600), radius=20)
    query[40:90, 400:450] = (132, 112, 112)  # Alone, this faint stain would be the best thing in its tile.
    assert overlap(segmenter.predict(query).mask > 0, truth) > 0.9
    assert segmenter.predict(query[:, 360:488]).mask.any()


def test_quality_falls_with_the_true_overlap():
    segmenter = small().fit(IMAGES, [each > 0 for each in LABELS])
    noisy = (QUERY + np.random.default_rng(0).normal(0, 200, QUERY.shape)).clip(0, 255).astype(np.uint8)
    good, bad = segmenter.predict([QUERY, noisy])
    assert overlap(good.mask > 0, TRUTH > 0) > overlap(bad.mask > 0, TRUTH > 0) + 0.1
    assert 1 >= good.quality > bad.quality >= 0


def test_an_image_of_another_kind_is_unfamiliar():
    segmenter = small().fit(IMAGES, LABELS)
    assert [each.unfamiliar for each in segmenter.predict([QUERY, STRANGER])] == [False, True]
    drawn = Prediction.from_mask(QUERY, TRUTH, segmenter.legend)
    assert (drawn.quality, drawn.unfamiliar) == (None, None)


def test_check_finds_the_support_that_is_labelled_wrongly():
    masks = [each > 0 for each in LABELS]
    masks[2] = np.roll(masks[2], len(masks[2]) // 2, axis=0)
    scores = [each["cell"] for each in small().fit(IMAGES, masks, names=["cell"]).check()]
    assert scores.pop(2) < 0.4 < min(scores)
    assert len(scores) == 4 and np.median(scores) > 0.9


def test_check_scores_each_class_of_each_support_and_changes_nothing():
    segmenter = small().fit(IMAGES[:2], LABELS[:2], names=["background", "a", "b", "c"])
    before = segmenter.predict(QUERY).probability
    shown = [{" abc"[value] for value in np.unique(labels) if value} for labels in LABELS[:2]]
    assert [set(each) for each in segmenter.check()] == shown
    assert [set(each) for each in segmenter.check(most=1)] == shown[:1]
    assert np.array_equal(segmenter.predict(QUERY).probability, before)


def test_check_of_a_tiled_support_has_one_entry():
    (scores,) = small(tile=64).fit(IMAGES[0], LABELS[0] > 0, names=["cell"]).check()
    assert scores["cell"] > 0.6


def test_segment_prints_the_check_and_names_unfamiliar_images(cells, tmp_path, capsys):
    Image.fromarray(STRANGER).save(tmp_path / "lawn.png")
    fewshot("segment", *TINY, "--support", cells, "--query", tmp_path / "lawn.png", "--out", tmp_path / "out")
    said = capsys.readouterr().err
    assert "predicted from the others" in said
    assert "unlike every support" in said and "lawn.png" in said


def test_a_saved_segmenter_keeps_its_effort_and_its_fine_tuning(tmp_path, monkeypatch):
    segmenter = small(effort="thorough").fit(IMAGES[:2], LABELS[:2])
    expected = segmenter.predict(QUERY).probability
    assert not np.allclose(expected, small().fit(IMAGES[:2], LABELS[:2]).predict(QUERY).probability, atol=0.01)
    segmenter.save(tmp_path / "saved")
    monkeypatch.delattr(tuning, "tune")
    loaded = Segmenter.load(tmp_path / "saved", backbone=colour_backbone())
    assert np.array_equal(loaded.predict(QUERY).probability, expected)
    assert len(loaded.check()) == 2

    damaged = Checkpoint.read(tmp_path / "saved")
    del damaged.tensors["learned.zoom"]
    damaged.save(tmp_path / "damaged")
    with pytest.raises(InputError, match="damaged"):
        Segmenter.load(tmp_path / "damaged", backbone=colour_backbone())


def test_a_saved_segmenter_keeps_supports_sharp_enough_for_a_closer_look(tmp_path):
    segmenter, (query, _) = small().fit(*dots((50, 60))), dots((400, 77))
    segmenter.save(tmp_path / "saved")
    loaded = Segmenter.load(tmp_path / "saved", backbone=colour_backbone())
    assert np.array_equal(loaded.predict(query).probability, segmenter.predict(query).probability)


def test_evaluate_records_the_effort_and_resumes_only_with_it(cells, tmp_path, capsys):
    flags = ("evaluate", *TINY, "--datapath", cells, "--episodes", 2, "--logpath", tmp_path)
    fewshot(*flags, "--effort", "fast")
    assert json.loads((tmp_path / "results.json").read_text())["model"]["options"] == {"effort": "fast"}
    assert "--effort" in refusal(capsys, *flags, "--resume", "--effort", "normal")


def test_only_the_default_method_has_efforts():
    with pytest.raises(InputError, match="patnet has no setting `effort`"):
        Segmenter(method="patnet", effort="fast")
    with pytest.raises(InputError, match="effort"):
        small(effort="quick")
