"""Comparing each pixel with those around it."""

import numpy as np


def flat_pixels(keys: np.ndarray) -> np.ndarray:
    return around(keys, np.minimum) == around(keys, np.maximum)


def around(values: np.ndarray, pick: np.ufunc, radius: int = 1) -> np.ndarray:
    """The minimum or maximum of the square around each pixel; several times quicker than scipy's filters."""
    for _ in range(radius):
        for axis in (0, 1):
            source = values.swapaxes(0, axis)
            picked = source.copy(order="K")
            pick(picked[1:], source[:-1], out=picked[1:])
            pick(picked[:-1], source[1:], out=picked[:-1])
            values = picked.swapaxes(0, axis)
    return values
