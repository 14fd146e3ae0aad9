import json
from dataclasses import asdict

import numpy as np
import pytest
from PIL import Image
from scipy import ndimage

from episodes.images import IntensityScale, intensity_scale, read_image, shared_scale

ROWS, COLUMNS = np.mgrid[-1:1:96j, -1:1:96j]


def texture(seed):
    """Smooth shapes from 0 to 1."""
    field = ndimage.gaussian_filter(np.random.default_rng(seed).normal(size=ROWS.shape), 4)
    return (field - field.min()) / np.ptp(field)


def head(radius, tissue, lesion=0.0, noise=0.015, seed=0):
    """An MRI-like slice, whose brightest tissue is `tissue`."""
    signal = (np.hypot(ROWS, COLUMNS) < radius) * (0.3 + 0.7 * texture(seed))
    if lesion:
        signal[40:52, 40:52] = lesion
    real, imaginary = np.random.default_rng(seed).normal(0, noise, (2, *signal.shape))
    return np.hypot(signal + real, imaginary) * tissue


def assert_one_grey_for_each_value(slices, shared):
    values = np.concatenate([pixels.ravel() for pixels in slices])
    greys = np.concatenate([read_image(pixels, scale=shared)[..., 0].ravel() for pixels in slices])
    assert len(set(zip(values.tolist(), greys.tolist(), strict=True))) == len(np.unique(values))
    assert (np.diff(greys[np.argsort(values)].astype(int)) >= 0).all()


@pytest.mark.parametrize("dtype", [np.uint16, np.float32])
@pytest.mark.parametrize("noise", [0, 0.015])
@pytest.mark.parametrize("tissue", [230, 300, 1200, 1500, 20000])
def test_a_value_is_one_grey_throughout_a_series(tissue, noise, dtype):
    shapes = [(0.8, 0), (0.7, 0), (0.5, 0), (0.15, 0), (0.03, 0), (0, 0), (0.8, 1.5), (0.8, 3)]
    slices = [head(radius, tissue, lesion, noise, seed).astype(dtype) for seed, (radius, lesion) in enumerate(shapes)]
    for supports in (slices[:1], slices[:2], slices[-1:], slices):
        shared = shared_scale(supports)
        assert_one_grey_for_each_value(slices, shared)
        assert read_image(slices[5], scale=shared).max() < 40
    assert read_image(slices[0], scale=shared_scale(slices[:1])).max() > 70


def test_what_is_brighter_than_the_supports_still_stands_out():
    shared = shared_scale([head(0.8, 900)])
    tissue, brighter, brightest = (read_image(head(0.8, 900, lesion), scale=shared)[45, 45, 0] for lesion in (1, 2, 4))
    assert tissue + 5 < brighter < brightest


@pytest.mark.parametrize("offset", [0, 100, 2000])
@pytest.mark.parametrize("gain", [1 / 50, 1 / 10, 1 / 3, 3, 10, 50])
def test_another_exposure_is_shown_by_its_own_range(gain, offset):
    base = 30000 if gain < 1 else 600
    support = (texture(0) * base + offset).astype(np.uint16)
    query = (texture(1) * base * gain + offset).astype(np.uint16)
    np.testing.assert_array_equal(read_image(query, scale=shared_scale([support])), read_image(query))
    mixed = shared_scale([support, query])
    assert all(np.ptp(read_image(pixels, scale=mixed)) > 100 for pixels in (support, query))


@pytest.mark.parametrize("factor", [257, 16, 4, 1 / 255])
def test_copies_give_the_8_bit_pixels_on_any_scale(factor):
    picture = np.rint(texture(0) * 200)
    for support in (texture(1) * 190 * factor, np.rint(texture(1) * 250) * factor):
        shown = read_image(picture * factor, scale=shared_scale([support]))
        np.testing.assert_array_equal(shown[..., 0], picture)


def test_plain_copies_and_8_bit_images_are_left_as_they_are():
    bright, dark = ((texture(seed) * top).astype(np.uint8) for seed, top in enumerate((250, 90)))
    shared = shared_scale([bright.astype(np.uint16)])
    np.testing.assert_array_equal(read_image(dark.astype(np.uint16), scale=shared)[..., 0], dark)
    np.testing.assert_array_equal(read_image(dark, scale=shared_scale([texture(0) * 100]))[..., 0], dark)


def test_8_bit_files_are_not_decoded_and_unreadable_ones_are_passed_over(tmp_path, monkeypatch):
    paths = [tmp_path / f"a.{suffix}" for suffix in ("png", "jpg", "tif", "bmp")]
    for path in paths:
        Image.new("RGB", (8, 8)).save(path)
    deep = head(0.8, 900).astype(np.uint16)
    Image.fromarray(deep).save(tmp_path / "deep.png")
    (tmp_path / "cut.png").write_bytes((tmp_path / "deep.png").read_bytes()[:200])
    others = [tmp_path / "cut.png", tmp_path / "missing.png", tmp_path / "deep.png"]
    assert asdict(shared_scale(paths + others)) == asdict(shared_scale([deep]))
    monkeypatch.setattr(intensity_scale, "decode", lambda source: pytest.fail(f"{source} was decoded"))
    assert shared_scale(paths) is None and shared_scale([]) is None


def test_a_long_list_is_sampled_from_end_to_end(monkeypatch):
    seen = []
    monkeypatch.setattr(intensity_scale, "may_be_deep", seen.append)
    shared_scale(range(100_000))
    assert len(seen) <= 32 and (seen[0], seen[-1]) == (0, 99_999)


def test_a_scale_survives_json_and_checks_its_numbers():
    shared = shared_scale([head(0.8, 900)])
    stored = json.loads(json.dumps(asdict(shared), allow_nan=False))
    assert {IntensityScale(**stored)} == {shared}
    for wrong in ({"white": stored["black"]}, {"low": float("nan")}, {"high": "1"}, {"knee": 300}, {"series": [[1]]}):
        with pytest.raises(ValueError, match="intensity scale"):
            IntensityScale(**stored | wrong)


@pytest.mark.parametrize(("dtype", "border"), [("u2", 65535), ("i2", 32767), ("i2", -32767), ("u4", 2**32 - 1)])
def test_a_border_at_the_end_of_the_type_changes_nothing_else(dtype, border):
    pixels = (100 + texture(0) * 2400).astype(dtype)
    bordered = pixels.copy()
    bordered[:4] = border
    for shared in (None, shared_scale([bordered]), shared_scale([pixels])):
        np.testing.assert_array_equal(read_image(bordered, scale=shared)[4:], read_image(pixels)[4:])


@pytest.mark.parametrize("value", [0, 700, np.nan])
@pytest.mark.parametrize("shape", [(1, 1), (8, 2), (8, 8, 3)])
def test_blank_and_tiny_images(shape, value):
    blank = np.full(shape, value, np.float32)
    assert shared_scale([blank]) is None
    assert np.ptp(read_image(blank, scale=shared_scale([blank, head(0.8, 900)]))) == 0
