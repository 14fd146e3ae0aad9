"""HSNet: "Hypercorrelation Squeeze for Few-Shot Segmentation" (Min, Kang and Cho, 2021).

Every query position is compared with every masked support position, at many depths of a frozen backbone. A 4D
network reads the mask from the pattern of those cosines.
"""

import torch
import torch.nn.functional as F
from torch import Tensor

from hypercorr.correlation import unit
from hypercorr.methods.squeeze import Squeeze


class HSNet(Squeeze):
    def describe(self, taps: list[Tensor], sides: Tensor) -> tuple[Tensor, ...]:
        masked = stack_taps(taps)[:, None] * sides[:, :, 1, :, :, None, None]
        return (unit(masked).to(self.backbone.dtype),)

    def match(self, level: int, taps: list[Tensor], support: tuple[Tensor, ...]) -> tuple[Tensor, Tensor]:
        return unit(stack_taps(taps))[:, None], support[0]


def stack_taps(taps: list[Tensor]) -> Tensor:
    """Taps [B, h, w, D] → [B, h, w, taps, D]. Narrower taps are padded with zeros, which changes no cosine."""
    depth = max(tap.shape[-1] for tap in taps)
    return torch.stack([tap if tap.shape[-1] == depth else F.pad(tap, (0, depth - tap.shape[-1])) for tap in taps], 3)
