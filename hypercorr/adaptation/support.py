"""Adaptation on the supports' own labels: a linear probe is trained on them, and its logit is added to the head's."""

import torch
import torch.nn.functional as F
from torch import Tensor

from hypercorr.adaptation.base import Adaptable, Adaptation, PreparedSupports
from hypercorr.adaptation.probe import LabelledTokens, Probe, probed_taps
from hypercorr.features import Pyramid, unit
from hypercorr.labels import draw_evenly, label_shares

LARGEST_GRID = 24  # The probe has few weights to fit, and each of its steps reads every token.
MOST_TOKENS = 32 * LARGEST_GRID**2  # 260 MB for ResNet-50. More supports than 32 each give a sample of theirs.


class SupportTuning(Adaptation):
    """All the tuning is done in `prepare`, so a query costs next to nothing more."""

    tunes = "a probe"

    def observe(self, pyramid: Pyramid, labels: Tensor, classes: int, shots: int) -> list[Tensor]:
        """→ tokens [S, n, D], and the share [S, n, classes, 2] of each that a side covers."""
        rows, columns = (min(side, LARGEST_GRID) for side in pyramid[0][0].shape[1:3])
        grid = rows, columns
        maps = (unit(tap.float()).movedim(3, 1) for tap in probed_taps(pyramid))
        tokens = torch.cat([to_grid(each, grid).movedim(1, 3) for each in maps], dim=3)
        tokens, shares = tokens.flatten(1, 2), label_shares(labels, classes, grid).flatten(2).mT
        if shots * tokens.shape[1] > MOST_TOKENS:
            tokens, shares = sample_tokens(tokens, shares, max(1, MOST_TOKENS // shots))
        foreground = shares[..., 1:]
        return [tokens, torch.stack([shares.sum(dim=2, keepdim=True) - foreground, foreground], dim=3)]

    def fit(self, method: Adaptable, observed: list[Tensor]) -> list[Tensor]:
        """→ each class's coefficients [B, classes, D] and intercept [B, classes, 1]."""
        examples = LabelledTokens.balanced(*(each.flatten(1, 2) for each in observed))
        return list(examples.classifier(self.descend(method.probe, examples)))

    def descend(self, probe: Probe, examples: LabelledTokens) -> Tensor:
        """The inner loop, which meta-training replaces with one that it can differentiate."""
        return probe.descend(examples)

    def odds(self, method: Adaptable, prepared: PreparedSupports, pyramid: Pyramid) -> Tensor:
        odds, taps = method.pair_odds(prepared, pyramid), probed_taps(pyramid)
        coefficients, intercept = prepared.adapted
        logits = intercept[..., None]
        for tap, part in zip(taps, coefficients.split([tap.shape[3] for tap in taps], dim=2), strict=True):
            scores = unit(tap.float()).flatten(1, 2) @ part.mT
            logits = logits + to_grid(scores.mT.unflatten(2, tap.shape[1:3]), odds.shape[2:])
        classes = (prepared.shares > 0).float().expand(len(odds), -1, -1)
        return odds + torch.einsum("ncp,nchw->nphw", classes, method.probe.calibrated(logits))


def sample_tokens(tokens: Tensor, shares: Tensor, count: int) -> tuple[Tensor, Tensor]:
    """Draw `count` of tokens [S, n, D], as many on each label. Their shares [S, n, L] grow to stand for the rest."""
    density = F.normalize(shares, p=1, dim=1).sum(dim=2)
    drawn = torch.arange(len(tokens), device=tokens.device)[:, None], draw_evenly(density, count)
    stands_for = density.sum(dim=1, keepdim=True) / (count * density[drawn]).clamp_min(1e-12)
    return tokens[drawn], shares[drawn] * stands_for[..., None]


def to_grid(maps: Tensor, grid: tuple[int, ...]) -> Tensor:
    return F.interpolate(maps, grid, mode="bilinear")
