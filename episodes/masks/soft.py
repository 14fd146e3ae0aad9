"""Telling soft and JPEG masks from those with many or thin classes."""

from dataclasses import replace

import numpy as np

from episodes.dataset import IGNORE
from episodes.errors import InputError
from episodes.masks.arrays import count_keys, find_flat_pixels, pick_around, sample_tiles
from episodes.masks.paints import HardMask, make_keys, snap
from episodes.masks.pixels import MaskPixels
from episodes.masks.specks import find_grainy_keys, find_noise, find_specks

_SMALL_INDEX = 64
# Even the roughest anti-aliasing makes more levels than this.
_MOST_PLAIN_LEVELS = 3
_MANY_LEVELS = 32
_DARKEST_PAINT = 32
_FEWEST_SPECKLES = 8


def take_as_hard(pixels: MaskPixels) -> HardMask:
    keys = make_keys(pixels.values)
    return HardMask(keys, count_keys(keys), pixels.values.ndim == 3, pixels.palette, no_data=pixels.no_data)


def harden(pixels: MaskPixels, name: str, has_hard_edges: bool = False) -> HardMask:
    """The mask with one key for each label. Unless it `has_hard_edges`, it is searched for soft ones."""
    if pixels.lossy and pixels.values.max() > 1:
        return _snap(pixels, name)
    mask = take_as_hard(pixels)
    mask = _note_specks(mask)
    is_plain = len(mask.counts) <= _MOST_PLAIN_LEVELS or len(mask.counts) - len(mask.specks) <= 2
    if has_hard_edges or pixels.has_pascal_palette or is_plain:
        return mask
    sample = replace(pixels, values=sample_tiles(pixels.values)).as_shown().values
    if _is_soft(sample, len(mask.specks)):
        return _snap(pixels, name)
    if len(mask.counts) > _MANY_LEVELS and (enlarged := _snap_blocks(pixels, mask.keys, name)):
        return enlarged
    if sample.ndim == 2 and _has_false_indices(sample):
        raise _mixed_indices_error(name)
    return mask


def _note_specks(mask: HardMask) -> HardMask:
    grainy = find_grainy_keys(mask.keys, mask.counts)
    specks = find_noise(mask.keys, mask.counts, grainy) | find_specks(mask.keys, mask.counts)
    return replace(mask, specks=specks, grainy=grainy)


def _snap(pixels: MaskPixels, name: str) -> HardMask:
    shown = pixels.as_shown().values
    if shown.max() < _DARKEST_PAINT:
        raise _mixed_indices_error(name)
    return replace(snap(shown, name), no_data=pixels.no_data)


def _mixed_indices_error(name: str) -> InputError:
    return InputError(
        f"{name} holds class indices that smooth resizing or JPEG has mixed up. "
        "Export it again as PNG, and resize it only by nearest neighbour."
    )


def _has_false_indices(keys: np.ndarray) -> bool:
    """Whether there are regions, but most levels are only steps on the way from one to the next."""
    solid = _count_levels_mostly(keys, find_flat_pixels(keys) & (keys != IGNORE))
    return solid >= 2 and _count_blends(keys) >= max(2, solid)


def _is_speckled(keys: np.ndarray, specks: int) -> bool:
    """Whether most levels are scattered pixels, as in a photograph, or a JPEG that was since saved as PNG.

    It is not so if they are all `specks`, of which there are few.
    """
    alike = np.zeros(keys.shape, bool)
    alike[1:] = keys[1:] == keys[:-1]
    alike[:, 1:] |= keys[:, 1:] == keys[:, :-1]
    scattered = _count_levels_mostly(keys, ~alike)
    return scattered > specks and scattered >= max(_FEWEST_SPECKLES, len(count_keys(keys)) / 2)


def _count_levels_mostly(keys: np.ndarray, where: np.ndarray) -> int:
    totals = count_keys(keys)
    return sum(2 * hits >= totals[level] for level, hits in count_keys(keys[where]).items())


def _count_blends(values: np.ndarray) -> int:
    """How many levels lie mostly between a darker and a brighter neighbour, as those of a soft edge do."""
    between = (pick_around(values, np.minimum) < values) & (values < pick_around(values, np.maximum))
    return _count_levels_mostly(make_keys(values), np.asarray(np.atleast_3d(between).any(axis=2)))


def _is_soft(values: np.ndarray, specks: int = 0) -> bool:
    """Soft edges make many rare levels that are blends. Thin classes are rare too, but they are no blends."""
    keys = make_keys(values)
    totals = count_keys(keys)
    levels, counts = list(totals), np.array(list(totals.values()))
    if len(levels) <= _MOST_PLAIN_LEVELS:
        return False
    grey, has_white = values.ndim == 2, levels[-1] in (255, 65535)
    small = grey and levels[-2 if has_white else -1] < _SMALL_INDEX
    if levels[0] < 0 or (small and (has_white or len(levels) < 10)):
        return False
    if not small and _is_speckled(keys, specks):
        return True
    # Small numbers are class indices, unless the largest is a region and all those below are its edge.
    if (counts[-1] if small else counts.max()) < 5 * np.median(counts[1:-1]):
        return False
    return _count_blends(values) >= max(2 if grey and has_white else 3, (0.8 if small else 0.6) * (len(levels) - 2))


def _snap_blocks(pixels: MaskPixels, keys: np.ndarray, name: str) -> HardMask | None:
    """A soft mask that was enlarged by nearest neighbour shows as soft once its repeated rows and columns are gone."""
    rows = np.append(True, (keys[1:] != keys[:-1]).any(axis=1))
    columns = np.append(True, (keys[:, 1:] != keys[:, :-1]).any(axis=0))
    if rows.mean() > 0.75 or columns.mean() > 0.75:
        return None
    small = replace(pixels, values=pixels.values[rows][:, columns]).as_shown().values
    sample = sample_tiles(small)
    # Blocks of numbered classes also make a ramp, but not one between two flat paints.
    flat = make_keys(sample)[find_flat_pixels(make_keys(sample))]
    if len(count_keys(flat)) < 2 or not _is_soft(sample):
        return None
    mask = snap(small, name)
    enlarged = mask.keys[rows.cumsum() - 1][:, columns.cumsum() - 1]
    return replace(mask, keys=enlarged, counts=count_keys(enlarged), no_data=pixels.no_data)
