"""Float32 matrix products with one very short side, such as the few regions of an image."""

from typing import Any

import torch
import torch.nn.functional as F
from torch import Tensor

from hypercorr.precision import computing_in

LONGEST_BAG = 12  # Sums of more terms are left to BLAS.


def product(left: Tensor, right: Tensor) -> Tensor:
    """[B or 1, I, K] times [B or 1, K, J] → float32 [B, I, J], even under autocast."""
    batch = max(len(left), len(right))
    return ThinProduct.apply(left.float().expand(batch, -1, -1), right.float().expand(batch, -1, -1))


def multiply(left: Tensor, right: Tensor) -> Tensor:
    batch, rows, terms = left.shape
    with computing_in(torch.float32, left.device):
        if left.device.type != "cpu" or terms > LONGEST_BAG:
            return left @ right
        # A processor's BLAS is five times slower than this at sums of so few terms.
        bags = torch.arange(batch * terms).view(batch, 1, terms).expand_as(left).flatten(0, 1)
        table, weights = (each.detach().flatten(0, 1).contiguous() for each in (right, left))
        return F.embedding_bag(bags, table, mode="sum", per_sample_weights=weights).view(batch, rows, -1)


def multiply_like(layout: Tensor, left: Tensor, right: Tensor) -> Tensor:
    """Adding up gradients is slow unless each lies in memory as its tensor does."""
    return multiply(left, right) if layout.stride(2) == 1 else multiply(right.mT, left.mT).mT


class ThinProduct(torch.autograd.Function):
    """Lets the gradients, which are thin products too, take the same fast ways."""

    @staticmethod
    def forward(ctx: Any, left: Tensor, right: Tensor) -> Tensor:
        ctx.save_for_backward(left, right)
        return multiply(left, right).detach()  # autograd would forbid writing to a view

    @staticmethod
    @torch.autograd.function.once_differentiable
    def backward(ctx: Any, gradient: Tensor) -> tuple[Tensor | None, Tensor | None]:
        left, right = ctx.saved_tensors
        return (
            multiply_like(left, gradient, right.mT) if ctx.needs_input_grad[0] else None,
            multiply_like(right, left.mT, gradient) if ctx.needs_input_grad[1] else None,
        )
