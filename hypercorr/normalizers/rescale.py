"""Handing a pretrained network's next layer the ranges that it was trained on.

Standardized channels all have one mean and deviation, which undoes pretraining for longer than a short run lasts.
"""

import torch
from torch import Tensor, nn

from hypercorr.normalizers.base import Normalizer
from hypercorr.normalizers.inspection import Run, observing
from hypercorr.normalizers.statistics import EPSILON


class RescaledReLU(nn.Module):
    """A learned scale and shift for each channel, the same for every image, and then the ReLU.

    They start as the identity, or as those of the BatchNorm that the normalizer replaces.
    """

    def __init__(self, channels: int, replaced: nn.Module | None = None) -> None:
        super().__init__()
        self.scale = nn.Parameter(getattr(replaced, "weight", torch.ones(channels)).detach().clone())
        self.shift = nn.Parameter(getattr(replaced, "bias", torch.zeros(channels)).detach().clone())
        self.inherited = replaced is not None

    def forward(self, y: Tensor) -> Tensor:
        """y [B, C, h, w] → the same shape and type."""
        scale, shift = (each.to(y.dtype)[:, None, None] for each in (self.scale, self.shift))
        return (y * scale).add_(shift).relu_()


def match_pretrained(network: nn.Module, run: Run, images: Tensor) -> None:
    """Start each inserted normalizer's output at the mean and deviation of its input, over a batch of source images.

    `run` takes the images [B, 3, H, W] through the network in one pass.
    """

    def match(place: Normalizer, x: Tensor, y: Tensor) -> None:
        if isinstance(place.activation, RescaledReLU) and not place.activation.inherited:
            # Only what passes the ReLU has to agree. A dead channel falls back on all of its pixels.
            weights = (x > 0) + 1e-3
            (x_mean, x_deviation), (y_mean, y_deviation) = (moments(each.float(), weights) for each in (x, y))
            place.activation.scale.copy_(x_deviation / y_deviation)
            place.activation.shift.copy_(x_mean - place.activation.scale * y_mean)

    with observing(network, match):
        run(images)


def moments(values: Tensor, weights: Tensor) -> tuple[Tensor, Tensor]:
    """values and weights [B, C, h, w] → each channel's weighted mean and deviation."""
    mean, square = ((weights * each).sum(dim=(0, 2, 3)) / weights.sum(dim=(0, 2, 3)) for each in (values, values**2))
    return mean, ((square - mean**2).clamp(min=0) + EPSILON).sqrt()
