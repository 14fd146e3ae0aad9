"""How the values of one mask lie, which tells numbered objects from classes."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from episodes.masks.bands import BAND_PIXELS, spread_out
from episodes.masks.neighbours import around

_MOST_MEASURED = 24


@dataclass(frozen=True)
class Shapes:
    """Counts among a sample of a mask's values."""

    measured: int = 0
    whole: int = 0
    """Values that are a single connected patch."""
    ruled: int = 0
    """Values that are a hairline or a rectangle that abuts another value, as in a chart or a grid of tiles."""
    touching: int = 0
    """Values that border on another value than the canvas."""


def measure_shapes(keys: np.ndarray, drawn: Sequence[int], canvas: int) -> Shapes:
    import cv2  # Slow to import, and binary masks do not need it.

    step = int((keys.size / BAND_PIXELS) ** 0.5) + 1
    keys = np.ascontiguousarray(keys[::step, ::step])
    measured = whole = ruled = touching = 0
    for key in spread_out(list(drawn), _MOST_MEASURED):
        left, top, width, height = cv2.boundingRect((keys == key).view(np.uint8))
        if not width:
            continue
        box = keys[max(0, top - 1) : top + height + 1, max(0, left - 1) : left + width + 1]
        inside = box == key
        is_rectangle = np.count_nonzero(inside) == width * height
        measured += 1
        whole += cv2.connectedComponents(inside.view(np.uint8))[0] == 2  # The canvas, and one patch.
        ruled += bool(is_rectangle and (min(width, height) == 1 or (box[~inside] != canvas).any()))
        touching += bool((around(inside, np.maximum) & ~inside & (box != canvas)).any())
    return Shapes(measured, whole, ruled, touching)
