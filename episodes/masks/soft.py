"""Telling soft and JPEG masks from those with many or thin classes."""

from dataclasses import replace

import numpy as np

from episodes.dataset import IGNORE
from episodes.errors import InputError
from episodes.masks.paints import HardMask, around, distinct, flat_pixels, keys_of, snap
from episodes.masks.pixels import MaskPixels

_SMALL_INDEX = 64
_MANY_LEVELS = 32
_DARKEST_PAINT = 32
_FEWEST_SPECKLES = 8


def harden(mask: MaskPixels, name: str) -> HardMask:
    keys = keys_of(mask.values)
    present = distinct(keys)
    if not mask.has_pascal_palette:
        shown = mask.as_shown().values
        if (mask.lossy and present[-1] > 1) or (len(present) > 3 and _is_soft(shown)):
            if shown.max() < _DARKEST_PAINT:
                raise _mixed_indices_error(name)
            return snap(shown, name)
        if len(present) > _MANY_LEVELS and (enlarged := _snap_blocks(shown, name)):
            return enlarged
        if len(present) > 3 and shown.ndim == 2 and _has_false_indices(shown):
            raise _mixed_indices_error(name)
    return HardMask(keys, tuple(present.tolist()), mask.values.ndim == 3, mask.palette)


def _mixed_indices_error(name: str) -> InputError:
    return InputError(
        f"{name} holds class indices that smooth resizing or JPEG has mixed up. "
        "Export it again as PNG, and resize it only by nearest neighbour."
    )


def _has_false_indices(keys: np.ndarray) -> bool:
    """Whether there are regions, but most levels are only steps on the way from one to the next."""
    solid = _count_levels_mostly(keys, flat_pixels(keys) & (keys != IGNORE))
    return solid >= 2 and _count_blends(keys) >= max(2, solid)


def _is_speckled(keys: np.ndarray) -> bool:
    """Whether most levels are scattered pixels, as in a photograph, or a JPEG that was since saved as PNG."""
    alike = np.zeros(keys.shape, bool)
    alike[1:] = keys[1:] == keys[:-1]
    alike[:, 1:] |= keys[:, 1:] == keys[:, :-1]
    scattered = _count_levels_mostly(keys, ~alike)
    return scattered >= max(_FEWEST_SPECKLES, len(distinct(keys)) / 2)


def _count_levels_mostly(keys: np.ndarray, where: np.ndarray) -> int:
    levels, counts = np.unique(keys, return_counts=True)
    found, hits = np.unique(keys[where], return_counts=True)
    return int((2 * hits >= counts[np.searchsorted(levels, found)]).sum())


def _count_blends(values: np.ndarray) -> int:
    """How many levels lie mostly between a darker and a brighter neighbour, as those of a soft edge do."""
    between = (around(values, np.minimum) < values) & (values < around(values, np.maximum))
    return _count_levels_mostly(keys_of(values), np.asarray(np.atleast_3d(between).any(axis=2)))


def _is_soft(values: np.ndarray) -> bool:
    """Soft edges make many rare levels that are blends. Thin classes are rare too, but they are no blends."""
    keys = keys_of(values)
    levels = distinct(keys)
    grey, has_white = values.ndim == 2, levels[-1] in (255, 65535)
    small = grey and levels[-2 if has_white else -1] < _SMALL_INDEX
    if levels[0] < 0 or (small and (has_white or len(levels) < 10)):
        return False
    if not small and _is_speckled(keys):
        return True
    counts = np.unique(keys, return_counts=True)[1]
    # Small numbers are class indices, unless the largest is a region and all those below are its edge.
    if (counts[-1] if small else counts.max()) < 5 * np.median(counts[1:-1]):
        return False
    return _count_blends(values) >= max(2 if grey and has_white else 3, (0.8 if small else 0.6) * (len(levels) - 2))


def _snap_blocks(values: np.ndarray, name: str) -> HardMask | None:
    """A soft mask that was enlarged by nearest neighbour shows as soft once its repeated rows and columns are gone."""
    keys = keys_of(values)
    rows = np.append(True, (keys[1:] != keys[:-1]).any(axis=1))
    columns = np.append(True, (keys[:, 1:] != keys[:, :-1]).any(axis=0))
    if rows.mean() > 0.75 or columns.mean() > 0.75:
        return None
    small = values[rows][:, columns]
    # Blocks of numbered classes also make a ramp, but not one between two flat paints.
    flat = keys_of(small)[flat_pixels(keys_of(small))]
    if len(np.unique(flat)) < 2 or not _is_soft(small):
        return None
    mask = snap(small, name)
    return replace(mask, keys=mask.keys[rows.cumsum() - 1][:, columns.cumsum() - 1])
