"""HSNet with the training-free method's score as a further input, for table_dinov2.py. It takes one class."""

from collections.abc import Sequence
from typing import Any

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from hypercorr.backbone import Backbone
from hypercorr.features import Pyramid, resize
from hypercorr.methods import HSNet, Ridge
from hypercorr.methods.correlation.head import Head


class GuidedHead(HSNet):
    """Each level gets one more tap, whose cosine with the support's mask is the score. The head corrects that score.

    The other taps are centred, since a transformer's tokens share a large mean.
    """

    def __init__(self, backbone: Backbone, levels: Sequence[int] | None = None) -> None:
        super().__init__(backbone, levels)
        self.ridge = Ridge(backbone)
        self.hpn_learner = Head(*(taps + 1 for taps in self.levels))
        # At full strength the score leaves the head no easy first lesson, and its loss never falls.
        self.gain = nn.Parameter(torch.tensor(0.3))

    def pyramid(self, images: Tensor, chance: Tensor | None = None) -> Pyramid:
        """`chance` [N, 1, H, W] is the queries' score. A support's is 1 everywhere."""
        pyramid = [[tap - tap.mean((1, 2), keepdim=True) for tap in taps] for taps in super().pyramid(images)]
        for taps in pyramid:
            cosine = torch.ones_like(taps[0][..., :1])
            if chance is not None:
                cosine = F.adaptive_avg_pool2d(chance, (cosine.shape[1], cosine.shape[2])).movedim(1, 3).to(cosine)
            taps.append(torch.cat([cosine, (1 - cosine.square()).sqrt()], dim=3))
        return pyramid

    def prepare(self, images: Tensor, labels: Tensor, classes: int = 1) -> Any:
        return super().prepare(images, labels), self.ridge.prepare(images, labels)

    def predict(self, prepared: Any, queries: Tensor) -> Tensor:
        supports, fitted = prepared
        score = self.ridge.predict(fitted, queries).diff(dim=1)
        correction = supports.mean(self.pair_odds(supports, self.pyramid(queries, score.sigmoid())))
        return F.pad(self.gain * score + resize(correction, queries.shape[-2:]), (0, 0, 0, 0, 1, 0))
