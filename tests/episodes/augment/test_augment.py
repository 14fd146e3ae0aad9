from concurrent.futures import ThreadPoolExecutor

import cv2
import numpy as np
import pytest
from numpy.random import default_rng
from PIL import Image
from torchvision.transforms.v2 import functional as F

from episodes.augment import RECIPES, fit_size, make_recipe, training_crop
from episodes.augment.colour import bilateral, jitter, photo_aug, scale_levels, shift_hsv
from episodes.augment.default import window_on_a_class
from episodes.augment.geometry import PADDING_COLOUR
from episodes.augment.revt import varied_window
from episodes.dataset import IGNORE
from episodes.errors import InputError
from episodes.masks import resize_labels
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


def stored_runs_view(image, labels, random):
    """The default view as stored runs have drawn it."""
    shape, box = np.array(labels.shape), (0, 0, *labels.shape[::-1])
    for _ in range(5):
        size = np.ceil(shape * random.uniform(0.6, 1, 2)).astype(int)
        top, left = corner = random.integers(shape - size + 1)
        bottom, right = corner + size
        if (labels[top:bottom, left:right] == 3).sum() >= (labels == 3).sum() / 2:
            box = left, top, right, bottom
            break
    picture = Image.fromarray(image).resize(labels.shape[::-1], Image.Resampling.BILINEAR, box)
    labels = resize_labels(labels[box[1] : box[3], box[0] : box[2]], labels.shape)
    if random.random() < 0.5:
        picture, labels = F.horizontal_flip(picture), labels[:, ::-1]
    picture = F.adjust_contrast(F.adjust_brightness(picture, random.uniform(0.6, 1.4)), random.uniform(0.6, 1.4))
    return np.asarray(F.adjust_saturation(picture, 0.0 if random.random() < 0.2 else random.uniform(0.5, 1.5))), labels


def test_the_default_view_is_that_of_stored_runs():
    assert Augmentation(0).recipe == make_recipe("default")
    for seed in range(40):
        np.testing.assert_equal(augmented("default", "view", seed), stored_runs_view(*scene(), default_rng(seed)))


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
    crops = [labels[varied_window(labels, 20, default_rng(seed))][10:] for seed in range(100)]
    assert np.mean([0.25 < crop.mean() < 0.75 for crop in crops]) > 0.85  # 0.22 of all windows are.


def test_a_rare_class_is_centred_as_often_as_a_common_one():
    labels = np.zeros((200, 200), np.uint8)
    labels[50, 120] = 7
    crops = [labels[window_on_a_class(labels, np.array([9, 9]), default_rng(seed))] for seed in range(200)]
    assert {crop.shape for crop in crops} == {(9, 9)}
    assert 0.4 < np.mean([crop[4, 4] == 7 for crop in crops]) < 0.6


def test_the_bilateral_diameter_is_1_to_15(monkeypatch):
    monkeypatch.setattr(cv2, "bilateralFilter", lambda image, *settings: settings)
    random = default_rng(0)
    assert {bilateral(None, random) for _ in range(300)} == {(diameter, 75, 75) for diameter in range(1, 16)}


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
    assert 32 <= max(photo_aug(black, default_rng(seed)).max() for seed in range(1000)) <= 48
    assert max(jitter(black, default_rng(seed)).max() for seed in range(200)) == 0
