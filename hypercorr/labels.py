"""Measuring label maps, in a time that does not depend on the number of classes."""

from collections.abc import Sequence
from functools import lru_cache

import torch
from torch import Tensor

IGNORE = 255
VALUES = 256  # of a uint8


def label_shares(labels: Tensor, classes: int, grid: Sequence[int]) -> Tensor:
    """labels [K, H, W] → [K, 1 + classes, *grid]: the share of each cell that each label covers.

    This is `adaptive_avg_pool2d` of the one-hot labels, which are never written out.
    """
    rows, row_cells = _cell_members(labels.shape[1], grid[0], labels.device)
    columns, column_cells = _cell_members(labels.shape[2], grid[1], labels.device)
    cells = (row_cells[:, None] * grid[1] + column_cells).flatten()
    ones = torch.ones(len(cells), device=labels.device)
    counts = torch.zeros(len(labels), 2 + classes, *grid, device=labels.device)  # The last is for ignored pixels.
    for shot, shot_counts in zip(labels, counts, strict=True):
        members = shot.index_select(0, rows).index_select(1, columns).flatten().clamp_max(1 + classes)
        shot_counts.view(-1).scatter_add_(0, cells.add(members, alpha=grid[0] * grid[1]), ones)
    return counts[:, :-1] / counts.sum(dim=1, keepdim=True)


@lru_cache(maxsize=32)
def _cell_members(pixels: int, cells: int, device: torch.device) -> tuple[Tensor, Tensor]:
    """Along one axis → the pixels of each cell in turn, and the cell of each. Neighbouring cells may share a pixel."""
    spans = [range(cell * pixels // cells, -(-(cell + 1) * pixels // cells)) for cell in range(cells)]
    members = [pixel for span in spans for pixel in span]
    owners = [cell for cell, span in enumerate(spans) for _ in span]
    return torch.tensor(members).to(device), torch.tensor(owners).to(device)


def label_areas(labels: Tensor, classes: int) -> Tensor:
    """labels [K, H, W] → [K, classes] on the host: the pixels of each class, without the background."""
    return torch.stack([shot.flatten().bincount(minlength=VALUES)[1 : 1 + classes] for shot in labels.cpu()])


def label_perimeters(labels: Tensor, classes: int) -> Tensor:
    """labels [K, H, W] → [classes] on the host: how many sides of each class's pixels touch another label."""
    counts = torch.zeros(VALUES, dtype=torch.int64)
    for shot in labels.cpu().numpy():
        for here, there in [(shot[1:], shot[:-1]), (shot[:, 1:], shot[:, :-1])]:
            differ = here != there
            for side in (here, there):
                counts += torch.from_numpy(side[differ]).bincount(minlength=VALUES)
    return counts[1 : 1 + classes]


def class_sides(labels: Tensor, numbers: Tensor) -> Tensor:
    """labels [K, H, W], class numbers [C] → [K, C, 2, H, W] of 0 and 1: the rest, then the class."""
    foreground = labels[:, None] == numbers.to(labels.dtype)[:, None, None]
    return torch.stack([~foreground & (labels[:, None] != IGNORE), foreground], dim=2).float()


def draw_evenly(density: Tensor, count: int) -> Tensor:
    """density [C, N] → indices [C, count], each in proportion to its density, with no randomness."""
    cumulative = density.contiguous().cumsum(1)
    steps = (torch.arange(count, device=density.device) + 0.5) / count
    return torch.searchsorted(cumulative, steps * cumulative[:, -1:]).clamp_max(density.shape[1] - 1)
