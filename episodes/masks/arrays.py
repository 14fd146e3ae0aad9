"""Counting and comparing the pixels of a mask, in parts, so that memory stays near the size of the mask itself."""

from collections import Counter
from collections.abc import Callable

import numpy as np

from episodes.images.blocks import split_rows

# The most pixels that are counted or examined at once. A larger mask is examined by a sample.
MOST_AT_ONCE = 1 << 22
_TILE_SIDE = 256
_BUSY_TILES, _FLAT_TILES = 48, 16


def map_blocks(convert: Callable[[np.ndarray], np.ndarray], values: np.ndarray) -> np.ndarray:
    """`convert(values)`, for a conversion that treats each pixel by itself."""
    first, *others = split_rows(*values.shape[:2])
    part = convert(values[first])
    if not others:
        return part
    whole = np.empty((len(values), *part.shape[1:]), part.dtype)
    whole[first] = part
    for rows in others:
        whole[rows] = convert(values[rows])
    return whole


def count_keys(keys: np.ndarray) -> dict[int, int]:
    """The pixels of each distinct key, in rising order. Masks are long runs, so only the runs are sorted."""
    flat = keys.ravel()
    counts: Counter[int] = Counter()
    for start in range(0, flat.size, MOST_AT_ONCE):
        part = flat[start : start + MOST_AT_ONCE]
        firsts = np.append(0, np.flatnonzero(part[1:] != part[:-1]) + 1)
        levels, level_of_run = np.unique(part[firsts], return_inverse=True)
        totals = np.bincount(level_of_run, np.diff(firsts, append=part.size)).astype(int)
        counts.update(dict(zip(levels.tolist(), totals.tolist(), strict=True)))
    return dict(sorted(counts.items()))


def sample_tiles(values: np.ndarray) -> np.ndarray:
    """A small mask itself. Of a large one, a column of tiles, most of which have edges in them."""
    height, width = values.shape[:2]
    if height * width <= MOST_AT_ONCE:
        return values
    busy: list[np.ndarray] = []
    flat: list[np.ndarray] = []
    for top in _place_tiles(height):
        for left in _place_tiles(width):
            tile = values[top : top + _TILE_SIDE, left : left + _TILE_SIDE]
            (flat if (tile == tile[0, 0]).all() else busy).append(tile)
    return np.concatenate([*pick_evenly(busy, _BUSY_TILES), *pick_evenly(flat, _FLAT_TILES)])


def pick_evenly(items: list, most: int) -> list:
    """At most so many of the items, evenly spaced."""
    return items[:: len(items) // (most + 1) + 1][:most]


def _place_tiles(length: int) -> list[int]:
    last = max(0, length - _TILE_SIDE)
    return [*range(0, last, _TILE_SIDE), last]


def find_flat_pixels(keys: np.ndarray) -> np.ndarray:
    return pick_around(keys, np.minimum) == pick_around(keys, np.maximum)


def pick_around(values: np.ndarray, pick: np.ufunc, radius: int = 1) -> np.ndarray:
    """The minimum or maximum of the square around each pixel; several times quicker than scipy's filters."""
    for _ in range(radius):
        for axis in (0, 1):
            source = values.swapaxes(0, axis)
            picked = source.copy(order="K")
            pick(picked[1:], source[:-1], out=picked[1:])
            pick(picked[:-1], source[1:], out=picked[:-1])
            values = picked.swapaxes(0, axis)
    return values
