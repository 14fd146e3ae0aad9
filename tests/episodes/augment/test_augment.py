from concurrent.futures import ThreadPoolExecutor

import cv2
import numpy as np
import pytest
from numpy.random import default_rng

from episodes.augment import RECIPES, fit_size, make_recipe, training_crop
from episodes.augment.colour import apply_photo_aug, filter_bilaterally, jitter, scale_levels, shift_hsv
from episodes.augment.default import draw_window_on_a_class
from episodes.augment.geometry import PADDING_COLOUR
from episodes.augment.revt import draw_varied_window
from episodes.dataset import IGNORE
from episodes.errors import InputError
from episodes.sampling.loader import Augmentation, Loader
from episodes.sampling.sampler import Sampler
from tests.episodes.sampling.test_sampler import dataset

every_recipe = pytest.mark.parametrize("name", RECIPES)


def scene(height=60, width=80):
    """Label 3 is bright and lies off centre. Read-only, as the loader's remembered arrays must not be changed."""
    labels = np.zeros((height, width), np.uint8)
    labels[height // 5 : height * 3 // 5, width // 8 : width // 2] = 3
    labels[-2:] = IGNORE
    image = default_rng(0).integers(60, 70, (height, width, 3), np.uint8)
    image[labels == 3] += 110
    image.flags.writeable = labels.flags.writeable = False
    return image, labels


def augmented(name, use, seed):
    recipe, random = make_recipe(name), default_rng(seed)
    return recipe.view(*scene(), random) if use == "view" else training_crop(*scene(), 48, recipe, random)


# As the last release drew them, for seeds 0 to 7: the top, bottom, left and right of the class, and two pixels.
STORED_VIEWS = [
    (12, 39, 23, 64, [248, 239, 249], [74, 70, 73]),
    (15, 44, 11, 40, [145, 145, 142], [58, 56, 56]),
    (7, 40, 49, 79, [70, 70, 70], [67, 67, 67]),
    (14, 50, 0, 28, [114, 117, 116], [45, 44, 46]),
    (12, 35, 49, 79, [73, 74, 70], [71, 71, 71]),
    (11, 36, 40, 71, [42, 43, 43], [43, 43, 42]),
    (2, 30, 36, 76, [86, 86, 86], [85, 84, 85]),
    (9, 35, 41, 71, [52, 52, 52], [49, 49, 49]),
]


def test_the_default_view_is_that_of_stored_runs():
    assert Augmentation(0).recipe == make_recipe("default")
    for seed, (*edges, first_pixel, second_pixel) in enumerate(STORED_VIEWS):
        image, labels = augmented("default", "view", seed)
        rows, columns = np.nonzero(labels == 3)
        assert [rows.min(), rows.max(), columns.min(), columns.max()] == edges
        np.testing.assert_allclose([image[24, 24], image[50, 60]], [first_pixel, second_pixel], atol=1)


def test_an_unknown_recipe_lists_the_choices():
    with pytest.raises(InputError, match=r"'a7'.*default, a1, a2, a3, a4, a5, a6"):
        make_recipe("a7")


@every_recipe
@pytest.mark.parametrize("use", ["view", "crop"])
def test_a_recipe_repeats_in_any_thread_and_invents_no_label(name, use):
    with ThreadPoolExecutor(3) as pool:
        results = list(pool.map(lambda seed: augmented(name, use, seed), range(12)))
    shape = (60, 80) if use == "view" else (48, 48)
    for seed, (image, labels) in enumerate(results):
        np.testing.assert_equal((image, labels), augmented(name, use, seed))
        assert (image.shape, labels.shape, image.dtype, labels.dtype) == ((*shape, 3), shape, np.uint8, np.uint8)
        assert set(np.unique(labels)) <= {0, 3, IGNORE}


@every_recipe
@pytest.mark.parametrize("use", ["view", "crop"])
def test_image_and_labels_stay_aligned(name, use):
    agreements = []
    for seed in range(12):
        image, labels = augmented(name, use, seed)
        grey, inside = image.mean(axis=2)[labels != IGNORE], labels[labels != IGNORE] == 3
        if 0 < inside.mean() < 1:
            agreements.append(((grey > (grey[inside].mean() + grey[~inside].mean()) / 2) == inside).mean())
    # A mixing picture can outshine the image.
    assert (np.median if name in ("a4", "a6") else np.min)(agreements) > 0.96


@pytest.mark.parametrize("name", ["a1", "a2", "a3", "a4", "a5", "a6"])
def test_revts_views_only_flip_labels_and_use_their_own_steps(name, monkeypatch):
    filtered, real_filter = [], cv2.bilateralFilter
    monkeypatch.setattr(cv2, "bilateralFilter", lambda *arguments: filtered.append(1) or real_filter(*arguments))
    image, labels = scene()
    views = [augmented(name, "view", seed) for seed in range(12)]
    expected = [labels] if name == "a3" else [labels, labels[:, ::-1]]
    assert {view[1].tobytes() for view in views} == {each.tobytes() for each in expected}
    recoloured = {view[0].tobytes() for view in views} - {image.tobytes(), image[:, ::-1].tobytes()}
    assert bool(recoloured) == (name not in ("a2", "a3"))
    assert bool(filtered) == (name in ("a5", "a6"))


def test_the_loader_draws_each_image_apart_with_its_recipe():
    episodes = [Sampler(dataset(), 1, 0)[0]] * 6
    loader = Loader(32, 32, 10**6, Augmentation(0, recipe=make_recipe("a6")))
    first, second = loader.batch(episodes), loader.batch(episodes, first_index=6)
    assert first.queries.equal(loader.batch(episodes).queries)
    assert not first.queries.equal(second.queries)
    assert len(first.queries.unique(dim=0)) > 3
    unchanged = Loader(32, 32, 0, Augmentation(0, recipe=make_recipe("a3"))).batch(episodes)
    assert unchanged.supports.equal(Loader(32, 32, 0).batch(episodes).supports)


@pytest.mark.parametrize(
    ("shape", "size", "fitted"),
    [
        ((1024, 2048), 512, (640, 1280)),
        ((360, 480, 3), 512, (720, 960)),
        ((480, 360), 128, (240, 180)),
        ((10, 5000), 128, (32, 320)),
    ],
)
def test_fit_size(shape, size, fitted):
    assert fit_size(shape, size) == fitted


@every_recipe
@pytest.mark.parametrize("label", [0, IGNORE])
@pytest.mark.parametrize("shape", [(1, 1), (20, 90), (90, 20), (200, 200)])
def test_a_crop_ends_on_uniform_labels_and_pads_what_is_missing(name, label, shape):
    for seed in range(6):
        image, labels = np.zeros((*shape, 3), np.uint8), np.full(shape, label, np.uint8)
        image, labels = training_crop(image, labels, 48, make_recipe(name), default_rng(seed))
        assert (image.shape, labels.shape, labels[0, 0]) == ((48, 48, 3), (48, 48), label)
        if min(shape) < 24:
            assert (labels[-1, -1], tuple(image[-1, -1])) == (IGNORE, PADDING_COLOUR)
        else:
            assert (labels == label).all()


def test_revts_crop_avoids_a_dominant_class_and_does_not_count_ignored_pixels():
    labels = np.zeros((20, 60), np.uint8)
    labels[:, 30:], labels[:10] = 1, IGNORE
    crops = [labels[draw_varied_window(labels, 20, default_rng(seed))][10:] for seed in range(100)]
    assert np.mean([0.25 < crop.mean() < 0.75 for crop in crops]) > 0.85  # 0.22 of all windows are.


def test_a_rare_class_is_centred_as_often_as_a_common_one():
    labels = np.zeros((200, 200), np.uint8)
    labels[50, 120] = 7
    crops = [labels[draw_window_on_a_class(labels, np.array([9, 9]), default_rng(seed))] for seed in range(200)]
    assert {crop.shape for crop in crops} == {(9, 9)}
    assert 0.4 < np.mean([crop[4, 4] == 7 for crop in crops]) < 0.6


def test_the_bilateral_filter_reaches_1_to_7_pixels_and_keeps_strong_edges():
    """A diameter of 1 to 15. At 0, OpenCV would reach over a hundred pixels."""
    image = np.zeros((8, 64, 3), np.uint8)
    image[:, 20:] = 40
    image[:, 44:] = 255
    reaches = set()
    for seed in range(100):
        row = filter_bilaterally(image, default_rng(seed))[4, :, 0]
        reaches.add(np.count_nonzero(row[:20]))
        assert row[43:45].tolist() == [40, 255]
    assert min(reaches) == 1 and max(reaches) in (6, 7)  # The farthest pixel may round to 0.


def test_levels_clip_and_hue_wraps():
    pixels = np.array([[[10, 100, 250]] * 2], np.uint8)
    assert scale_levels(pixels, offset=-32)[0, 0].tolist() == [0, 68, 218]
    assert scale_levels(pixels, 1.5)[0, 0].tolist() == [15, 150, 255]
    red = np.array([[[200, 0, 0]] * 2], np.uint8)
    np.testing.assert_allclose(shift_hsv(red, -15)[0, 0], [200, 0, 100], atol=1)
    np.testing.assert_allclose(shift_hsv(red, 0, 0.5)[0, 0], [200, 100, 100], atol=1)
    np.testing.assert_equal(shift_hsv(red, 0, 1.5), red)


def test_photo_aug_lifts_black_and_jitter_does_not():
    black = np.zeros((4, 4, 3), np.uint8)
    assert 32 <= max(apply_photo_aug(black, default_rng(seed)).max() for seed in range(1000)) <= 48
    assert max(jitter(black, default_rng(seed)).max() for seed in range(200)) == 0
