"""Labels painted over their image."""

from collections.abc import Sequence

import numpy as np
from PIL import Image

from episodes.masks.encoding import Colour
from fewshot.inference.blocks import Window, blocks_of, shifted
from fewshot.inference.legend import BLACK

TINT_OPACITY = 110
# An outline thickens with the image's shorter side, so that it shows when the image is fitted to a screen.
PIXELS_PER_OUTLINE_PIXEL = 500


def palette_image(values: np.ndarray, palette: Sequence[Colour]) -> Image.Image:
    """H×W uint8 as an image in which value i has the colour `palette[i]`."""
    image = Image.fromarray(values)
    image.putpalette([channel for colour in palette for channel in colour])
    return image


def overlay(image: np.ndarray, labels: np.ndarray, colours: Sequence[Colour]) -> Image.Image:
    """Tint each class and outline it. Background and void stay as they are."""
    picture = Image.fromarray(image)
    for block in blocks_of(labels.shape):
        part = labels[block]
        is_class = (part > 0) & (part <= len(colours))
        opacity = np.where(find_outlines(labels, block), np.uint8(255), np.uint8(TINT_OPACITY)) * is_class
        paint = palette_image(part, [BLACK, *colours]).convert("RGB")
        picture.paste(paint, (block[1].start, block[0].start), Image.fromarray(opacity))
    return picture


def find_outlines(labels: np.ndarray, block: Window) -> np.ndarray:
    """Which pixels of the block have another label at an outline's width from them, along a row or a column."""
    reach = 1 + min(labels.shape) // PIXELS_PER_OUTLINE_PIXEL
    rows, columns = block
    top, left = max(0, rows.start - reach), max(0, columns.start - reach)
    around = labels[top : rows.stop + reach, left : columns.stop + reach]
    outlines = np.zeros(around.shape, bool)
    for view, marks in ((around, outlines), (around.T, outlines.T)):
        differs = view[reach:] != view[:-reach]
        marks[reach:] |= differs
        marks[:-reach] |= differs
    return outlines[shifted(rows, -top), shifted(columns, -left)]
