"""IW and IRW, from "RobustNet" (Choi et al., 2021), and GIW, the grouped baseline of SAN-SAW.

Style lives in the covariance of channels, so a loss pushes it towards the identity. Whitening is only that loss: the
features leave as plain instance normalization gives them.
"""

from torch import Tensor

from hypercorr.normalizers.base import Normalizer, Place
from hypercorr.normalizers.statistics import block_covariance, instance_norm, penalty, upper_triangle

WHITEN_WEIGHT = 0.6  # As in RobustNet.
EPISODIC_GROUP = 16  # Channels in a group, where no number of classes sets it.


class IW(Normalizer):
    """Penalises every pair of channels."""

    replaces_stem_norm = True

    def __init__(self, place: Place) -> None:
        super().__init__(place)
        self.width = place.block
        self.margin = 0

    def pairs(self, z: Tensor) -> Tensor:
        """The penalised pairs of z [B, C, h, w], as a mask [blocks, width, width]."""
        return upper_triangle(z.shape[1] // self.width, self.width, z.device)

    def normalize(self, x: Tensor) -> Tensor:
        z = instance_norm(x)
        if self.recording:
            loss = penalty(block_covariance(z, self.width), self.pairs(z), self.margin)
            self.add_loss("whiten", loss, WHITEN_WEIGHT, len(x))
        return z


class IRW(IW):
    """Relaxed: a mean magnitude of up to 1 / `relaxation` costs nothing."""

    def __init__(self, place: Place, relaxation: int = 64) -> None:
        super().__init__(place)
        self.margin = place.channels // self.width * (self.width * (self.width - 1) // 2) // relaxation


class GIW(IW):
    """Penalises pairs within runs of neighbouring channels, which are as long as SAW's groups."""

    replaces_stem_norm = False

    def __init__(self, place: Place) -> None:
        super().__init__(place)
        self.width = min(place.channels, EPISODIC_GROUP if place.episodic else len(place.chosen))
