"""PixMix*: "PixMix" with PhotoAug as its only augmentation, so that labels stay aligned.

The mixture is float32 in [0, 1]. Its partner is always uint8, so the partner's term is a table of 256 values.
"""

from typing import Protocol

import cv2
import numpy as np

from episodes.augment.colour import LEVELS, apply_photo_aug, toss_coin
from episodes.augment.geometry import draw_window

MOST_ROUNDS = 4
BETA = 3
PICTURE_MARGIN = 64
UNIT_LEVELS = LEVELS / 255


class MixingPictures(Protocol):
    """H×W×3 uint8 pictures of any size, for several threads to read."""

    def __len__(self) -> int: ...

    def __getitem__(self, index: int) -> np.ndarray: ...


def pixmix(image: np.ndarray, pictures: MixingPictures, random: np.random.Generator) -> np.ndarray:
    """H×W×3 uint8 in and out."""
    start = apply_photo_aug(image, random) if toss_coin(random) else image
    takes_picture = [toss_coin(random) for _ in range(random.integers(MOST_ROUNDS + 1))]
    if not takes_picture:
        return start
    # Two images in five need no picture, and so do not wait for one.
    if any(takes_picture):
        picture = draw_part(pictures[int(random.integers(len(pictures)))], image.shape[:2], random)
    mixture = to_unit(start)
    for with_picture in takes_picture:
        partner = picture if with_picture else apply_photo_aug(image, random)
        mixture = (add if toss_coin(random) else multiply)(mixture, partner, *draw_weights(random))
        np.clip(mixture, 0, 1, out=mixture)
    return to_bytes(mixture)


def draw_part(picture: np.ndarray, shape: tuple[int, ...], random: np.random.Generator) -> np.ndarray:
    """A crop of `shape`, as if the picture's short side had been resized to `PICTURE_MARGIN` more than the crop."""
    scale = min(picture.shape[:2]) / (max(shape) + PICTURE_MARGIN)
    extent = np.ceil(np.multiply(shape, scale)).astype(int)
    return cv2.resize(picture[draw_window(picture.shape, extent, random)], shape[::-1])


def draw_weights(random: np.random.Generator) -> tuple[float, float]:
    if toss_coin(random):
        return random.beta(BETA, 1), random.beta(1, BETA)
    return 1 + random.beta(1, BETA), -random.beta(1, BETA)


def add(mixture: np.ndarray, partner: np.ndarray, a: float, b: float) -> np.ndarray:
    """½ + a(x − ½) + b(y − ½)"""
    return cv2.scaleAdd(mixture, a, _look_up(partner, 0.5 - a / 2 + b * (UNIT_LEVELS - 0.5)))


def multiply(mixture: np.ndarray, partner: np.ndarray, a: float, b: float) -> np.ndarray:
    """½ · (2x)^a · (2y)^b, with y kept above 0 because b may be negative."""
    product = _look_up(partner, 2 ** (a - 1) * np.maximum(2 * UNIT_LEVELS, 1e-37) ** b)
    product *= np.power(mixture, np.float32(a))
    return product


def to_unit(image: np.ndarray) -> np.ndarray:
    return _look_up(image, UNIT_LEVELS)


def to_bytes(mixture: np.ndarray) -> np.ndarray:
    return cv2.convertScaleAbs(mixture, alpha=255)


def _look_up(image: np.ndarray, table: np.ndarray) -> np.ndarray:
    return cv2.LUT(image, table.astype(np.float32))
