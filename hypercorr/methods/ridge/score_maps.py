"""Label-free steps that turn a rough score map into a clean one, using only the image that it belongs to."""

from collections.abc import Sequence

import torch
from torch import Tensor
from torch.nn import functional as F

LOOK_TEMPERATURE = 0.17  # How unlike two tokens may look and still be averaged, as a share of the image's own spread.
SCORE_TEMPERATURE = 0.1  # The same for their scores, which keeps averaging from crossing an object's edge.
SMOOTHING = 0.85  # The average's weight beside a token's own score.
FLOOR_QUANTILE, FLOOR_WEIGHT = 0.05, 0.35
MIDDLE_LEVEL, LEVEL_SPREAD = 0.48, 0.08  # Where edges are expected, as shares of a map's height.
LEVELS_TRIED = 17  # Over three spreads to either side.
SLOPE_POWER = 16  # How strongly a steep contour outvotes that expectation.
SHORT_CONTOUR = 16  # In tokens' sides. Added to each length, it keeps the contour round one stray token from winning.
PEAK_LOGIT = 4.0  # At a map's highest score: a chance of 98%.
EDGE_DISTANCES = (1, 3)  # In pixels of the halved image. With the rounds, scores travel about two tokens.
EDGE_ROUNDS = 6
EDGE_TEMPERATURE = 0.3  # The difference of colour that parts two pixels, as a share of the mean one round them.
CLASSES_AT_ONCE = 16  # For steps that hold many numbers for each token of each class.


def resize(maps: Tensor, size: Sequence[int], mode: str = "bilinear") -> Tensor:
    """maps [C, h, w] → [C, *size]."""
    return F.interpolate(maps[None], tuple(size), mode=mode)[0]


def smooth_over_tokens(scores: Tensor, tokens: Tensor) -> Tensor:
    """Average scores [C, h, w] among tokens [h, w, D] that both look and score alike → [C, h, w]."""
    flat, tokens = scores.flatten(1).T, tokens.flatten(0, 1)
    likeness = (tokens @ tokens.T).float()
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


def cut(scores: Tensor, best: Tensor, adapt_level: bool) -> Tensor:
    """scores [C, h, w], and the best of any class at each token [C or 1, h, w] → logits against the background."""
    level: Tensor | float = 0.5
    if adapt_level:
        level = torch.cat([steepest_level(block) for block in scores.split(CLASSES_AT_ONCE)])[:, None, None]
    height = (scores.amax((1, 2), keepdim=True) - level).abs().clamp_min(1e-3)
    # Heights are made equal, so the raw scores must settle which of two classes a patch is.
    return PEAK_LOGIT * ((scores - level) / height - (best - scores))


def steepest_level(scores: Tensor) -> Tensor:
    """scores [C, h, w] → [C]: a level near half of each map's height whose contour runs where the map is steepest.

    Scores shrink by an unknown amount on an image unlike the supports, but still fall fastest at the object's edge.
    """
    flat = scores.flatten(1)
    # The lowest scores are the background's only if the image has one, so they move the floor part of the way from 0.
    floor = FLOOR_WEIGHT * flat.quantile(FLOOR_QUANTILE, dim=1, keepdim=True)
    offsets = torch.linspace(-3, 3, LEVELS_TRIED, device=scores.device)
    levels = floor + (MIDDLE_LEVEL + LEVEL_SPREAD * offsets) * (flat.amax(1, keepdim=True) - floor)
    here = torch.cat([scores[:, 1:].flatten(1), scores[:, :, 1:].flatten(1)], 1)[:, None]
    there = torch.cat([scores[:, :-1].flatten(1), scores[:, :, :-1].flatten(1)], 1)[:, None]
    crossed = (here > levels[..., None]) != (there > levels[..., None])
    slope = (crossed * (here - there).abs()).sum(2) / (crossed.sum(2) + SHORT_CONTOUR)
    votes = SLOPE_POWER * slope.clamp_min(1e-9).log() - offsets.square() / 2
    return (votes.softmax(1) * levels).sum(1)


def edge_weights(image: Tensor) -> Tensor:
    """image [3, H, W], from 0 to 1 → [neighbours, H, W]: high for the nearby pixels that are like each in colour."""
    distances = torch.stack([(neighbour - image).abs().sum(0) for neighbour in _neighbours(image)])
    return (distances / -(EDGE_TEMPERATURE * distances.mean(0) + 1e-3)).softmax(0)


def snap_to_edges(scores: Tensor, weights: Tensor) -> Tensor:
    """Average scores [C, H, W] among nearby pixels, by an image's `edge_weights` → [C, H, W]."""
    for _ in range(EDGE_ROUNDS):
        neighbours, scores = _neighbours(scores), torch.zeros_like(scores)
        for weight, neighbour in zip(weights, neighbours, strict=True):
            scores.addcmul_(weight, neighbour)
    return scores


def _neighbours(maps: Tensor) -> list[Tensor]:
    """maps [C, H, W] → views [C, H, W], shifted in 8 directions by each of the edge distances."""
    reach, (height, width) = max(EDGE_DISTANCES), maps.shape[1:]
    padded = F.pad(maps, [reach] * 4, mode="replicate")
    shifts = [(y, x) for step in EDGE_DISTANCES for y in (-step, 0, step) for x in (-step, 0, step) if y or x]
    return [padded.narrow(1, reach + y, height).narrow(2, reach + x, width) for y, x in shifts]
