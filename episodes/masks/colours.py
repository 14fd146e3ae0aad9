"""Colours for classes that have none of their own."""

import colorsys

from episodes.masks.encoding import Colour

GOLDEN_TURN = 0.618034


def default_colours(count: int) -> tuple[Colour, ...]:
    """Well-spread hues, starting from a cyan that stands out on skin, X-rays and fields."""
    shades = (colorsys.hsv_to_rgb((0.5 + index * GOLDEN_TURN) % 1, 0.9, 255) for index in range(count))
    return tuple((round(red), round(green), round(blue)) for red, green, blue in shades)
