"""Snapping the pixels of a soft or JPEG mask to the paints that it was drawn with."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from functools import reduce
from itertools import combinations

import numpy as np
from PIL import Image, ImageFilter

from episodes.errors import InputError
from episodes.images.blocks import split_rows
from episodes.masks.arrays import count_keys, find_flat_pixels, map_blocks, pick_around, sample_tiles
from episodes.masks.colours import pack, unpack
from episodes.masks.pixels import photograph_error

# Distances between colours are the largest difference in any channel.
SAME_PAINT = 16
_NOISE = 6
_DISTINCT = 32
_UNEXPLAINED = 90
_MOST_CLASSES = 4
_MOST_PAINTS = 32
_FEWEST_PIXELS = 8
# More rows than any step here looks up or down.
_BLOCK_OVERLAP = 8


@dataclass(frozen=True)
class HardMask:
    """A mask in which each distinct key is one label."""

    keys: np.ndarray
    """H×W: indices, grey levels or packed colours."""
    counts: Mapping[int, int]
    """The pixels of each key, in rising order of the keys."""
    in_colour: bool = False
    palette: np.ndarray | None = None
    estimated: bool = False
    """Whether a key may be up to `SAME_PAINT` from its paint."""
    specks: Mapping[int, int] = field(default_factory=dict)
    grainy: frozenset[int] = frozenset()
    no_data: np.ndarray | None = None


def snap(values: np.ndarray, name: str) -> HardMask:
    """Each pixel as the paint that makes up most of it. A mask in which a class could be lost or gained is refused."""
    if values.dtype != np.uint8:
        factor = 255 / int(values.max())
        values = map_blocks(lambda block: np.rint(block * factor).astype(np.uint8), values)
    paints = _find_paints(sample_tiles(values), name)
    if any(_measure_distance(first, second) <= _DISTINCT for first, second in combinations(paints, 2)):
        raise _unclear_error(name, "two of its colours or indices are alike")

    height, width = values.shape[:2]
    choice = np.empty((height, width), np.uint8)
    unexplained = 0
    for rows in split_rows(height, width):
        start = max(0, rows.start - _BLOCK_OVERLAP)
        block = values[start : rows.stop + _BLOCK_OVERLAP]
        chosen = _choose_paints(block, paints)
        unexplained += _count_unexplained(np.atleast_3d(block), paints, chosen)
        choice[rows] = chosen[rows.start - start : rows.stop - start]
    if len(paints) > 2 and _has_thin_class(choice):
        raise _unclear_error(name, "one of its classes is thin")
    if unexplained >= _FEWEST_PIXELS:
        raise _unclear_error(name, "it has small or thin patches of other colours")

    in_colour = bool(np.ptp(paints, axis=1).any())
    snapped = map_blocks((pack(paints) if in_colour else paints[:, 0].astype(np.uint8)).take, choice)
    return HardMask(snapped, count_keys(snapped), in_colour, estimated=True)


def make_keys(values: np.ndarray) -> np.ndarray:
    return map_blocks(pack, values) if values.ndim == 3 else values


def _find_paints(values: np.ndarray, name: str) -> np.ndarray:
    """N×C: the colours or grey levels that the mask was drawn with."""
    keys = make_keys(values)
    totals, flat = count_keys(keys), count_keys(keys[find_flat_pixels(keys)])
    colours = _as_colours(np.array(list(totals)), values)
    counts = np.array(list(totals.values()))
    found = _find_flat_paints(colours, counts, np.array([flat.get(level, 0) for level in totals]))
    if len(found) == 1:
        found += _find_thin_paint(colours, counts, found[0])
    paints = np.array([_tidy(paint) for paint in found])
    near = np.min([_measure_distance(colours, paint) for paint in (*found, *paints)], axis=0) <= _NOISE
    if counts[near].sum() < counts.sum() / 2:
        raise photograph_error(name)
    if len(paints) > _MOST_CLASSES + 1:
        raise _unclear_error(name, f"it has more than {_MOST_CLASSES} classes")
    return paints


def _choose_paints(values: np.ndarray, paints: np.ndarray) -> np.ndarray:
    """H×W: the position of each pixel's paint."""
    keys = make_keys(values)
    levels = np.array(list(count_keys(keys)))
    colours = _as_colours(levels, values)
    nearest = np.zeros(levels[-1] + 1, np.uint8)
    nearest[levels] = np.argmin([np.linalg.norm(colours - paint, axis=1) for paint in paints], axis=0)
    choice = nearest[keys]
    if len(paints) > 2:
        _resolve_edges(choice, np.atleast_3d(values), paints)
    return choice


def _as_colours(levels: np.ndarray, values: np.ndarray) -> np.ndarray:
    return unpack(levels) if values.ndim == 3 else levels[:, None]


def _unclear_error(name: str, cause: str) -> InputError:
    return InputError(
        f"{name} has soft edges or JPEG noise, and {cause}, so its classes cannot be told for sure. "
        "Export it again as PNG with hard edges: no anti-aliasing, and resized only by nearest neighbour."
    )


def _find_flat_paints(colours: np.ndarray, counts: np.ndarray, flat_counts: np.ndarray) -> list[np.ndarray]:
    """The colours that fill regions, commonest first, without the shades of each that compression leaves."""
    fills = (flat_counts >= counts / 5) & (counts >= 4 * np.median(counts) * (len(counts) > 16))
    paints: list[np.ndarray] = []
    for level in np.argsort(-flat_counts, kind="stable")[: np.count_nonzero(flat_counts)]:
        # The more a shade fills, the less it can be an artefact of the paint beside it.
        solid = flat_counts[level] >= max(256, counts.sum() / 500, 0.6 * counts[level])
        same = 0 if solid else SAME_PAINT if flat_counts[level] >= 64 else _DISTINCT
        if fills[level] and all(_measure_distance(colours[level], paint) > same for paint in paints):
            paints.append(colours[level])
            if len(paints) > _MOST_PAINTS:
                break
    return paints or [colours[counts.argmax()]]


