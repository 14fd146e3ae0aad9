"""Finding the values of one mask that are only a few loose pixels, and painting over them."""

from collections import Counter
from collections.abc import Collection, Mapping

import numpy as np

from episodes.masks.bands import row_bands

# A speck has at most a hundred pixels, or more in a large mask, and never a share that could be seen.
FEW_PIXELS = 100
_FEW_IN_A_LARGE_MASK = 1 / 5000
_LARGEST_SHARE = 1 / 200
# With more rare pixels than this, they are soft edges, noise or many small objects.
_MOST_RARE_PIXELS = 2000
# A line of this length was drawn, as was any 2×2 block.
_SHORTEST_STROKE = 8

Position = tuple[int, int]


def find_specks(keys: np.ndarray, counts: Mapping[int, int]) -> dict[int, int]:
    """The keys that are nowhere part of a drawn shape, each with the number of places where it lies."""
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


def paint_over(labels: np.ndarray, keys: np.ndarray, strays: Collection[int]) -> None:
    """Give each pixel with a stray key the commonest label around it."""
    for row, column in _find_positions(keys, strays):
        for radius in range(1, _SHORTEST_STROKE + 1):
            window = np.s_[max(0, row - radius) : row + radius + 1, max(0, column - radius) : column + radius + 1]
            nearby = labels[window][~np.isin(keys[window], list(strays))]
            if nearby.size:
                labels[row, column] = np.bincount(nearby).argmax()
                break


def _find_positions(keys: np.ndarray, wanted: Collection[int]) -> set[Position]:
    positions: set[Position] = set()
    for rows in row_bands(*keys.shape):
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
