"""Label-free steps that turn a rough score map into a clean one, using only the image that it belongs to."""

from collections.abc import Sequence
from typing import NamedTuple

import torch
from torch import Tensor
from torch.nn import functional as F

from hypercorr.blocks import slices
from hypercorr.products import linear

LOOK_TEMPERATURE = 0.17  # How unlike two tokens may look and still be averaged, as a share of the image's own spread.
SCORE_TEMPERATURE = 0.1  # The same for their scores, which keeps averaging from crossing an object's edge.
SMOOTHING = 0.85  # The average's weight beside a token's own score.
FLOOR_QUANTILE, FLOOR_WEIGHT = 0.05, 0.35
MIDDLE_LEVEL, LEVEL_SPREAD = 0.48, 0.08  # Where edges are expected, as shares of a map's height.
LEVELS_TRIED = 17  # Over three spreads to either side.
SLOPE_POWER = 16  # How strongly a steep contour outvotes that expectation.
SHORT_CONTOUR = 16  # In tokens' sides. Added to each length, it keeps the contour round one stray token from winning.
PEAK_LOGIT = 4.0  # At a map's highest score: a chance of 98%.
CLASSES_AT_ONCE = 16  # For steps that hold many numbers for each token of each class.


def resize(maps: Tensor, size: Sequence[int], mode: str = "bilinear") -> Tensor:
    """maps [C, h, w] → [C, *size]."""
    return F.interpolate(maps[None], tuple(size), mode=mode)[0]


def smooth_over_tokens(scores: Tensor, tokens: Tensor) -> Tensor:
    """Average scores [C, h, w] among tokens [h, w, D] that both look and score alike → [C, h, w]."""
    flat, tokens = scores.flatten(1).T, tokens.flatten(0, 1)
    likeness = linear(tokens, tokens).float()
    # Both distances are relative to the image's own spread: an X-ray's tokens are far more alike than a photograph's.
    likeness /= LOOK_TEMPERATURE * (1 - likeness.mean()).clamp_min(0.01)
    span = (flat.amax(0) - flat.amin(0)).amax().clamp_min(1e-6)
    scaled = (flat - flat.mean(0)) / (span * SCORE_TEMPERATURE**0.5)
    # −|a − b|², less the term that is constant in a row.
    likeness.addmm_(scaled, scaled.T, alpha=2).sub_(scaled.square().sum(1))
    return scores.lerp((likeness.softmax(1) @ flat).T.view_as(scores), SMOOTHING)


def blur(scores: Tensor, widths: Tensor) -> Tensor:
    """scores [C, h, w], each through a Gaussian of its own width [C] → [C, h, w]."""
    spread = 2 * widths.clamp_min(0.05).square()[:, None, None]
    positions = (torch.arange(side, device=scores.device) for side in scores.shape[1:])
    down, across = ((-(each[:, None] - each).square() / spread).softmax(2) for each in positions)
    return down @ scores @ across.mT


class Cut(NamedTuple):
    """Where each class's scores part it from the background."""

    level: Tensor  # [C]
    peak: Tensor  # [C], the highest score

    def logits(self, scores: Tensor) -> Tensor:
        """scores [C, h, w] → logits against the background."""
        level, height = self.level[:, None, None], (self.peak - self.level).abs().clamp_min(1e-3)[:, None, None]
        # Heights are made equal, so the raw scores must settle which of two classes a patch is.
        return PEAK_LOGIT * ((scores - level) / height - (scores.amax(0) - scores))


def find_cut(maps: Sequence[Tensor], adapt_level: bool) -> Cut:
    """One cut for all these score maps [C, h, w]."""
    peak = torch.stack([scores.amax((1, 2)) for scores in maps]).amax(0)
    if not adapt_level:
        return Cut(torch.full_like(peak, 0.5), peak)
    blocks = slices(len(peak), CLASSES_AT_ONCE)
    return Cut(torch.cat([steepest_level([scores[block] for scores in maps]) for block in blocks]), peak)


def steepest_level(maps: Sequence[Tensor]) -> Tensor:
    """maps [C, h, w] → [C]: a level near half of the scores' height whose contour runs where they are steepest.

    Scores shrink by an unknown amount on an image unlike the supports, but still fall fastest at the object's edge.
    """
    flat = torch.cat([scores.flatten(1) for scores in maps], 1)
    # The lowest scores are the background's only if the image has one, so they move the floor part of the way from 0.
    floor = FLOOR_WEIGHT * flat.quantile(FLOOR_QUANTILE, dim=1, keepdim=True)
    offsets = torch.linspace(-3, 3, LEVELS_TRIED, device=flat.device)
    levels = floor + (MIDDLE_LEVEL + LEVEL_SPREAD * offsets) * (flat.amax(1, keepdim=True) - floor)
    here = torch.cat([part.flatten(1) for scores in maps for part in (scores[:, 1:], scores[:, :, 1:])], 1)[:, None]
    there = torch.cat([part.flatten(1) for scores in maps for part in (scores[:, :-1], scores[:, :, :-1])], 1)[:, None]
    crossed = (here > levels[..., None]) != (there > levels[..., None])
    slope = (crossed * (here - there).abs()).sum(2) / (crossed.sum(2) + SHORT_CONTOUR)
    votes = SLOPE_POWER * slope.clamp_min(1e-9).log() - offsets.square() / 2
    return (votes.softmax(1) * levels).sum(1)
