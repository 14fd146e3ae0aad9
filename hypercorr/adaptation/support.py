"""Adaptation on the supports' own labels: a linear probe is trained on them, and its logit is added to the head's."""

from typing import Any

import torch
import torch.nn.functional as F
from torch import Tensor

from hypercorr.adaptation.base import Adaptation
from hypercorr.adaptation.probe import Examples, Probe, probed_taps
from hypercorr.features import Pyramid, unit

LARGEST_GRID = 24


class SupportTuning(Adaptation):
    """All the tuning is done in `prepare`, so a query costs next to nothing more."""

    def observe(self, pyramid: Pyramid, sides: Tensor) -> list[Tensor]:
        """→ tokens [S, n, D], and the share [S, n, classes, 2] of each that a side covers."""
        rows, columns = (min(side, LARGEST_GRID) for side in pyramid[0][0].shape[1:3])
        grid = rows, columns
        maps = (unit(tap.float()).movedim(3, 1) for tap in probed_taps(pyramid))
        tokens = torch.cat([to_grid(each, grid).movedim(1, 3) for each in maps], dim=3)
        shares = F.adaptive_avg_pool2d(sides.flatten(1, 2), grid).flatten(2).mT
        return [tokens.flatten(1, 2), shares.unflatten(2, (-1, 2))]

    def fit(self, method: Any, observed: list[Tensor]) -> list[Tensor]:
        """→ each class's coefficients [B, classes, D] and intercept [B, classes, 1]."""
        examples = Examples.balanced(*(each.flatten(1, 2) for each in observed))
        return list(examples.classifier(self.descend(method.probe, examples)))

    def descend(self, probe: Probe, examples: Examples) -> Tensor:
        """The inner loop, which meta-training replaces with one that it can differentiate."""
        return probe.descend(examples)

    def odds(self, method: Any, prepared: Any, pyramid: Pyramid) -> Tensor:
        odds, taps = method.pair_odds(prepared, pyramid), probed_taps(pyramid)
        coefficients, intercept = prepared.adapted
        logits = intercept[..., None]
        for tap, part in zip(taps, coefficients.split([tap.shape[3] for tap in taps], dim=2), strict=True):
            scores = unit(tap.float()).flatten(1, 2) @ part.mT
            logits = logits + to_grid(scores.mT.unflatten(2, tap.shape[1:3]), odds.shape[2:])
        classes = (prepared.shares > 0).float().expand(len(odds), -1, -1)
        return odds + torch.einsum("ncp,nchw->nphw", classes, method.probe.calibrated(logits))


def to_grid(maps: Tensor, grid: tuple[int, ...]) -> Tensor:
    return F.interpolate(maps, grid, mode="bilinear")
