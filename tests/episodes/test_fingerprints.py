import io

import numpy as np
import pytest
from PIL import Image

from episodes.fingerprints import SIDE, find_copies, take_fingerprint
from episodes.images import resize_image
from episodes.synthetic import DOMAINS


def scenes(domain, count):
    return [DOMAINS[domain][0](np.random.default_rng(seed))[0].clip(0, 255).astype(np.uint8) for seed in range(count)]


def fingerprints(images):
    return np.array([take_fingerprint(resize_image(image, SIDE)) for image in images], np.float16)


def as_jpeg(image):
    file = io.BytesIO()
    Image.fromarray(image).save(file, "JPEG", quality=75)
    return np.array(Image.open(file))


@pytest.mark.parametrize("domain", DOMAINS)
@pytest.mark.parametrize("change", [np.copy, as_jpeg, lambda x: resize_image(x, 48), lambda x: resize_image(x, 400)])
def test_copies_are_found_and_nothing_else(domain, change):
    images = scenes(domain, 40)
    found = find_copies(fingerprints(map(change, images)), fingerprints(images[:20]))
    assert found.tolist() == [True] * 20 + [False] * 20


def test_frames_of_a_still_camera_are_told_apart():
    frames = np.repeat(scenes("cells", 1), 8, axis=0)
    for index, frame in enumerate(frames):
        frame[60:64, 8 * index : 8 * index + 4] = 0
    assert find_copies(fingerprints(frames), fingerprints(frames[::2])).tolist() == [True, False] * 4


def test_fingerprints_stay_as_checkpoints_hold_them():
    image = (np.arange(SIDE * SIDE * 3).reshape(SIDE, SIDE, 3) ** 2 // 97 % 256).astype(np.uint8)
    assert take_fingerprint(image)[[0, 3, 20, 47]] == pytest.approx([0.4773, -0.0268, -0.1451, -0.013], abs=1e-4)
