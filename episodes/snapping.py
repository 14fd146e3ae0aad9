"""Snapping the pixels of a soft or JPEG mask to the paints that it was drawn with."""

from collections.abc import Iterable
from dataclasses import dataclass, field
from functools import reduce
from itertools import combinations

import numpy as np

from episodes.mask_pixels import pack, photograph_error, unpack

# Distances between colours are the largest difference in any channel.
_NOISE = 6
_SAME_PAINT = 32
_UNEXPLAINED = 90
_MOST_PAINTS = 32
_FEWEST_PIXELS = 8


@dataclass(frozen=True)
class HardMask:
    """A mask in which each distinct key is one label."""

    keys: np.ndarray
    """H×W: indices, grey levels or packed colours."""
    present: tuple[int, ...]
    in_colour: bool = False
    palette: np.ndarray | None = None
    slack: dict[int, int] = field(default_factory=dict)
    """For keys that were estimated, how far they may be from the paint."""


def snap(values: np.ndarray, name: str) -> HardMask:
    """Each pixel as the paint that makes up most of it."""
    if values.dtype != np.uint8:
        values = np.rint(values * (255 / values.max())).astype(np.uint8)
    keys = keys_of(values)
    levels, counts = np.unique(keys, return_counts=True)
    colours = unpack(levels) if values.ndim == 3 else levels[:, None].astype(int)
    flat = flat_pixels(keys)
    paints = _flat_paints(colours, counts, np.bincount(np.searchsorted(levels, keys[flat]), minlength=len(levels)))
    slack = [_SAME_PAINT // 2] * len(paints)
    calm_counts = np.bincount(np.searchsorted(levels, keys[_calm(values)]), minlength=len(levels))
    while len(paints) <= _MOST_PAINTS and (paint := _calm_paint(colours, calm_counts, paints)) is not None:
        paints.append(paint)
        slack.append(_SAME_PAINT)
    while len(paints) <= _MOST_PAINTS and (paint := _missing_paint(colours, counts, paints)) is not None:
        paints.append(paint)
        slack.append(_UNEXPLAINED)

    solid = np.array([_tidy(paint) for paint in paints])
    distances = np.stack([np.linalg.norm(colours - paint, axis=1) for paint in solid], axis=1)
    near = _distance_to_nearest(colours, [*paints, *solid]) <= _NOISE
    if len(paints) > _MOST_PAINTS or counts[near].sum() < counts.sum() / 2:
        raise photograph_error(name)
    nearest = np.zeros(int(levels[-1]) + 1, np.uint8)
    nearest[levels] = distances.argmin(axis=1)
    choice = nearest[keys]
    if len(paints) > 2:
        _resolve_edges(choice, values.reshape(*keys.shape, -1), solid)

    in_colour = bool(np.ptp(solid, axis=1).any())
    paint_keys = pack(solid) if in_colour else solid[:, 0].astype(np.uint8)
    snapped = paint_keys[choice]
    present = tuple(distinct(snapped).tolist())
    return HardMask(snapped, present, in_colour, slack=dict(zip(paint_keys.tolist(), slack, strict=True)))


def _flat_paints(colours: np.ndarray, counts: np.ndarray, flat_counts: np.ndarray) -> list[np.ndarray]:
    """The colours that fill regions, commonest first, without the shades of each that compression leaves."""
    same = min(_SAME_PAINT, colours.max() / 2)
    fills = (flat_counts >= counts / 5) & (counts >= 4 * np.median(counts) * (len(counts) > 16))
    paints: list[np.ndarray] = []
    for level in np.argsort(-flat_counts, kind="stable")[: np.count_nonzero(flat_counts)]:
        if fills[level] and all(np.abs(colours[level] - paint).max() > same for paint in paints):
            paints.append(colours[level])
            if len(paints) > _MOST_PAINTS:
                break
    return paints or [colours[counts.argmax()]]


def _calm_paint(colours: np.ndarray, calm_counts: np.ndarray, paints: list[np.ndarray]) -> np.ndarray | None:
    """The colour of a region that compression has left nearly flat. Between just two paints, that is a wide blur."""
    colours, counts = colours[calm_counts > 0], calm_counts[calm_counts > 0]
    new = _distance_to_nearest(colours, paints) > _SAME_PAINT
    if len(paints) < 3:
        new &= (_distance_to_blends(colours, paints) > _SAME_PAINT) & (np.ptp(colours, axis=1) > 0)
    colours, counts = colours[new], counts[new]
    if not len(colours):
        return None
    alike = np.abs(colours - colours[counts.argmax()]).max(axis=1) <= _SAME_PAINT // 2
    return _mean(colours[alike], counts[alike]) if counts[alike].sum() >= _FEWEST_PIXELS else None


def _missing_paint(colours: np.ndarray, counts: np.ndarray, paints: list[np.ndarray]) -> np.ndarray | None:
    """The colour of a class that is too thin or small to be flat anywhere: no blend of the known paints gives it."""
    misses = _distance_to_blends(colours, paints)
    alone = len(paints) == 1
    if counts[misses > (_SAME_PAINT if alone else _UNEXPLAINED)].sum() < (1 if alone else _FEWEST_PIXELS):
        return None
    farthest = colours[misses.argmax()]
    alike = np.abs(colours - farthest).max(axis=1) <= misses.max() / 4
    paint = _mean(colours[alike], counts[alike])
    # A thin white stroke never reaches white.
    return np.full_like(paint, 255) if alone and np.ptp(paint) <= 12 and paints[0].max() < paint.min() // 2 else paint


def _mean(colours: np.ndarray, counts: np.ndarray) -> np.ndarray:
    return np.rint(np.average(colours, axis=0, weights=counts)).astype(int)


def _distance_to_nearest(colours: np.ndarray, paints: Iterable[np.ndarray]) -> np.ndarray:
    return np.min([np.abs(colours - paint).max(axis=1) for paint in paints], axis=0)


def _distance_to_blends(colours: np.ndarray, paints: list[np.ndarray]) -> np.ndarray:
    pairs = list(combinations(paints, 2)) or [(paints[0], paints[0])]
    return reduce(np.minimum, (_as_blend(colours, first, second)[1] for first, second in pairs))


def _as_blend(colours: np.ndarray, first: np.ndarray, second: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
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
    inside = flat_pixels(choice)
    inside &= (around(values, np.maximum) - around(values, np.minimum) <= _SAME_PAINT).all(axis=2)
    edge = ~inside
    far = [~around(inside & (choice == paint), np.maximum, radius=5)[edge] for paint in range(len(paints))]
    colours = values[edge]
    best, chosen = np.full(len(colours), np.inf, np.float32), choice[edge]
    for first, second in combinations(range(len(paints)), 2):
        share, miss = _as_blend(colours, paints[first], paints[second])
        winner = np.where(share >= 0.5, second, first)
        cost = miss + _SAME_PAINT * (far[first].astype(np.float32) + far[second])
        better = cost < best
        best[better], chosen[better] = cost[better], winner[better]
    choice[edge] = chosen


def _calm(values: np.ndarray) -> np.ndarray:
    """Flat, but for the noise of compression."""
    small_range = around(values, np.maximum) - around(values, np.minimum) <= _SAME_PAINT // 2
    return small_range.all(axis=2) if values.ndim == 3 else small_range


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


def keys_of(values: np.ndarray) -> np.ndarray:
    return pack(values) if values.ndim == 3 else values


def distinct(keys: np.ndarray) -> np.ndarray:
    """Masks are long runs, so only the first pixel of each needs sorting."""
    flat = keys.ravel()
    return np.unique(np.append(flat[1:][flat[1:] != flat[:-1]], flat[0]))
