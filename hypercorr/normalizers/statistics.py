"""Whole-image statistics: instance normalization, covariance and the whitening penalty."""

import torch
from torch import Tensor

from hypercorr.precision import computing_in

EPSILON = 1e-5  # Added to variances, as in PyTorch's own norms.


def as_rows(x: Tensor) -> Tensor:
    """[B, C, h, w] → [B, h·w, C], which costs nothing if the channels lie last in memory."""
    return x.permute(0, 2, 3, 1).flatten(1, 2)


def as_map(rows: Tensor, like: Tensor) -> Tensor:
    """[B, h·w, C] → [B, C, h, w], the size of `like`."""
    return rows.unflatten(1, like.shape[2:]).permute(0, 3, 1, 2)


def instance_norm(x: Tensor, scale: Tensor | None = None, shift: Tensor | None = None) -> Tensor:
    """x [B, C, h, w] → mean `shift` [C] and deviation `scale` [C] in each image, by float32 statistics."""
    scale = torch.ones(x.shape[1], device=x.device) if scale is None else scale.float()
    shift = torch.zeros_like(scale) if shift is None else shift.float()
    settings = (scale, shift, None, None, True, 0.0, EPSILON, False)
    if x.is_contiguous():
        return torch.instance_norm(x, *settings)
    if len(x) == 1:
        return torch.batch_norm(x, *settings)
    if x.device.type == "cpu":
        # With channels last, this is several times faster than instance_norm, and group_norm loses the variance.
        return torch.cat([torch.batch_norm(image, *settings) for image in x.split(1)])
    return torch.instance_norm(x, *settings).contiguous(memory_format=torch.channels_last)


def covariance(groups: Tensor) -> Tensor:
    """Centred features [..., N, g] → float32 [..., g, g]."""
    if groups.dtype == torch.float16:  # its sums overflow
        groups = groups.float()
    groups = groups.contiguous()
    with computing_in(groups.dtype, groups.device):
        products = (groups.detach().mT @ groups).float()
    if products.requires_grad:
        # The result is symmetric, so one factor's gradient gives the other's and saves a large product.
        products = products + (products - products.detach()).mT
    identity = torch.eye(groups.shape[-1], device=groups.device)
    return torch.add(EPSILON * identity, products, alpha=1 / max(groups.shape[-2] - 1, 1))


def block_covariance(z: Tensor, width: int) -> Tensor:
    """Centred z [B, C, h, w] → [B, C // width, width, width], for runs of neighbouring channels."""
    rows = as_rows(z)
    if remainder := z.shape[1] % width:
        rows = rows[..., :-remainder]
    return covariance(rows.unflatten(2, (-1, width)).transpose(1, 2))


def upper_triangle(blocks: int, width: int, device: torch.device | None = None) -> Tensor:
    """Every pair of channels once, as a mask [blocks, width, width]."""
    return torch.ones(width, width, dtype=torch.bool, device=device).triu(1).expand(blocks, -1, -1)


def penalty(covariances: Tensor, mask: Tensor, margin: float = 0) -> Tensor:
    """covariances [B, blocks, g, g], mask [blocks, g, g] → the mean marked magnitude. `margin` comes off each sum."""
    excess = (covariances.abs() * mask).sum(dim=(1, 2, 3)) - margin
    return excess.clamp(min=0).mean() / mask.sum().clamp(min=1)
