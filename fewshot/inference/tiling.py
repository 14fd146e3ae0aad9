"""Where to cut an image that is too large or too long to be shown to the model whole."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import product

import numpy as np

from fewshot.inference.blocks import Window
from fewshot.settings.segment import SMALLEST_TILE

# Enough for a tile's rim, where it sees least of the surroundings, to be blended away.
OVERLAP = 1 / 8
# The long side of a panorama, in short sides. Cameras and screens stay under 2.4.
PANORAMA_ASPECT = 3
# The model copes with things that are stretched this much against those in the supports.
TOLERATED_STRETCH = 2
# A strip that is thinner than the supports gets no more pieces than this, unless its length calls for them.
MOST_THIN_PIECES = 64


@dataclass(frozen=True)
class Tiling:
    """Each span of `rows` with each of `columns` is a tile."""

    rows: Sequence[slice]
    columns: Sequence[slice]

    @classmethod
    def cover(cls, shape: Sequence[int], tile: Sequence[int], overlap: float = OVERLAP) -> "Tiling":
        """Evenly spaced tiles that cover `shape`."""
        return cls(spread_spans(shape[0], tile[0], overlap), spread_spans(shape[1], tile[1], overlap))

    @classmethod
    def whole(cls, shape: Sequence[int]) -> "Tiling":
        return cls.cover(shape, shape)

    @property
    def is_whole(self) -> bool:
        return len(self.rows) == len(self.columns) == 1

    def windows(self) -> list[Window]:
        return list(product(self.rows, self.columns))


def spread_spans(total: int, side: int, overlap: float) -> list[slice]:
    side = min(side, total)
    count = 1 + math.ceil((total - side) / (side * (1 - overlap)))
    starts = np.linspace(0, total - side, count).round().astype(int).tolist()
    return [slice(start, start + side) for start in starts]


def is_panorama(shape: Sequence[int]) -> bool:
    """A tall strip is one too."""
    return max(shape[:2]) >= PANORAMA_ASPECT * min(shape[:2])


def is_shaped_like(shape: Sequence[int], other: Sequence[int]) -> bool:
    stretch = (shape[1] / shape[0]) / (other[1] / other[0])
    return 1 / TOLERATED_STRETCH <= stretch <= TOLERATED_STRETCH


def panorama_piece(shape: Sequence[int], support: Sequence[int]) -> tuple[int, int]:
    """The height and width of a piece that spans a panorama's short side, and is shaped like a support."""
    height, width = shape[:2]
    if height > width:
        across, along = panorama_piece((width, height), (support[1], support[0]))
        return along, across
    shortest = max(SMALLEST_TILE, min(support[1], width // MOST_THIN_PIECES))
    return height, max(shortest, round(height * support[1] / support[0]))
