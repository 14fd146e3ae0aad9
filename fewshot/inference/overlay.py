"""Labels painted over their image."""

from collections.abc import Sequence

import numpy as np
from PIL import Image

from episodes.masks.encoding import Colour

OPACITY = 110


def palette_image(labels: np.ndarray, colours: Sequence[Colour]) -> Image.Image:
    """H×W uint8 labels as a palette image, in which 0 is black and label i has `colours[i - 1]`."""
    image = Image.fromarray(labels)
    image.putpalette([0, 0, 0, *(channel for colour in colours for channel in colour)])
    return image


def overlay(image: np.ndarray, labels: np.ndarray, colours: Sequence[Colour]) -> Image.Image:
    """Tint each class and outline it. Background and void stay as they are."""
    reach = 1 + min(labels.shape) // 500
    edge = np.zeros(labels.shape, bool)
    for view, marks in ((labels, edge), (labels.T, edge.T)):
        differs = view[reach:] != view[:-reach]
        marks[reach:] |= differs
        marks[:-reach] |= differs
    opacity = np.where(edge, np.uint8(255), np.uint8(OPACITY)) * ((labels > 0) & (labels <= len(colours)))
    picture = Image.fromarray(image)
    picture.paste(palette_image(labels, colours).convert("RGB"), mask=Image.fromarray(opacity))
    return picture
