"""Tiles, panoramas, and the blocks and bands that keep memory flat."""

import weakref

import numpy as np
import pytest
import torch
import torch.nn.functional as F
from hypothesis import given
from hypothesis import strategies as st
from PIL import Image

from fewshot import InputError, Segmenter
from fewshot.inference import blocks, labellings, logits, prediction, queries, stitching, views
from fewshot.inference.overlay import overlay
from fewshot.inference.tiling import Tiling
from tests.fewshot.inference.samples import IMAGES, LABELS, QUERY, TRUTH, scene, small
from tests.helpers import BACKBONE, overlap


def strip(count, first=20):
    scenes = [scene(first + number) for number in range(count)]
    return np.hstack([image for image, _ in scenes]), np.hstack([labels for _, labels in scenes])


def doubled(array):
    return array.repeat(2, axis=0).repeat(2, axis=1)


@pytest.mark.parametrize("shape", [(100, 100), (129, 1000), (777, 40)])
def test_windows_cover_the_scene(shape):
    covered = np.zeros(shape, bool)
    for window in Tiling.cover(shape, (128, 128)).windows():
        assert covered[window].shape == (min(128, shape[0]), min(128, shape[1]))
        covered[window] = True
    assert covered.all()


@given(st.integers(1, 150), st.integers(1, 150), st.integers(32, 70), st.sampled_from([8, 32, 64]), st.integers(9, 14))
def test_bands_and_stripes_give_what_the_whole_scene_would(height, width, tile, size, budget):
    def predict(windows):
        for rows, columns in windows:
            yield torch.randn(3, size, size, generator=torch.Generator().manual_seed(1000 * rows.start + columns.start))

    tiling = Tiling.cover((height, width), (tile, tile))
    (whole,) = stitching.stitch(predict, tiling, size, 3)
    expected = F.interpolate(whole.logits[None], (height, width), mode="bilinear")[0].softmax(dim=0)
    probability, winners = torch.full((3, height, width), torch.nan), torch.full((height, width), 9, dtype=torch.uint8)
    with pytest.MonkeyPatch.context() as limits:
        limits.setattr(stitching, "BAND_LOGITS", 2**budget)
        limits.setattr(logits, "PIXELS_AT_ONCE", 0)
        limits.setattr(logits, "BLOCK_PIXELS", 2**budget)
        for patch in stitching.stitch(predict, tiling, size, 3):
            patch.write_probability(probability)
            patch.write_winners(winners)
    assert torch.allclose(probability, expected, atol=1e-4)
    assert torch.allclose(expected.gather(0, winners[None].long())[0], expected.amax(dim=0), atol=1e-4)


@pytest.mark.parametrize("tile", [0, 128])
def test_logits_too_large_to_keep_change_nothing(tile, monkeypatch):
    image = np.vstack([strip(3)[0], strip(3, 30)[0]])
    segmenter = small(tile=tile).fit(IMAGES, LABELS)
    kept = segmenter.predict(image)
    monkeypatch.setattr(stitching, "BAND_LOGITS", 10**5)
    monkeypatch.setattr(labellings, "KEPT_BYTES", 0)
    dropped = segmenter.predict(image)
    segmenter.fit(QUERY, TRUTH > 0)
    assert (dropped.mask == kept.mask).all()
    assert dropped.confidence == pytest.approx(kept.confidence, abs=1e-5)
    assert np.allclose(dropped.probability, kept.probability, atol=1e-5)


def test_a_probability_that_cannot_fit_is_refused(monkeypatch):
    monkeypatch.setattr(prediction, "MAX_PROBABILITY_BYTES", 1000)
    with pytest.raises(InputError, match=r"128×128 pixels would take.*Use `mask`"):
        _ = small().fit(IMAGES, LABELS).predict(QUERY).probability


@pytest.mark.parametrize("pixels", [50, 1000])
def test_an_overlay_has_no_seams(pixels, monkeypatch):
    colours = [(255, 0, 0), (0, 255, 0), (0, 0, 255)]
    whole = overlay(QUERY, TRUTH, colours)
    monkeypatch.setattr(blocks, "BLOCK_PIXELS", pixels)
    assert overlay(QUERY, TRUTH, colours).tobytes() == whole.tobytes()


def test_tiled_supports_are_bounded_and_keep_every_class(monkeypatch):
    monkeypatch.setattr(views, "PIXELS_OF_ALL_TILES", 5 * 128**2)
    monkeypatch.setattr(views, "MOST_CANDIDATES", 4)
    masks = [labels.copy() for labels in LABELS]
    masks[4][100, 70] = 4
    kept = (
        small(tile=32).fit(IMAGES, masks, names=dict(enumerate("abcd", start=1))).checkpoint().tensors["support.labels"]
    )
    assert len(kept) <= 5 + 4
    assert kept.unique().tolist() == [0, 1, 2, 3, 4]


def test_a_large_image_is_read_only_when_the_one_before_is_gone(monkeypatch, tmp_path):
    monkeypatch.setattr(queries, "PIXELS_IN_HAND", 100 * 100)
    Image.fromarray(QUERY).save(tmp_path / "query.png")
    earlier = []

    def sources():
        for number in range(3):
            assert [prediction() for prediction in earlier] == [None] * number
            yield tmp_path / "query.png"

    earlier.extend(map(weakref.ref, small().fit(IMAGES, LABELS).stream(sources())))
    assert len(earlier) == 3


def test_one_image_can_be_streamed(tmp_path):
    Image.fromarray(QUERY).save(tmp_path / "a.png")
    segmenter = small().fit(IMAGES, LABELS)
    for source in (str(tmp_path / "a.png"), QUERY):
        (streamed,) = segmenter.stream(source)
        assert (streamed.mask == segmenter.predict(QUERY).mask).all()


@pytest.mark.parametrize(("count", "tall"), [(20, False), (4, False), (12, True)])
def test_a_panorama_is_not_squashed(count, tall):
    image, truth = (part.swapaxes(0, 1) if tall else part for part in strip(count))
    for resize in (np.asarray, doubled):
        segmenter = small().fit([resize(each) for each in IMAGES], [resize(each) for each in LABELS])
        assert overlap(segmenter.predict(image).mask == 1, truth == 1) > 0.85


def test_a_panorama_teaches_ordinary_queries_and_panoramas(tmp_path):
    fitted = small().fit(*strip(12))
    fitted.save(tmp_path / "saved")
    for segmenter in (fitted, Segmenter.load(tmp_path / "saved", backbone=BACKBONE)):
        assert (segmenter.predict(QUERY).mask == TRUTH).mean() > 0.95
    image, truth = strip(12, first=40)
    squashed = small(tile=0).fit(*strip(12)).predict(image).mask
    assert overlap(fitted.predict(image).mask == 1, truth == 1) > max(0.85, overlap(squashed == 1, truth == 1))


@pytest.mark.parametrize(
    ("support", "query"), [((72, 128), (128, 72)), ((128, 128), (54, 128)), ((50, 128), (40, 128))]
)
def test_photographs_and_queries_shaped_like_their_supports_are_taken_whole(support, query):
    image, labels = (part[: support[0], : support[1]] for part in scene(0))
    masks = [small(tile=tile).fit(image, labels).predict(QUERY[: query[0], : query[1]]).mask for tile in (None, 0)]
    assert (masks[0] == masks[1]).all()
