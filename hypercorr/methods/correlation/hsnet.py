"""HSNet: "Hypercorrelation Squeeze for Few-Shot Segmentation" (Min, Kang and Cho, 2021).

Every query position is compared with every masked support position, at many depths of a frozen backbone. A 4D
network reads the mask from the pattern of those cosines.
"""

from torch import Tensor

from hypercorr.features import unit
from hypercorr.methods.correlation.method import CorrelationMethod
from hypercorr.methods.correlation.pyramid import stack_taps


class HSNet(CorrelationMethod):
    def describe(self, taps: list[Tensor], sides: Tensor) -> tuple[Tensor, ...]:
        masked = stack_taps(taps, dim=3)[:, None] * sides[:, :, 1, :, :, None, None]
        return (unit(masked).to(self.backbone.dtype),)

    def match(self, level: int, taps: list[Tensor], support: list[Tensor]) -> tuple[Tensor, Tensor]:
        return unit(stack_taps(taps, dim=3))[:, None], support[0]
