"""PATNet: "Cross-Domain Few-Shot Semantic Segmentation" (Lei, Zhang, He, Chen, Du and Lu, 2022).

HSNet, after a linear map that sends the support's background and foreground prototypes onto learned anchors. What
the head then sees no longer depends on the domain that the features came from.
"""

from collections.abc import Sequence

import torch
from torch import Tensor, nn

from hypercorr.backbone import Backbone
from hypercorr.features import anchor_cosine, prototypes, unit
from hypercorr.methods.correlation.method import Combine, CorrelationMethod
from hypercorr.methods.correlation.patm import dual_basis, onto_anchors
from hypercorr.methods.correlation.pyramid import stack_taps
from hypercorr.normalizers import Factory


class PATNet(CorrelationMethod):
    """Each level has its own anchors, unless `tap_anchors` says which level's anchors each tap takes."""

    default_tfi = "support"

    def __init__(
        self,
        backbone: Backbone,
        levels: Sequence[int] | None = None,
        combine: Combine = "vote",
        normalizer: str | Factory | None = None,
        learned_probe: bool = False,
        support_size: int | None = None,
        tap_anchors: Sequence[int] | None = None,
    ) -> None:
        super().__init__(backbone, levels, combine, normalizer, learned_probe, support_size)
        self.anchors_used = [
            [tap_anchors[tap] for tap in group] if tap_anchors else [level] for level, group in enumerate(self.groups)
        ]
        self.anchors = nn.ParameterList(torch.randn(2, depth) / depth**0.5 for depth, *_ in self.channels)

    def describe(self, taps: list[Tensor], sides: Tensor) -> tuple[Tensor, ...]:
        """→ the masked support's coordinates [B, P, h, w, taps, 2], and the bases [B, P, taps, 2, D]."""
        weights = sides.flatten(3).flatten(1, 2)
        means = [prototypes(tap.flatten(1, 2), weights).unflatten(1, (-1, 2)) for tap in taps]
        bases = dual_basis(stack_taps(means, dim=2)).to(self.backbone.dtype)
        return coordinates(taps, bases) * sides[:, :, 1, :, :, None, None], bases

    def match(
        self, level: int, taps: list[Tensor], support: list[Tensor], cosine: Tensor | None = None
    ) -> tuple[Tensor, Tensor]:
        """`cosine` stands in for that between the level's anchors."""
        masked, bases = support
        if cosine is None:
            cosine = torch.stack([anchor_cosine(self.anchors[each]) for each in self.anchors_used[level]])
        return unit(onto_anchors(coordinates(taps, bases), cosine)), unit(onto_anchors(masked, cosine))


def coordinates(taps: Sequence[Tensor], bases: Tensor) -> Tensor:
    """Taps [N, h, w, D] in the bases [N or 1, P, taps, 2, D] → [N, P, h, w, taps, 2]."""
    projected = [
        tap.flatten(1, 2) @ basis.flatten(1, 2)[..., : tap.shape[-1]].contiguous().mT
        for tap, basis in zip(taps, bases.unbind(2), strict=True)
    ]
    return torch.stack(projected, dim=2).float().view(*taps[0].shape[:3], len(taps), -1, 2).permute(0, 4, 1, 2, 3, 5)
