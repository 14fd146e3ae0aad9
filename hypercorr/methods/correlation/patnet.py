"""PATNet: "Cross-Domain Few-Shot Semantic Segmentation" (Lei, Zhang, He, Chen, Du and Lu, 2022).

HSNet, after a linear map that sends the support's background and foreground prototypes onto learned anchors. What
the head then sees no longer depends on the domain that the features came from.
"""

import math
from collections.abc import Callable, Sequence

import torch
from torch import Tensor, nn

from hypercorr.backbone import Backbone
from hypercorr.features import Pyramid, anchor_cosine, prototypes, unit
from hypercorr.methods.correlation.method import Combine, CorrelationMethod
from hypercorr.methods.correlation.patm import dual_basis, onto_anchors
from hypercorr.methods.correlation.pyramid import stack_taps
from hypercorr.methods.correlation.supports import Examples
from hypercorr.normalizers import Factory

KEPT_OUTLINE_BYTES = 256 * 2**20  # Those of 200 examples at size 400. Further ones are computed again for each angle.


class PATNet(CorrelationMethod):
    """Each level has its own anchors, unless `tap_anchors` says which level's anchors each tap takes."""

    option_names = (*CorrelationMethod.option_names, "tap_anchors")
    adaptations = ("none", "paper", "search", "support")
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
        presence: bool = False,
    ) -> None:
        super().__init__(backbone, levels, combine, normalizer, learned_probe, support_size, presence)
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

    def odds_by_angle(self, prepared: Examples, pyramid: Pyramid) -> Callable[[float], Tensor]:
        """One query's `pair_odds` at any angle between the fine level's anchors, on which no coarser level depends."""
        fine, middle, coarse = self.normalized(prepared, pyramid)
        blocks = self.example_blocks(prepared, pyramid)
        kept: list[Tensor] = []

        def outline(index: int) -> Tensor:
            if index < len(kept):
                return kept[index]
            volumes = self.volume(blocks[index], 1, middle), self.volume(blocks[index], 2, coarse)
            result = self.in_parts(self.hpn_learner.outline, *volumes)
            if index == len(kept) and sum(each.nbytes for each in kept) < KEPT_OUTLINE_BYTES:
                kept.append(result)
            return result

        def odds(angle: float) -> Tensor:
            cosine = torch.full((1,), math.cos(angle), device=self.backbone.device)
            logits = [
                self.in_parts(self.hpn_learner.refine, self.volume(block, 0, fine, cosine=cosine), outline(index))
                for index, block in enumerate(blocks)
            ]
            return torch.cat(logits).float().diff(dim=1).transpose(0, 1)

        return odds


def coordinates(taps: Sequence[Tensor], bases: Tensor) -> Tensor:
    """Taps [N, h, w, D] in the bases [N or 1, P, taps, 2, D] → [N, P, h, w, taps, 2]."""
    projected = [
        tap.flatten(1, 2) @ basis.flatten(1, 2)[..., : tap.shape[-1]].contiguous().mT
        for tap, basis in zip(taps, bases.unbind(2), strict=True)
    ]
    by_position = torch.stack(projected, dim=2).float().view(*taps[0].shape[:3], len(taps), -1, 2)
    return by_position.movedim(4, 1)
