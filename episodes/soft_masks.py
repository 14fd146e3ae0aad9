"""Telling soft and JPEG masks from those with many classes, and snapping them to the levels that were painted."""

from dataclasses import dataclass, field
from itertools import combinations

import numpy as np

from episodes.errors import InputError
from episodes.mask_pixels import MaskPixels, pack, photograph_error, unpack

# Distances between colours are the largest difference in any channel.
_SAME_PAINT = 32
_UNEXPLAINED = 90
_MOST_PAINTS = 32
_SMALL_INDEX = 64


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


def harden(mask: MaskPixels, name: str) -> HardMask:
    keys = _keys(mask.values)
    present = _distinct(keys)
    if not mask.has_pascal_palette:
        if mask.lossy and present[-1] > 1:
            if mask.values.max() < _SAME_PAINT:
                raise InputError(f"{name} holds small class indices, which JPEG has mixed up. Save masks as PNG.")
            return _snap(mask.values, name)
        if len(present) > 3 and _is_soft(shown := mask.as_shown().values):
            return _snap(shown, name)
    if len(present) > _SMALL_INDEX and _share_like_a_neighbour(keys) < 0.5:
        raise photograph_error(name)
    return HardMask(keys, tuple(present.tolist()), mask.values.ndim == 3, mask.palette)


def _keys(values: np.ndarray) -> np.ndarray:
    return pack(values) if values.ndim == 3 else values


def _distinct(keys: np.ndarray) -> np.ndarray:
    """Masks are long runs, so only the first pixel of each needs sorting."""
    flat = keys.ravel()
    return np.unique(np.append(flat[1:][flat[1:] != flat[:-1]], flat[0]))


def _share_like_a_neighbour(keys: np.ndarray) -> float:
    alike = np.zeros(keys.shape, bool)
    alike[1:] = keys[1:] == keys[:-1]
    alike[:, 1:] |= keys[:, 1:] == keys[:, :-1]
    return float(alike.mean())


def _around(values: np.ndarray, pick: np.ufunc, radius: int = 1) -> np.ndarray:
    """The minimum or maximum of the square around each pixel; several times quicker than scipy's filters."""
    for _ in range(radius):
        for axis in (0, 1):
            source = values.swapaxes(0, axis)
            picked = source.copy(order="K")
            pick(picked[1:], source[:-1], out=picked[1:])
            pick(picked[:-1], source[1:], out=picked[:-1])
            values = picked.swapaxes(0, axis)
    return values


def _count_blends(values: np.ndarray) -> int:
    """How many levels lie mostly between a darker and a brighter neighbour, as those of a soft edge do."""
    between = (_around(values, np.minimum) < values) & (values < _around(values, np.maximum))
    keys = _keys(values)
    levels, counts = np.unique(keys, return_counts=True)
    found, hits = np.unique(keys[between.any(axis=2) if values.ndim == 3 else between], return_counts=True)
    return int((2 * hits >= counts[np.searchsorted(levels, found)]).sum())


def _is_soft(values: np.ndarray) -> bool:
    """Soft edges make many rare levels that are blends. Thin classes are rare too, but they are no blends."""
    keys = _keys(values)
    levels = _distinct(keys)
    grey, has_white = values.ndim == 2, levels[-1] in (255, 65535)
    small = grey and levels[-2 if has_white else -1] < _SMALL_INDEX
    if levels[0] < 0 or (small and (has_white or len(levels) < 10)):
        return False
    counts = np.unique(keys, return_counts=True)[1]
    # Small numbers are class indices, unless the largest is a region and all those below are its edge.
    if (counts[-1] if small else counts.max()) < 5 * np.median(counts[1:-1]):
        return False
    if _count_blends(values) >= max(2 if grey and has_white else 3, (0.8 if small else 0.6) * (len(levels) - 2)):
        return True
    if len(levels) <= 16 or small or (grey and not has_white):
        return False
    if grey and levels[-1] == 255 and (levels > 224).sum() > 4 and not ((levels > 96) & (levels < 160)).any():
        return True  # The speckle around black and white in what was once a JPEG.
    # A soft mask enlarged by nearest neighbour is made of blocks, unlike an index mask that counts up to its void.
    if grey and levels[-2] < 0.9 * levels[-1]:
        return False
    rows = np.append(True, (keys[1:] != keys[:-1]).any(axis=1))
    columns = np.append(True, (keys[:, 1:] != keys[:, :-1]).any(axis=0))
    outweighs = np.sort(counts)[-2] >= 10 * np.median(counts)
    return bool(outweighs and _count_blends(values[rows][:, columns]) >= 0.6 * len(levels))


def _snap(values: np.ndarray, name: str) -> HardMask:
    """Each pixel as the paint that makes up most of it."""
    if values.dtype != np.uint8:
        values = np.rint(values * (255 / values.max())).astype(np.uint8)
    keys = _keys(values)
    levels, counts = np.unique(keys, return_counts=True)
    colours = unpack(levels) if values.ndim == 3 else levels[:, None].astype(int)
    flat = _around(keys, np.minimum) == _around(keys, np.maximum)
    paints = _flat_paints(colours, counts, np.bincount(np.searchsorted(levels, keys[flat]), minlength=len(levels)))
    slack = [_SAME_PAINT // 2] * len(paints)
    while len(paints) <= _MOST_PAINTS and (paint := _missing_paint(colours, counts, paints)) is not None:
        paints.append(paint)
        slack.append(_UNEXPLAINED)

    solid = np.array([_tidy(paint) for paint in paints])
    distances = np.stack([np.linalg.norm(colours - paint, axis=1) for paint in solid], axis=1)
    near = np.min([np.abs(colours - paint).max(axis=1) for paint in solid], axis=0) <= _SAME_PAINT * 3 // 4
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
    present = tuple(_distinct(snapped).tolist())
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


def _missing_paint(colours: np.ndarray, counts: np.ndarray, paints: list[np.ndarray]) -> np.ndarray | None:
    """The colour of a class that is too thin or small to be flat anywhere: no blend of the known paints gives it."""
    pairs = list(combinations(paints, 2)) or [(paints[0], paints[0])]
    misses = np.min([_as_blend(colours, first, second)[1] for first, second in pairs], axis=0)
    alone = len(paints) == 1
    if counts[misses > (_SAME_PAINT if alone else _UNEXPLAINED)].sum() < (1 if alone else 8):
        return None
    farthest = colours[misses.argmax()]
    alike = np.abs(colours - farthest).max(axis=1) <= misses.max() / 4
    paint = np.rint(np.average(colours[alike], axis=0, weights=counts[alike])).astype(int)
    # A thin white stroke never reaches white.
    return np.full_like(paint, 255) if alone and np.ptp(paint) <= 12 and paints[0].max() < paint.min() // 2 else paint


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
    inside = _around(choice, np.minimum) == _around(choice, np.maximum)
    inside &= (_around(values, np.maximum) - _around(values, np.minimum) <= _SAME_PAINT).all(axis=2)
    edge = ~inside
    far = [~_around(inside & (choice == paint), np.maximum, radius=5)[edge] for paint in range(len(paints))]
    colours = values[edge]
    best, chosen = np.full(len(colours), np.inf, np.float32), choice[edge]
    for first, second in combinations(range(len(paints)), 2):
        share, miss = _as_blend(colours, paints[first], paints[second])
        winner = np.where(share >= 0.5, second, first)
        cost = miss + _SAME_PAINT * (far[first].astype(np.float32) + far[second])
        better = cost < best
        best[better], chosen[better] = cost[better], winner[better]
    choice[edge] = chosen
