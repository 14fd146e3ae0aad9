"""Colours as triples and as single numbers, and colours for classes that have none of their own."""

import colorsys

import numpy as np

Colour = tuple[int, int, int]

GREY = 0x010101
"""A grey level times this is its packed colour."""
WHITE = 0xFFFFFF
PASCAL_VOID = 0xE0E0C0
"""The cream in which PASCAL VOC, and fewshot after it, shows the pixels to ignore."""
SMALL_INDEX = 25
"""Values below this look black, so they are indices: no one paints with them."""
GOLDEN_TURN = 0.618034


def pack(values: np.ndarray) -> np.ndarray:
    """Colours along the last axis as 0xRRGGBB."""
    return values[..., 0].astype(np.int32) << 16 | values[..., 1].astype(np.int32) << 8 | values[..., 2]


def unpack(packed: np.ndarray | int) -> np.ndarray:
    return np.asarray(packed)[..., None] >> np.array([16, 8, 0]) & 255


def as_triple(packed: int) -> Colour:
    return packed >> 16 & 255, packed >> 8 & 255, packed & 255


def is_grey(packed: int) -> bool:
    return packed % GREY == 0


def spell(value: int, in_colour: bool) -> str:
    """A packed colour or an index, as messages and flags write it."""
    return f"#{value:06x}" if in_colour else str(value)


def default_colours(count: int) -> tuple[Colour, ...]:
    """Well-spread hues, starting from a cyan that stands out on skin, X-rays and fields."""
    shades = (colorsys.hsv_to_rgb((0.5 + index * GOLDEN_TURN) % 1, 0.9, 255) for index in range(count))
    return tuple((round(red), round(green), round(blue)) for red, green, blue in shades)
