"""ISW: "RobustNet: Improving Domain Generalization in Urban-Scene Segmentation via Instance Selective Whitening"
(Choi et al., 2021).

Only the covariances that react to a change of colour or blur are penalised. The rest are taken to carry content.
"""

import torch
from torch import Tensor

from hypercorr.normalizers.base import Place
from hypercorr.normalizers.kmeans import above_lowest_cluster
from hypercorr.normalizers.statistics import upper_triangle
from hypercorr.normalizers.whitening import IW


class ISW(IW):
    """Its loss is 0 until `fit_masks` has run. `mask` and `variance` are [blocks, width, width]."""

    mask: Tensor
    variance_sum: Tensor
    images: Tensor
    passes: Tensor
    fitted: Tensor

    def __init__(self, place: Place, clusters: int = 3) -> None:
        super().__init__(place)
        self.clusters = clusters
        self.register_buffer("mask", upper_triangle(place.channels // self.width, self.width).contiguous())
        self.register_buffer("variance_sum", torch.zeros(self.mask.shape))
        self.register_buffer("images", torch.tensor(0))
        self.register_buffer("passes", torch.tensor(0))
        self.register_buffer("fitted", torch.tensor(False))

    @property
    def variance(self) -> Tensor:
        """How far each covariance moved when the images were altered, in the last pass."""
        return self.variance_sum / self.images.clamp(min=1)

    @property
    def selected(self) -> int:
        """How many pairs the mask holds."""
        return int(self.mask.sum())

    def pairs(self, z: Tensor) -> Tensor:
        return self.mask & self.fitted

    def begin_pass(self) -> None:
        self.variance_sum.zero_()
        self.images.zero_()

    def compare(self, clean: Tensor, altered: Tensor) -> None:
        """Take in the covariances [B, blocks, width, width] of images and of their altered copies."""
        self.variance_sum += (clean - altered).square().sum(dim=0).triu(1) / 2
        self.images += len(clean)

    def end_pass(self) -> None:
        self.mask &= above_lowest_cluster(self.variance.view(1, -1), self.clusters).view_as(self.mask)
        self.passes += 1
