"""Centre-pivot 4D convolution (HSNet): one 2D convolution over the query axes plus one over the support axes.

Volumes are [B, Hq, Wq, Hs, Ws, C] throughout. In that layout both convolutions see a channels-last image without
a copy.
"""

from functools import cache

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from hypercorr.correlation import Correlation


def as_images(volume: Tensor, height: int, width: int) -> Tensor:
    """[..., C] → a channels-last view [N, C, height, width]."""
    return volume.reshape(-1, height, width, volume.shape[-1]).permute(0, 3, 1, 2)


def as_volume(images: Tensor, *axes: int) -> Tensor:
    """[N, C, H, W] → [*axes, the rest]."""
    return images.permute(0, 2, 3, 1).reshape(*axes, -1)


class CenterPivotConv4d(nn.Module):
    def __init__(self, inputs: int, outputs: int, kernel: int, support_stride: int) -> None:
        super().__init__()
        self.kernel, self.stride = kernel, support_stride
        self.conv1 = nn.Conv2d(inputs, outputs, kernel, padding=kernel // 2)
        self.conv2 = nn.Conv2d(inputs, outputs, kernel, stride=support_stride, padding=kernel // 2)

    def forward(self, volume: Tensor | Correlation) -> Tensor:
        """[B, Hq, Wq, Hs, Ws, inputs] → [B, Hq, Wq, ⌈Hs / stride⌉, ⌈Ws / stride⌉, outputs]."""
        if isinstance(volume, Tensor):
            return self.over_query(self.pivots(volume)) + self.over_support(volume)
        parts = [(self.pivots(block), self.over_support(block)) for block in volume.row_blocks()]
        pivots, over_support = (torch.cat(each, dim=1) for each in zip(*parts, strict=True))
        return self.over_query(pivots) + over_support

    def pivots(self, volume: Tensor) -> Tensor:
        return volume[:, :, :, :: self.stride, :: self.stride].contiguous()

    def over_query(self, volume: Tensor) -> Tensor:
        """Seen as an image Hq × (Wq·Hs·Ws), neighbours along Wq lie Hs·Ws apart: a dilation."""
        _, height, width, rows, columns, _ = volume.shape
        spacing, reach = rows * columns, self.kernel // 2
        images = as_images(volume, height, width * spacing)
        images = F.conv2d(images, self.conv1.weight, self.conv1.bias, 1, (reach, reach * spacing), (1, spacing))
        return as_volume(images, *volume.shape[:5])

    def over_support(self, volume: Tensor) -> Tensor:
        _, height, width, rows, columns, _ = volume.shape
        axes = (*volume.shape[:3], -(-rows // self.stride), -(-columns // self.stride))
        if rows * columns > self.kernel**2:
            return as_volume(self.conv2(as_images(volume, rows, columns)), *axes)
        # On a grid smaller than the kernel most products are with padding; one dense matrix leaves them out.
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


class GroupNorm4d(nn.GroupNorm):
    def forward(self, volume: Tensor) -> Tensor:
        images = as_images(volume, volume.shape[1], volume.shape[2:5].numel())
        return as_volume(super().forward(images), *volume.shape[:5])


def resize_volume(volume: Tensor, axes: torch.Size) -> Tensor:
    """Bilinear resize of [B, Hq, Wq, Hs, Ws, C] to the four `axes`."""
    batch, height, width, rows, columns, _ = volume.shape
    if (rows, columns) != axes[2:]:
        volume = as_volume(resize(as_images(volume, rows, columns), axes[2:]), batch, height, width, *axes[2:])
    return as_volume(resize(as_images(volume.flatten(3), height, width), axes[:2]), batch, *axes)


def resize(images: Tensor, size: tuple[int, ...]) -> Tensor:
    """[N, C, H, W] → [N, C, *size], as every resize in HSNet and PATNet is done."""
    return F.interpolate(images, size, mode="bilinear", align_corners=True)
