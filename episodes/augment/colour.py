"""The steps that move no pixel: H×W×3 uint8 in and out, the input never changed."""

from collections.abc import Callable

import cv2
import numpy as np

LARGEST_BILATERAL_DIAMETER = 15
BILATERAL_SIGMA = 75
# OpenCV counts hue in units of 2°.
FULL_TURN = 180
LEVELS = np.arange(256)


def toss_coin(random: np.random.Generator) -> bool:
    return random.random() < 0.5


def filter_bilaterally(image: np.ndarray, random: np.random.Generator) -> np.ndarray:
    # From 1, because OpenCV takes a diameter of 0 to mean a huge, slow window.
    diameter = int(random.integers(1, LARGEST_BILATERAL_DIAMETER, endpoint=True))
    return cv2.bilateralFilter(image, diameter, BILATERAL_SIGMA, BILATERAL_SIGMA)


def blur(image: np.ndarray, random: np.random.Generator) -> np.ndarray:
    return cv2.GaussianBlur(image, (0, 0), random.uniform(0.15, 1.3))


def apply_photo_aug(image: np.ndarray, random: np.random.Generator) -> np.ndarray:
    """ReVT's PhotoAug. Unlike in `jitter`, brightness adds and contrast pivots on black."""
    offset = random.uniform(-32, 32) if toss_coin(random) else 0.0
    saturation = random.uniform(0.5, 1.5) if toss_coin(random) else 1.0
    hue = int(random.integers(-18, 18)) if toss_coin(random) else 0
    gain = random.uniform(0.5, 1.5) if toss_coin(random) else 1.0
    early_gain, late_gain = (gain, 1.0) if toss_coin(random) else (1.0, gain)
    image = scale_levels(scale_levels(image, offset=offset), early_gain)
    return scale_levels(shift_hsv(image, hue, saturation), late_gain)


def jitter(image: np.ndarray, random: np.random.Generator) -> np.ndarray:
    """What torchvision's `ColorJitter(0.4, 0.4, 0.4, 0.1)` does, but from `random` and without the GIL."""
    brightness, contrast, saturation = random.uniform(0.6, 1.4, 3).tolist()
    hue = int(random.integers(-18, 18, endpoint=True))
    steps: list[Callable[[np.ndarray], np.ndarray]] = [
        lambda x: scale_levels(x, brightness),
        lambda x: scale_levels(x, contrast, (1 - contrast) * cv2.mean(_convert_to_grey(x))[0]),
        lambda x: cv2.addWeighted(
            x, saturation, cv2.cvtColor(_convert_to_grey(x), cv2.COLOR_GRAY2RGB), 1 - saturation, 0
        ),
        lambda x: shift_hsv(x, hue),
    ]
    for index in random.permutation(len(steps)):
        image = steps[index](image)
    return image


def scale_levels(image: np.ndarray, gain: float = 1.0, offset: float = 0.0) -> np.ndarray:
    """gain·image + offset, rounded and clipped."""
    return image if (gain, offset) == (1, 0) else cv2.addWeighted(image, gain, image, 0, offset)


def shift_hsv(image: np.ndarray, hue: int, saturation: float = 1.0) -> np.ndarray:
    """Add to the hue and multiply the saturation."""
    if (hue, saturation) == (0, 1):
        return image
    table = np.dstack([(LEVELS + hue) % FULL_TURN, np.minimum(LEVELS * saturation, 255).round(), LEVELS])
    return cv2.cvtColor(cv2.LUT(cv2.cvtColor(image, cv2.COLOR_RGB2HSV), table.astype(np.uint8)), cv2.COLOR_HSV2RGB)


def _convert_to_grey(image: np.ndarray) -> np.ndarray:
    return cv2.cvtColor(image, cv2.COLOR_RGB2GRAY)
