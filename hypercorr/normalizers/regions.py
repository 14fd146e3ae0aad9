"""Statistics of regions, as matrix products. Features are rows [B, N, C] and regions are [B, R, N]."""

from typing import Any, NamedTuple

import torch
from torch import Tensor

from hypercorr.normalizers.product import product
from hypercorr.normalizers.statistics import EPSILON

SMALLEST_REGION = 8  # Fewer pixels give no usable mean and deviation.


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


class Moments(NamedTuple):
    """Sums over each region, which can be added across images: pixels [B, R, 1], total and squares [B, R, C]."""

    pixels: Tensor
    total: Tensor
    squares: Tensor

    @classmethod
    def of(cls, rows: Tensor, regions: Tensor, gain: Tensor | None = None) -> "Moments":
        """With a gain [B, R, N], each region measures the rows times its gain, which are never written out."""
        first, second = (regions, regions) if gain is None else (regions * gain, regions * gain * gain)
        return cls(regions.sum(dim=2, keepdim=True), *Sums.apply(rows, first, second))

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
    """Give each of the disjoint regions its gain [B, R, N], then its scale and shift [B, R, C] → rows [B, N, C]."""
    scales = spread(regions if gain is None else regions * gain, scale, rows.dtype)
    return spread(regions, shift, rows.dtype).addcmul_(rows, scales)


def pool(regions: Tensor, rows: Tensor) -> Tensor:
    """Each region's float32 sum [B, R, C], to the precision of the rows. Too coarse to take a variance from."""
    return (regions.to(rows.dtype) @ rows).float() if rows.dtype == torch.bfloat16 else product(regions, rows)


def spread(regions: Tensor, values: Tensor, dtype: torch.dtype) -> Tensor:
    """Each region's values [B, R, C] at its pixels, [B, N, C]."""
    return product(regions.mT, values) if dtype == torch.float32 else regions.mT.to(dtype) @ values.to(dtype)


class Sums(torch.autograd.Function):
    """first·rows and second·rows², in float32. Autograd would keep a float32 copy, and take twice the passes."""

    @staticmethod
    def forward(ctx: Any, rows: Tensor, first: Tensor, second: Tensor) -> tuple[Tensor, Tensor]:
        ctx.save_for_backward(rows, first, second)
        exact = rows.to(torch.float32, copy=True)
        return product(first, exact), product(second, exact.mul_(exact))

    @staticmethod
    @torch.autograd.function.once_differentiable
    def backward(ctx: Any, total: Tensor, squares: Tensor) -> tuple[Tensor, Tensor | None, Tensor | None]:
        rows, first, second = ctx.saved_tensors
        return (
            spread(first, total, rows.dtype).addcmul_(rows, spread(second, 2 * squares, rows.dtype)),
            product(total, rows.mT) if ctx.needs_input_grad[1] else None,
            product(squares, (rows * rows).mT) if ctx.needs_input_grad[2] else None,
        )