def _find_thin_paint(colours: np.ndarray, counts: np.ndarray, canvas: np.ndarray) -> list[np.ndarray]:
    """The colour of a binary mask's foreground, if any, where that is too thin or small to be flat anywhere."""
    misses = _measure_distance(colours, canvas)
    if misses.max() <= _DISTINCT:
        return []
    alike = _measure_distance(colours, colours[misses.argmax()]) <= misses.max() / 4
    paint = np.rint(np.average(colours[alike], axis=0, weights=counts[alike])).astype(int)
    # A thin white stroke never reaches white.
    return [np.full_like(paint, 255) if np.ptp(paint) <= 12 and canvas.max() < paint.min() // 2 else paint]


def _has_thin_class(choice: np.ndarray) -> bool:
    inner = count_keys(choice[find_flat_pixels(choice)])
    return any(inner.get(paint, 0) < count / 2 for paint, count in count_keys(choice).items())


def _count_unexplained(values: np.ndarray, paints: np.ndarray, choice: np.ndarray) -> int:
    """Pixels that are neither a paint nor an edge between paints. Local means are compared, since noise keeps them."""
    redrawn, mean = paints.astype(np.uint8)[choice], _average_locally(values)
    # Where edges are sharp, level ground beside one is a region of its own, even if its colour could be a blend.
    slope = _measure_spread(values, radius=1)
    has_sharp_edges = slope.max() >= 0.7 * np.ptp(paints, axis=0).max()
    plateau = has_sharp_edges & (slope <= SAME_PAINT) & (_measure_spread(values, radius=3) > 3.5 * SAME_PAINT)
    count = (_measure_distance(values[plateau], redrawn[plateau]) > _DISTINCT).sum()
    if len(paints) > 2:
        possible = mean.clip(pick_around(redrawn, np.minimum, radius=3), pick_around(redrawn, np.maximum, radius=3))
        return int(count + (_measure_distance(mean, possible) > _DISTINCT).sum())
    # Between just two paints any blend will do, however wide the blur.
    colour_noise = _DISTINCT if np.ptp(paints, axis=1).any() else SAME_PAINT
    sharp, smooth = (_explain_as_blend(_find_run_starts(seen), paints[0], paints[-1])[1] for seen in (values, mean))
    return int(count + (sharp > _UNEXPLAINED).sum() + (smooth > colour_noise).sum())


def _measure_distance(first: np.ndarray, second: np.ndarray) -> np.ndarray:
    return _take_largest_channel(np.maximum(first, second) - np.minimum(first, second))


def _measure_spread(values: np.ndarray, radius: int) -> np.ndarray:
    """How far apart the colours around each pixel are."""
    return _take_largest_channel(pick_around(values, np.maximum, radius) - pick_around(values, np.minimum, radius))


def _take_largest_channel(values: np.ndarray) -> np.ndarray:
    """Many times quicker than `max` over so short an axis."""
    return reduce(np.maximum, np.moveaxis(values, -1, 0))


def _average_locally(values: np.ndarray) -> np.ndarray:
    image = Image.fromarray(values if values.shape[2] == 3 else values[..., 0])
    return np.asarray(image.filter(ImageFilter.BoxBlur(2))).reshape(values.shape)


def _find_run_starts(values: np.ndarray) -> np.ndarray:
    """N×C: the pixels that differ from the one before."""
    pixels = values.reshape(-1, values.shape[2])
    return pixels[1:][(pixels[1:] != pixels[:-1]).any(axis=1)]


def _explain_as_blend(colours: np.ndarray, first: np.ndarray, second: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """For N×C colours, the share of `second` in the nearest mix of two paints, and the distance to that mix."""
    step, offsets = (second - first).astype(np.float32), (colours - first).astype(np.float32)
    share = np.clip(offsets @ step / max(float(step @ step), 1), 0, 1)
    return share, np.abs(offsets - share[:, None] * step).max(axis=1)


def _tidy(paint: np.ndarray) -> np.ndarray:
    """Undo the drift of compression from grey, black and full intensity."""
    if np.ptp(paint) <= 12:
        paint = np.full_like(paint, round(paint.mean()))
    return np.where(paint <= 8, 0, np.where(paint >= 244, 255, paint))


def _resolve_edges(choice: np.ndarray, values: np.ndarray, paints: np.ndarray) -> None:
    """Halfway between two paints may look like a third. Explain each edge pixel by the paints that are nearby."""
    inside = find_flat_pixels(choice) & (_measure_spread(values, radius=1) <= _DISTINCT)
    edge = ~inside
    far = [~pick_around(inside & (choice == paint), np.maximum, radius=5)[edge] for paint in range(len(paints))]
    colours = values[edge]
    best, chosen = np.full(len(colours), np.inf, np.float32), choice[edge]
    for first, second in combinations(range(len(paints)), 2):
        share, miss = _explain_as_blend(colours, paints[first], paints[second])
        winner = np.where(share >= 0.5, second, first)
        cost = miss + _DISTINCT * (far[first].astype(np.float32) + far[second])
        better = cost < best
        best[better], chosen[better] = cost[better], winner[better]
    choice[edge] = chosen
