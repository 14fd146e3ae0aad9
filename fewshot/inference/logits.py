"""From a model's logits, which lie on a coarse grid, to labels and probabilities at an image's own size."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import torch
import torch.nn.functional as F
from torch import Tensor

from fewshot.inference.blocks import BLOCK_PIXELS, Window, blocks_in

# Up to a large photograph, a plane is enlarged in one go. That takes nine bytes a pixel.
PIXELS_AT_ONCE = 25_000_000


@dataclass(frozen=True)
class Patch:
    """An image's logits, or a rectangle of them. Neighbours share a row or column, so that each enlarges alone."""

    logits: Tensor
    """[planes, h, w]"""
    grid: tuple[int, int]
    """The height and width of the whole image's logits."""
    top: int = 0
    left: int = 0

    @classmethod
    def whole(cls, logits: Tensor) -> "Patch":
        return cls(logits.detach().float(), (logits.shape[1], logits.shape[2]))

    def write_winners(self, winners: Tensor) -> None:
        """Fill in the patch's part of `winners` [H, W] uint8, a plane at a time, with the highest one's position."""
        size = winners.shape
        for window in self._blocks(size):
            planes = self._enlarged_planes(window, size)
            best = next(planes)
            found = torch.zeros_like(best, dtype=torch.uint8)
            for position, plane in enumerate(planes, start=1):
                torch.maximum(found, (plane > best).view(torch.uint8) * position, out=found)
                torch.maximum(best, plane, out=best)
            winners[window] = found

    def write_probability(self, probability: Tensor) -> None:
        """Fill in the patch's part of `probability` [planes, H, W]."""
        size = probability.shape[1:]
        for window in self._blocks(size):
            for position, plane in enumerate(self._enlarged_planes(window, size)):
                probability[position][window] = plane
            for rows, columns in blocks_in(window, BLOCK_PIXELS // len(probability)):
                probability[:, rows, columns] = probability[:, rows, columns].softmax(dim=0)

    def tally_wins(self) -> Tensor:
        """[2, planes]: the number of cells at which each plane is highest, and the sum of its probability there."""
        planes, height, width = self.logits.shape
        unshared = slice(min(1, self.top), height), slice(min(1, self.left), width)
        tally = torch.zeros(2, planes, dtype=torch.float64)
        for rows, columns in blocks_in(unshared, BLOCK_PIXELS // planes):
            best, winners = self.logits[:, rows, columns].softmax(dim=0).flatten(1).max(dim=0)
            tally[0] += winners.bincount(minlength=planes)
            tally[1] += winners.bincount(best.double(), minlength=planes)
        return tally

    def _blocks(self, size: Sequence[int]) -> Iterator[Window]:
        """The pixels of an image of `size` that the patch decides."""
        rows = pixels_among(self.top, self.logits.shape[1], self.grid[0], size[0])
        columns = pixels_among(self.left, self.logits.shape[2], self.grid[1], size[1])
        return blocks_in((rows, columns), PIXELS_AT_ONCE if self._enlarges_at_once(size) else BLOCK_PIXELS)

    def _enlarges_at_once(self, size: Sequence[int]) -> bool:
        return self.logits.shape[1:] == self.grid and math.prod(size) <= PIXELS_AT_ONCE

    def _enlarged_planes(self, window: Window, size: Sequence[int]) -> Iterator[Tensor]:
        """Each plane in one of `_blocks`, enlarged bilinearly."""
        if self._enlarges_at_once(size):
            for plane in self.logits:
                yield F.interpolate(plane.contiguous()[None, None], tuple(size), mode="bilinear")[0, 0]
            return
        rows = positions_on_grid(window[0], self.grid[0], size[0]).to(self.logits.device) - self.top
        columns = positions_on_grid(window[1], self.grid[1], size[1]).to(self.logits.device) - self.left
        above, below, down = neighbours(rows, self.logits.shape[1])
        before, after, across = neighbours(columns, self.logits.shape[2])
        first, last = int(above[0]), int(below[-1])
        for plane in self.logits[:, first : last + 1]:
            wide = plane.index_select(1, before).lerp_(plane.index_select(1, after), across)
            yield wide.index_select(0, above - first).lerp_(wide.index_select(0, below - first), down[:, None])


def winners(logits: Tensor, size: Sequence[int]) -> Tensor:
    """logits [planes, h, w] → the highest one's position at each pixel of `size`."""
    found = logits.new_empty(tuple(size), dtype=torch.uint8)
    Patch.whole(logits).write_winners(found)
    return found


def positions_on_grid(span: slice, cells: int, pixels: int) -> Tensor:
    """Where the centres of some of an axis's `pixels` lie among the centres of its `cells`."""
    return (torch.arange(span.start, span.stop, dtype=torch.float64) + 0.5) * (cells / pixels) - 0.5


def pixels_among(first: int, count: int, cells: int, pixels: int) -> slice:
    """The pixels between the centres of `count` cells from `first`, and those beyond at either end of the axis."""
    start, stop = (math.ceil((cell + 0.5) * pixels / cells - 0.5) for cell in (first, first + count - 1))
    return slice(0 if first == 0 else start, pixels if first + count == cells else stop)


def neighbours(positions: Tensor, cells: int) -> tuple[Tensor, Tensor, Tensor]:
    """The cell before each position, the cell after it, and the weight of the second."""
    positions = positions.clamp(0, cells - 1)
    before = positions.long()
    return before, (before + 1).clamp(max=cells - 1), (positions - before).float()
