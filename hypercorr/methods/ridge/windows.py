"""Where to look closer: square windows round the objects that are too small or thin for the overview's tokens."""

import math
from collections.abc import Sequence
from itertools import product
from typing import NamedTuple

import torch
from torch import Tensor
from torch.nn import functional as F

# A window's side, in thicknesses (area over perimeter) of what it shows. A disc then spans two fifths of it.
SIDE_IN_THICKNESSES = 12.5
# The sides that a window may have, as shares of the image's. A larger one would show little more than the overview.
SIDES = (1 / 8, 2**-2.5, 1 / 4, 2**-1.5, 1 / 2)
HALF_STEP = 2**0.25  # Between two of those.
MOST_SCATTERED = 6  # Windows that are placed freely. Beyond that they are made larger,
MOST_TILES = 16  # or else the whole image is tiled,
THICKEST_TILED = 1 / 64  # which only pays for objects thinner than half a token.
CELLS_OF_A_SIDE, CELLS_COVERED = 6, 5  # A window is placed on a grid this fine. Its rim does not count as covered.
UNCOVERED = 0.03  # The share of the interest that is not worth another window.
TILE_OVERLAP = 0.15


class Window(NamedTuple):
    """A rectangle of an image, in pixels."""

    top: int
    bottom: int
    left: int
    right: int

    @classmethod
    def whole(cls, shape: Sequence[int]) -> "Window":
        return cls(0, shape[0], 0, shape[1])

    @classmethod
    def around(cls, row: float, column: float, side: int, shape: Sequence[int]) -> "Window":
        """A square round a point, moved and cut to lie within an image of `shape`."""
        edges = []
        for centre, length in zip((row, column), shape, strict=True):
            start = max(0, min(round(centre - side / 2), length - side))
            edges += [start, min(start + side, length)]
        return cls(*edges)

    @property
    def shape(self) -> tuple[int, int]:
        return self.bottom - self.top, self.right - self.left

    def crop(self, maps: Tensor) -> Tensor:
        return maps[..., self.top : self.bottom, self.left : self.right]

    def rescale(self, shape: Sequence[int], new_shape: Sequence[int]) -> "Window":
        """The same part of an image of `shape` that is resized to `new_shape`. It is never empty."""
        edges = []
        for start, stop, old, new in zip(self[::2], self[1::2], shape, new_shape, strict=True):
            first = min(round(start * new / old), new - 1)
            edges += [first, max(first + 1, round(stop * new / old))]
        return Window(*edges)


def is_small(thickness: Tensor) -> Tensor:
    """Whether objects of each thickness, as a share of the image's side, gain from a closer look."""
    return thickness * SIDE_IN_THICKNESSES < SIDES[-1] * HALF_STEP


def choose_windows(
    interest: Tensor, thickness: float, shape: Sequence[int], most: int = MOST_SCATTERED
) -> list[Window]:
    """The smallest windows that suit `thickness` and cover `interest` [h, w], a map of an image of `shape`.

    There are none if it would take too many.
    """
    for side in _suitable_sides(thickness, shape):
        scattered = _scatter(interest, shape, side, most)
        if scattered is not None:
            return scattered
        tiles = _tile(shape, side)
        if len(tiles) <= MOST_TILES and thickness < THICKEST_TILED and most == MOST_SCATTERED:
            return tiles
    return []


def window_side(thickness: float, shape: Sequence[int]) -> int:
    """In pixels, for one object of this thickness."""
    return _suitable_sides(thickness, shape)[0]


def _suitable_sides(thickness: float, shape: Sequence[int]) -> list[int]:
    """The nearest to what is wanted, and all larger ones."""
    shares = [share for share in SIDES if share * HALF_STEP >= thickness * SIDE_IN_THICKNESSES] or [SIDES[-1]]
    return [max(1, round(share * math.sqrt(shape[0] * shape[1]))) for share in shares]


def _scatter(interest: Tensor, shape: Sequence[int], side: int, most: int) -> list[Window] | None:
    """Put each window where it covers most of what is left. None if `most` are not enough."""
    grid = [max(1, round(length / side * CELLS_OF_A_SIDE)) for length in shape]
    left = F.adaptive_avg_pool2d(interest[None], (grid[0], grid[1]))
    enough, reach = UNCOVERED * left.sum(), CELLS_COVERED // 2
    # The middle counts most, which centres a window on a small object.
    profile = 1 - 0.3 * torch.linspace(-1, 1, CELLS_COVERED).square()
    windows: list[Window] = []
    while left.sum() > enough:
        if len(windows) == most:
            return None
        covered = F.conv2d(left, torch.outer(profile, profile)[None, None], padding=reach)
        best = divmod(int(covered.argmax()), grid[1])
        row, column = (max(reach, min(place, cells - reach - 1)) for place, cells in zip(best, grid, strict=True))
        left[:, row - reach : row + reach + 1, column - reach : column + reach + 1] = 0
        windows.append(
            Window.around((row + 0.5) * shape[0] / grid[0], (column + 0.5) * shape[1] / grid[1], side, shape)
        )
    return windows


def _tile(shape: Sequence[int], side: int) -> list[Window]:
    centres = []
    for length in shape:
        count = 1 + max(0, math.ceil((length - side) / (side * (1 - TILE_OVERLAP))))
        centres.append(torch.linspace(side / 2, length - side / 2, count).tolist())
    return [Window.around(row, column, side, shape) for row, column in product(*centres)]
