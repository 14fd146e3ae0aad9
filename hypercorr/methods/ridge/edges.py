"""Moving a rough outline onto the image's own edges, by colour."""

import torch
from torch import Tensor
from torch.nn import functional as F

from hypercorr.methods.ridge.score_maps import blur, resize

EDGE_DISTANCES = (1, 3)  # In pixels of the halved image. With the rounds, scores travel about two tokens.
EDGE_ROUNDS = 6
EDGE_TEMPERATURE = 0.3  # The difference of colour that parts two pixels, as a share of the mean one round them.
COLOUR_CELL = 7  # In pixels of the halved image: about a token. Colours are averaged over such cells,
COLOUR_REACH = 2.0  # then over this many cells round them,
WHOLE_VIEW_WEIGHT = 0.02  # with a little of the whole view, for places that have no object near them.
COLOUR_NOISE = 2e-4  # A variance that every channel is taken to have: that of four grey levels.
MOST_EVIDENCE = 6  # As a logit. Real colours have heavier tails than a Gaussian.


def colour_evidence(image: Tensor, halved: Tensor, logits: Tensor) -> Tensor:
    """→ [C, H, W]: how much more each pixel's colour is like the nearby inside of a rough mask than its outside.

    This is a linear discriminant at each place, for image [3, H, W], and its copy and logits [C, H/2, W/2].
    """

    def average(maps: Tensor) -> Tensor:
        """[..., H/2, W/2] → [h, w, ...]"""
        cells = F.avg_pool2d(maps.flatten(0, -3), COLOUR_CELL, ceil_mode=True)
        nearby = blur(cells, cells.new_tensor([COLOUR_REACH])).lerp(cells.mean((1, 2), keepdim=True), WHOLE_VIEW_WEIGHT)
        return nearby.movedim(0, -1).unflatten(-1, maps.shape[:-2])

    inside = (2 * logits).sigmoid()[:, None]
    share = average(inside).clamp(1e-4, 1 - 1e-4)  # [h, w, C, 1]
    mean, squares = average(halved[None]), average((halved[:, None] * halved)[None])
    within = average(inside * halved) / share  # [h, w, C, 3]
    without = (mean - share * within) / (1 - share)
    gap = within - without
    scatter = squares - _outer(mean) - (share * (1 - share))[..., None] * _outer(gap)
    scatter.diagonal(dim1=-2, dim2=-1).add_(COLOUR_NOISE)
    weights = torch.linalg.solve_ex(scatter, gap).result.nan_to_num(0, 0, 0)
    offset = -(weights * (within + without) / 2).sum(-1)
    evidence = resize(offset.movedim(-1, 0), image.shape[1:])
    for channel, colour in enumerate(image):
        evidence.addcmul_(resize(weights[..., channel].movedim(-1, 0), image.shape[1:]), colour)
    return evidence.clamp_(-MOST_EVIDENCE, MOST_EVIDENCE)


def _outer(vectors: Tensor) -> Tensor:
    return vectors[..., None] * vectors[..., None, :]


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
