"""Label-free steps that turn a rough score map into a clean one, using only the image that it belongs to."""

from collections.abc import Sequence

import torch
from torch import Tensor
from torch.nn import functional as F

LOOK_TEMPERATURE = 0.17
SCORE_TEMPERATURE = 0.1
SMOOTHING = 0.85
LEVEL_SPREAD = 0.08
SLOPE_POWER = 16
SHORT_CONTOUR = 16
EDGE_DISTANCES = (1, 3)
EDGE_TEMPERATURE = 0.3
EDGE_ROUNDS = 6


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


def steepest_level(scores: Tensor) -> Tensor:
    """scores [C, h, w] → [C]: a level near half of each map's height whose contour runs where the map is steepest.

    Scores shrink by an unknown amount on an image unlike the supports, but still fall fastest at the object's edge.
    """
    flat = scores.flatten(1)
    # The lowest scores are the background's only if the image has one, so they move the floor part of the way from 0.
    floor = 0.35 * flat.quantile(0.05, dim=1, keepdim=True)
    offsets = torch.linspace(-3, 3, 17, device=scores.device)
    levels = floor + (0.48 + LEVEL_SPREAD * offsets) * (flat.amax(1, keepdim=True) - floor)
    here = torch.cat([scores[:, 1:].flatten(1), scores[:, :, 1:].flatten(1)], 1)[:, None]
    there = torch.cat([scores[:, :-1].flatten(1), scores[:, :, :-1].flatten(1)], 1)[:, None]
    crossed = (here > levels[..., None]) != (there > levels[..., None])
    # The added length keeps the contour round one stray token from winning.
    slope = (crossed * (here - there).abs()).sum(2) / (crossed.sum(2) + SHORT_CONTOUR)
    votes = SLOPE_POWER * slope.clamp_min(1e-9).log() - offsets.square() / 2
    return (votes.softmax(1) * levels).sum(1)


def snap_to_edges(scores: Tensor, image: Tensor) -> Tensor:
    """Average scores [C, H, W] among nearby pixels of like colour in image [3, H, W], from 0 to 1 → [C, H, W]."""
    distances = torch.stack([(neighbour - image).abs().sum(0) for neighbour in _neighbours(image)])
    weights = (distances / -(EDGE_TEMPERATURE * distances.mean(0) + 1e-3)).softmax(0)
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
