"""The steps that move pixels, and so move labels too."""

import cv2
import numpy as np
from PIL import Image

from episodes.dataset import IGNORE

Pair = tuple[np.ndarray, np.ndarray]
"""An H×W×3 image and its H×W labels, both uint8."""
Window = tuple[slice, slice]
"""Rows and columns."""

# ReVT fits images into 1280×720 for crops of 512².
LONG_SIDE_PER_CROP, SHORT_SIDE_PER_CROP = 1280 / 512, 720 / 512
SMALLEST_SIDE = 32
# ImageNet's mean, which normalisation turns into 0.
PADDING_COLOUR = (124, 116, 104)


def fit_size(shape: tuple[int, ...], size: int) -> tuple[int, int]:
    """The (height, width) from which crops of size×size are cut. The aspect is kept unless a side gets too thin."""
    height, width = shape[:2]
    scale = min(
        int(LONG_SIDE_PER_CROP * size) / max(height, width), int(SHORT_SIDE_PER_CROP * size) / min(height, width)
    )
    return max(SMALLEST_SIDE, round(height * scale)), max(SMALLEST_SIDE, round(width * scale))


def place_window(corner: np.ndarray, extent: np.ndarray) -> Window:
    (top, left), (bottom, right) = corner.tolist(), (corner + extent).tolist()
    return slice(top, bottom), slice(left, right)


def draw_window(shape: tuple[int, ...], extent: np.ndarray, random: np.random.Generator) -> Window:
    """A window of `extent` (height, width) at a uniform position."""
    return place_window(random.integers(shape[:2] - extent + 1), extent)


def zoom(image: np.ndarray, window: Window, shape: tuple[int, int]) -> Image.Image:
    """The window, resized to `shape`."""
    rows, columns = window
    box = columns.start, rows.start, columns.stop, rows.stop
    return Image.fromarray(image).resize(shape[::-1], Image.Resampling.BILINEAR, box)


def mirror(image: np.ndarray, labels: np.ndarray, wanted: bool) -> Pair:
    return (cv2.flip(image, 1), cv2.flip(labels, 1)) if wanted else (image, labels)


def pad(image: np.ndarray, labels: np.ndarray, size: int) -> Pair:
    """New size×size arrays, filled up at the bottom and the right."""
    margins = 0, size - labels.shape[0], 0, size - labels.shape[1]
    return (
        cv2.copyMakeBorder(image, *margins, cv2.BORDER_CONSTANT, value=PADDING_COLOUR),
        cv2.copyMakeBorder(labels, *margins, cv2.BORDER_CONSTANT, value=(IGNORE,)),
    )


def count_label_areas(labels: np.ndarray) -> np.ndarray:
    """The number of pixels of each label below `IGNORE`."""
    return np.array(Image.fromarray(labels).histogram()[:IGNORE])
