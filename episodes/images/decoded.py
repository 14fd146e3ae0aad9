"""What every decoder gives, and the checks that they share."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
from PIL import Image

from episodes.errors import InputError

MAX_PIXELS = 250_000_000
MAX_BANDS = 4

Window = tuple[float, float]
"""The values that are shown as black and as white."""


@dataclass(frozen=True)
class Display:
    """How a file asks for its stored values to be shown. It applies to images, and never to masks."""

    rescale: Callable[[np.ndarray], np.ndarray] | None = None
    """From stored values to those that the window is about, such as Hounsfield units."""
    window: Window | None = None
    sigmoid: bool = False
    """Whether the window is an S-curve rather than a straight line."""
    inverted: bool = False
    series: int = 0
    """Equal for files whose values are known to mean the same. 0 if the file does not say."""
    stands_alone: bool = False
    """Whether the image keeps its own window beside any image that is not of its series."""


@dataclass(frozen=True)
class Decoded:
    pixels: Image.Image | np.ndarray
    """Upright stored values: an 8-bit PIL image, or an H×W or H×W×2/3/4 array. It may be the caller's own."""
    lossy: bool = False
    no_data: float | None = None
    """The value that the file declares to mean "nothing was measured here"."""
    has_alpha: bool = False
    """Whether the last band is transparency."""
    display: Display = Display()


def check_size(shape: tuple[int, int], name: object) -> tuple[int, int]:
    height, width = shape
    if height * width > MAX_PIXELS:
        raise InputError(
            f"{name} is {width}×{height} pixels, over the limit of {MAX_PIXELS // 10**6} megapixels. "
            "Cut it into parts or scale it down."
        )
    return shape
