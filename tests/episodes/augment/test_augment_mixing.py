import numpy as np
import pytest
from numpy.random import default_rng
from PIL import Image

from episodes.augment import RECIPES, make_recipe, picture_folder
from episodes.augment.fractals import FractalBank, draw_fractal
from episodes.augment.picture_folder import PictureFolder
from episodes.augment.pixmix import add, draw_part, draw_weights, multiply, pixmix, to_bytes, to_unit
from episodes.errors import InputError

# Every pair of grey levels.
X, Y = (np.dstack([plane] * 3) for plane in np.indices((256, 256), np.uint8))
RED, BLUE = (250, 0, 0), (0, 0, 250)


def save(path, colour, size=(40, 30)):
    path.parent.mkdir(exist_ok=True)
    Image.new("RGB", size, colour).save(path)


@pytest.mark.parametrize("operation", [add, multiply])
def test_weights_of_1_and_0_return_the_image(operation):
    np.testing.assert_equal(to_bytes(operation(to_unit(X), Y, 1.0, 0.0)), X)


def test_the_operations_match_their_formulas_from_black_to_white():
    x, y, random = X / 255, Y / 255, default_rng(0)
    for a, b in [(2.0, -1.0), (0.01, 1.0), *(draw_weights(random) for _ in range(8))]:
        formulas = {
            add: 0.5 + a * (x - 0.5) + b * (y - 0.5),
            multiply: 0.5 * (2 * x) ** a * np.maximum(2 * y, 1e-37) ** b,
        }
        for operation, expected in formulas.items():
            np.testing.assert_allclose(operation(to_unit(X), Y, a, b), expected, rtol=1e-5, atol=1e-6)


def test_pixmix_takes_a_picture_three_times_in_five():
    grey, red = np.full((8, 8, 3), 128, np.uint8), np.full((8, 8, 3), (200, 90, 90), np.uint8)
    tinted = [np.ptp(pixmix(grey, [red], default_rng(seed))) > 0 for seed in range(400)]
    assert 0.5 < np.mean(tinted) < 0.68


def test_a_part_shows_the_crops_share_of_the_picture():
    part = draw_part(X, (64, 32), default_rng(0))
    assert part.shape == (64, 32, 3)
    assert np.ptp(part) == pytest.approx(256 * 64 / (64 + 64), abs=3)


def test_a_generated_picture_depends_on_bank_and_index_alone_and_has_contrast():
    pictures = [FractalBank()[index] for index in range(12)]
    draw_fractal.cache_clear()
    np.testing.assert_equal(FractalBank()[7], pictures[7])
    assert draw_fractal.cache_info().currsize == 1
    assert len({picture.tobytes() for picture in [*pictures, FractalBank(1)[7]]}) == 13
    assert np.shape(pictures) == (12, 256, 256, 3)
    assert np.std(pictures, axis=(1, 2)).min() > 0.1 * 255


def test_a_folder_is_read_recursively_in_order_and_reduced(tmp_path):
    save(tmp_path / "b.png", BLUE, (1200, 800))
    save(tmp_path / "a" / "z.png", RED, (5000, 10))
    pictures = PictureFolder(tmp_path)
    assert [pictures[index].shape for index in range(len(pictures))] == [(10, 40, 3), (384, 576, 3)]
    np.testing.assert_allclose([pictures[0][0, 0], pictures[1][0, 0]], [RED, BLUE], atol=3)


def test_only_recipes_that_mix_use_the_folder(tmp_path):
    assert make_recipe("a1", tmp_path / "missing") == RECIPES["a1"]
    save(tmp_path / "red.png", RED)
    grey, labels = np.full((8, 8, 3), 128, np.uint8), np.zeros((8, 8), np.uint8)
    views = np.array([make_recipe("a4", tmp_path).view(grey, labels, default_rng(seed))[0] for seed in range(20)])
    assert (views == views[:, :1, :1]).all()  # Flat, as no generated picture is.
    assert (views[..., 0] != views[..., 1]).any()


def test_a_folder_without_a_readable_image_fails_at_once(tmp_path):
    with pytest.raises(InputError, match="Cannot list"):
        make_recipe("a4", tmp_path / "missing")
    with pytest.raises(InputError, match=r"no readable image.*Put pictures"):
        make_recipe("a4", tmp_path)
    (tmp_path / "broken.png").write_text("text")
    with pytest.raises(InputError, match=r"no readable image.*broken\.png"):
        make_recipe("a6", tmp_path)


def test_a_damaged_picture_is_reported_once_and_replaced(tmp_path):
    save(tmp_path / "a.png", RED)
    (tmp_path / "b.png").write_bytes((tmp_path / "a.png").read_bytes()[:60])
    pictures = PictureFolder(tmp_path)
    with pytest.warns(UserWarning, match=r"b\.png") as caught:
        np.testing.assert_equal([pictures[1], pictures[1]], [pictures[0]] * 2)
    assert len(caught) == 1


def test_kept_copies_change_no_pixel_and_follow_the_file(tmp_path, monkeypatch):
    path = tmp_path / "pictures" / "noise.png"
    path.parent.mkdir()
    Image.fromarray(default_rng(0).integers(0, 256, (40, 40, 3), np.uint8)).save(path)
    monkeypatch.setenv("FEWSHOT_CACHE", str(path))  # A file, so nothing can be kept.
    unkept = PictureFolder(path.parent)[0]
    monkeypatch.setenv("FEWSHOT_CACHE", str(tmp_path / "cache"))
    pictures = PictureFolder(path.parent)
    with monkeypatch.context() as patch:
        patch.delattr(picture_folder, "_reduce")
        np.testing.assert_equal(pictures[0], unkept)
    next((tmp_path / "cache").rglob("*.jpg")).write_bytes(b"")
    np.testing.assert_equal(pictures[0], unkept)
    save(path, BLUE)
    np.testing.assert_allclose(pictures[0][0, 0], BLUE, atol=3)
