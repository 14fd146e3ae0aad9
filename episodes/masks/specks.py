"""Finding the values of one mask that are only loose pixels, and painting over them."""

from collections import Counter
from collections.abc import Collection, Mapping

import numpy as np

from episodes.images.blocks import split_rows
from episodes.masks.arrays import count_keys, pick_around

# A rare value has at most a hundred pixels, or more in a large mask, and never a share that could be seen.
FEW_PIXELS = 100
_FEW_IN_A_LARGE_MASK = 1 / 5000
_LARGEST_SHARE = 1 / 200
# With more rare pixels than this, they are soft edges, noise or many small objects.
_MOST_RARE_PIXELS = 2000
# Among rare pixels, a line of this length was drawn, as was any 2×2 block.
_SHORTEST_STROKE = 8

# Noise that covers half of a mask still makes runs of only two pixels, on average.
_SHORTEST_MEAN_RUN = 3
# Noise lies in at least so many places. Fewer are dots that someone made.
FEWEST_NOISE_PLACES = 5
# Most pixels of noise are alone or in pairs, and chance joins none into a piece as large as a drawn one.
_LARGEST_GRAIN, _SMALLEST_DRAWN_PIECE = 2, 64

_DOWN, _RIGHT = np.mgrid[-1:2, -1:2].reshape(2, -1)

Position = tuple[int, int]


def find_specks(keys: np.ndarray, counts: Mapping[int, int]) -> dict[int, int]:
    """The rare keys that are nowhere part of a drawn shape, each with the number of places where it lies."""
    few = min(keys.size * _LARGEST_SHARE, max(FEW_PIXELS, keys.size * _FEW_IN_A_LARGE_MASK))
    rare = [key for key, count in counts.items() if count <= few]
    if not rare or sum(counts[key] for key in rare) > _MOST_RARE_PIXELS:
        return {}
    places: Counter[int] = Counter()
    drawn: set[int] = set()
    for piece in _join_touching(_find_positions(keys, rare)):
        in_piece = {int(keys[position]) for position in piece}
        places.update(in_piece)
        if len(piece) >= _SHORTEST_STROKE or _has_block(piece):
            drawn |= in_piece
    return {key: places[key] for key in rare if key not in drawn}


def find_grainy_keys(keys: np.ndarray, counts: Mapping[int, int]) -> frozenset[int]:
    """The keys that fill no region, because their runs are short both across and down: noise, or slanting hairlines."""
    grainy = {key for key, count in counts.items() if count >= FEWEST_NOISE_PLACES}
    for lines in (keys, keys.T):
        runs: Counter[int] = Counter()
        for rows in split_rows(*lines.shape) if grainy else ():
            block = lines[rows]
            runs.update(count_keys(block[:, 1:][block[:, 1:] != block[:, :-1]]))
        grainy = {key for key in grainy if counts[key] < _SHORTEST_MEAN_RUN * runs[key]}
    return frozenset(grainy)


def find_noise(keys: np.ndarray, counts: Mapping[int, int], grainy: Collection[int]) -> dict[int, int]:
    """The `grainy` keys that are scattered pixels however many, each with the number of its loose pixels.

    They are judged together: each level of a soft edge is scattered, but together they make a line.
    """
    if not grainy:
        return {}
    import cv2  # Slow to import, and clean masks do not need it.

    loose: Counter[int] = Counter()
    drawn: set[int] = set()
    for rows in split_rows(*keys.shape):
        suspect = np.isin(keys[rows], list(grainy), kind="sort")
        pieces = cv2.connectedComponents(np.ascontiguousarray(suspect).view(np.uint8))[1][suspect]
        piece_sizes, suspect_keys = np.bincount(pieces).take(pieces.astype(np.intp)), keys[rows][suspect]
        is_in_block = pick_around(np.pad(suspect, 1), np.minimum)[1:-1, 1:-1][suspect]
        loose.update(count_keys(suspect_keys[piece_sizes <= _LARGEST_GRAIN]))
        drawn.update(count_keys(suspect_keys[is_in_block | (piece_sizes >= _SMALLEST_DRAWN_PIECE)]))
    return {key: count for key, count in loose.items() if key not in drawn and 2 * count >= counts[key]}


def paint_over(labels: np.ndarray, keys: np.ndarray, strays: Collection[int]) -> None:
    """Give each pixel with a stray key the commonest label around it, working inwards where strays touch."""
    for rows in split_rows(*keys.shape):
        block, is_stray = labels[rows], np.isin(keys[rows], list(strays), kind="sort")
        while is_stray.any() and not is_stray.all():
            row, column = np.nonzero(is_stray & pick_around(~is_stray, np.maximum))
            window = (
                (row[:, None] + _DOWN).clip(0, len(block) - 1),
                (column[:, None] + _RIGHT).clip(0, block.shape[1] - 1),
            )
            nearby, may_vote = block[window], ~is_stray[window]
            votes = ((nearby[:, :, None] == nearby[:, None, :]) & may_vote[:, None, :]).sum(axis=2, dtype=np.uint8)
            block[row, column] = nearby[np.arange(len(row)), votes.argmax(axis=1)]
            is_stray[row, column] = False


def _find_positions(keys: np.ndarray, wanted: Collection[int]) -> set[Position]:
    positions: set[Position] = set()
    for rows in split_rows(*keys.shape):
        for offset in np.flatnonzero(np.isin(keys[rows], list(wanted), kind="sort")).tolist():
            row, column = divmod(offset, keys.shape[1])
            positions.add((rows.start + row, column))
    return positions


def _join_touching(positions: set[Position]) -> list[set[Position]]:
    """Connected pieces, found among the few positions: labelling a whole large mask would take gigabytes."""
    pieces, left = [], set(positions)
    while left:
        piece = [left.pop()]
        for row, column in piece:
            touching = left & {(row + down, column + right) for down in (-1, 0, 1) for right in (-1, 0, 1)}
            left -= touching
            piece.extend(touching)
        pieces.append(set(piece))
    return pieces


def _has_block(piece: set[Position]) -> bool:
    return any({(row + 1, column), (row, column + 1), (row + 1, column + 1)} <= piece for row, column in piece)
