"""Statistics of regions, as matrix products in float32. Features are rows [B, N, C] and regions are [B, R, N]."""

from typing import NamedTuple

import torch
from torch import Tensor

from hypercorr.normalizers.statistics import EPSILON, computing_in

SMALLEST_REGION = 8


def label_regions(labels: Tensor, classes: int, size: tuple[int, ...]) -> Tensor:
    """labels [B, H, W] → [B, classes, h·w] of 0 and 1, by nearest neighbour. Other values lie in no region."""
    rows, columns = (
        (2 * torch.arange(new, device=labels.device) + 1) * old // (2 * new)
        for new, old in zip(size, labels.shape[1:], strict=True)
    )
    return one_hot(labels[:, rows[:, None], columns].flatten(1), classes)


def one_hot(labels: Tensor, classes: int) -> Tensor:
    """[B, N] → [B, classes, N] of 0 and 1."""
    return (labels[:, None] == torch.arange(classes, device=labels.device)[:, None]).float()


def product(left: Tensor, right: Tensor) -> Tensor:
    with computing_in(torch.float32, left.device):
        return left.float() @ right.float()


class Moments(NamedTuple):
    """Sums over each region, which can be added across images: pixels [B, R, 1], total and squares [B, R, C]."""

    pixels: Tensor
    total: Tensor
    squares: Tensor

    @classmethod
    def of(cls, rows: Tensor, regions: Tensor, gain: Tensor | None = None) -> "Moments":
        """With a gain [B, R, N], each region measures the rows times its gain, which are never written out."""
        rows = rows.float()
        first, second = (regions, regions) if gain is None else (regions * gain, regions * gain * gain)
        return cls(regions.sum(dim=2, keepdim=True), product(first, rows), product(second, rows * rows))

    @property
    def mean(self) -> Tensor:
        return self.total / self.pixels.clamp(min=1)

    @property
    def deviation(self) -> Tensor:
        variance = self.squares / self.pixels.clamp(min=1) - self.mean.square()
        return (variance.clamp(min=0) + EPSILON).sqrt()

    def onto(self, mean: Tensor, deviation: Tensor) -> tuple[Tensor, Tensor]:
        """The scale and shift [B, R, C] that give each region this mean and deviation."""
        scale = deviation / self.deviation
        return scale, mean - scale * self.mean


def scale_regions(rows: Tensor, regions: Tensor, scale: Tensor, shift: Tensor, gain: Tensor | None = None) -> Tensor:
    """Give each of the disjoint regions its gain [B, R, N], then its scale and shift [B, R, C] → float32 [B, N, C]."""
    scales = product((regions if gain is None else regions * gain).mT, scale)
    return product(regions.mT, shift).addcmul_(rows, scales)
