"""Blending the logits of overlapping tiles into those of their scene.

A large scene's logits do not fit in memory, so they are finished a band of tiles at a time, from the top. With very
many classes not even a band fits. The scene is then done in upright stripes, and a tile in two is predicted twice.
"""

from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from itertools import product

import torch
import torch.nn.functional as F
from torch import Tensor

from fewshot.inference.blocks import Window, length, shifted
from fewshot.inference.logits import Patch
from fewshot.inference.tiling import Tiling

PredictTiles = Callable[[Iterable[Window]], Iterator[Tensor]]

# The logits in one band. Two bands are in memory at once.
BAND_LOGITS = 2**26
# A tile's logits are resized some planes at a time, since they can take a gigabyte.
PLANES_AT_ONCE = 16


@dataclass(frozen=True)
class Span:
    """A tile's rows or columns."""

    pixels: slice
    cells: slice
    """On the grid of the scene's logits."""


def stitch(predict: PredictTiles, tiling: Tiling, size: int, planes: int) -> Iterator[Patch]:
    """The scene's logits, given a `predict` that yields each window's as [planes, size, size]."""
    rows, columns = place_on_grid(tiling.rows, size), place_on_grid(tiling.columns, size)
    height, width = grid = rows[-1].cells.stop, columns[-1].cells.stop
    if planes * height * width <= BAND_LOGITS:
        bands, stripe_width = [rows], width
    else:
        bands, stripe_width = [[row] for row in rows], max(1, BAND_LOGITS // (planes * length(rows[0].cells)))

    for left in range(0, max(1, width - 1), stripe_width):
        stripe = Stripe(slice(left, min(left + stripe_width + 1, width)), planes, grid)
        crossing = [column for column in columns if length(overlap_of(column.cells, stripe.columns)) > 0]
        for number, band in enumerate(bands):
            stripe.extend_to(band[-1].cells.stop)
            tiles = list(product(band, crossing))
            logits = predict((row.pixels, column.pixels) for row, column in tiles)
            for row, column in tiles:
                stripe.add(next(logits), row.cells, column.cells)
            del logits
            finished = bands[number + 1][0].cells.start if number + 1 < len(bands) else height
            if finished > stripe.top:
                yield stripe.take_rows_above(finished)


class Stripe:
    """The weighted sums of tiles' logits in some columns of the grid, from the first row that is still needed."""

    def __init__(self, columns: slice, planes: int, grid: tuple[int, int]) -> None:
        self.columns, self.grid, self.top = columns, grid, 0
        self.total = torch.zeros(planes, 0, length(columns), dtype=torch.float32)
        self.weights = torch.zeros(0, length(columns), dtype=torch.float32)

    def extend_to(self, bottom: int) -> None:
        padding = (0, 0, 0, bottom - self.top - len(self.weights))
        self.total, self.weights = F.pad(self.total, padding), F.pad(self.weights, padding)

    def add(self, logits: Tensor, rows: slice, columns: slice) -> None:
        """Add a tile that lies on these cells, trusting its middle more than its rim."""
        shared = overlap_of(columns, self.columns)
        in_tile = shifted(shared, -columns.start)
        own_rows, own_columns = shifted(rows, -self.top), shifted(shared, -self.columns.start)
        weight = torch.outer(tent(length(rows)), tent(length(columns))[in_tile])
        self.weights[own_rows, own_columns] += weight
        for total, planes in zip(self.total.split(PLANES_AT_ONCE), logits.split(PLANES_AT_ONCE), strict=True):
            resized = F.interpolate(planes[None], (length(rows), length(columns)), mode="bilinear")[0]
            total[:, own_rows, own_columns].add_(weight * resized[:, :, in_tile])

    def take_rows_above(self, bottom: int) -> Patch:
        """Their last row stays, since patches share one."""
        count = bottom - self.top
        patch = Patch(self.total[:, :count] / self.weights[:count], self.grid, self.top, self.columns.start)
        self.total, self.weights, self.top = self.total[:, count - 1 :], self.weights[count - 1 :], bottom - 1
        return patch


def place_on_grid(spans: Sequence[slice], size: int) -> list[Span]:
    """The grid is no finer than either the scene's pixels or the model's output."""
    scale = min(1, size / length(spans[0]))
    return [Span(span, slice(round(span.start * scale), round(span.stop * scale))) for span in spans]


def overlap_of(first: slice, second: slice) -> slice:
    return slice(max(first.start, second.start), min(first.stop, second.stop))


def tent(cells: int) -> Tensor:
    """Weights that rise to the middle, and are nowhere 0."""
    return torch.bartlett_window(cells + 2, periodic=False, dtype=torch.float32)[1:-1]
