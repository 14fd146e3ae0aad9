"""Centre-pivot 4D convolution (HSNet): one 2D convolution over the query axes plus one over the support axes.

Volumes are [B, Hq, Wq, Hs, Ws, C] throughout, so that convolutions and norms see them as channels-last images.
"""

from functools import cache

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from hypercorr.blocks import Joined, slices
from hypercorr.features import resize
from hypercorr.methods.correlation.volume import Correlation

NARROW = 32  # Under this many channels, the library's group norm is slow.
# A larger volume is worked on in parts and in place. At size 1024 the largest takes a gigabyte, and cannot be copied.
LARGEST_WHOLE = 2**24


def as_images(volume: Tensor, height: int, width: int) -> Tensor:
    """[..., C] → a channels-last view [N, C, height, width]."""
    return volume.reshape(-1, height, width, volume.shape[-1]).permute(0, 3, 1, 2)


def as_volume(images: Tensor, *axes: int) -> Tensor:
    """[N, C, H, W] → [*axes, the rest]."""
    return images.permute(0, 2, 3, 1).reshape(*axes, -1)


def parts_along(volume: Tensor, dim: int) -> list[slice]:
    """Runs of one axis that are small enough to copy. Training takes all at once, as autograd keeps copies anyway."""
    length = volume.shape[dim]
    return slices(length, length if torch.is_grad_enabled() else length * LARGEST_WHOLE // volume.numel())


class CenterPivotConv4d(nn.Module):
    def __init__(self, inputs: int, outputs: int, kernel: int, support_stride: int) -> None:
        super().__init__()
        self.kernel, self.stride = kernel, support_stride
        self.conv1 = nn.Conv2d(inputs, outputs, kernel, padding=kernel // 2)
        self.conv2 = nn.Conv2d(inputs, outputs, kernel, stride=support_stride, padding=kernel // 2)

    def forward(self, volume: Tensor | Correlation) -> Tensor:
        """[B, Hq, Wq, Hs, Ws, inputs] → [B, Hq, Wq, ⌈Hs / stride⌉, ⌈Ws / stride⌉, outputs]."""
        if isinstance(volume, Tensor):
            return self.add_over_query(self.over_support(volume), self.pivots(volume))
        over_support, pivots = Joined(volume.query.shape[1], dim=1), Joined(volume.query.shape[1], dim=1)
        for block in volume.row_blocks():
            over_support.add(self.over_support(block))
            pivots.add(self.pivots(block))
        return self.add_over_query(over_support.whole(), pivots.whole())

    def add_over_query(self, total: Tensor, pivots: Tensor) -> Tensor:
        if torch.is_grad_enabled():
            return total + self.over_query(pivots)
        for rows in parts_along(total, 3):
            total[:, :, :, rows].add_(self.over_query(pivots[:, :, :, rows]))
        return total

    def pivots(self, volume: Tensor) -> Tensor:
        return volume[:, :, :, :: self.stride, :: self.stride].contiguous()

    def over_query(self, volume: Tensor) -> Tensor:
        swapped = volume.permute(0, 3, 4, 1, 2, 5).contiguous()
        images = self.conv1(as_images(swapped, *volume.shape[1:3]))
        return as_volume(images, *swapped.shape[:5]).permute(0, 3, 4, 1, 2, 5).contiguous()

    def over_support(self, volume: Tensor) -> Tensor:
        _, height, width, rows, columns, _ = volume.shape
        axes = (*volume.shape[:3], -(-rows // self.stride), -(-columns // self.stride))
        if rows * columns > 2 * self.kernel**2:
            return as_volume(self.conv2(as_images(volume, rows, columns)), *axes)
        # On a grid about the kernel's size, one dense matrix is faster than a convolution that is mostly padding.
        reads = kernel_reads(rows, columns, self.kernel, self.stride, volume.device)
        dense = torch.einsum("oik,kts->tosi", self.conv2.weight.flatten(2), reads).flatten(2).flatten(0, 1)
        bias = torch.as_tensor(self.conv2.bias).repeat(reads.shape[1])
        return as_volume(F.conv2d(as_images(volume.flatten(3), height, width), dense[..., None, None], bias), *axes)


@cache
@torch.inference_mode(False)
def kernel_reads(rows: int, columns: int, kernel: int, stride: int, device: torch.device) -> Tensor:
    """[kernel², outputs, rows·columns]: 1 where a kernel position, placed at an output, lies on an input."""
    inputs = torch.eye(rows * columns, device=device).view(-1, 1, rows, columns)
    return F.unfold(inputs, kernel, padding=kernel // 2, stride=stride).permute(1, 2, 0).contiguous()


class GroupNormReLU(nn.GroupNorm):
    """Outside training, it may overwrite its input."""

    def forward(self, volume: Tensor) -> Tensor:
        if volume.shape[-1] >= NARROW:
            images = as_images(volume, volume.shape[1], volume.shape[2:5].numel())
            return as_volume(super().forward(images).relu_(), *volume.shape[:5])
        # The library's channels-last kernel is slow on few channels, and loses digits over this many positions.
        batch, positions = len(volume), volume.shape[3] * volume.shape[4]
        rows = volume.reshape(batch, -1, positions * self.num_channels)

        def group_means(sums: Tensor) -> Tensor:
            return sums.float().view(batch, positions, self.num_groups, -1).mean((1, 3), True) / rows.shape[1]

        def at_each_position(values: Tensor) -> Tensor:
            return values.flatten(2).repeat(1, 1, positions).to(rows.dtype)

        squares = [(rows[..., part] * rows[..., part]).sum(dim=1) for part in parts_along(rows, 2)]
        mean = group_means(rows.sum(dim=1))
        variance = (group_means(torch.cat(squares, dim=1)) - mean**2).clamp(min=0)
        scale = self.weight.view(self.num_groups, -1) * (variance + self.eps).rsqrt()
        shift = self.bias.view(self.num_groups, -1) - mean * scale
        out = None if torch.is_grad_enabled() else rows
        return torch.addcmul(at_each_position(shift), rows, at_each_position(scale), out=out).relu_().view(volume.shape)


def resize_volume(volume: Tensor, axes: torch.Size) -> Tensor:
    """Bilinear resize of [B, Hq, Wq, Hs, Ws, C] to the four `axes`."""
    batch, height, width, rows, columns, _ = volume.shape
    if (rows, columns) != axes[2:]:
        volume = as_volume(resize(as_images(volume, rows, columns), axes[2:]), batch, height, width, *axes[2:])
    return as_volume(resize(as_images(volume.flatten(3), height, width), axes[:2]), batch, *axes)
