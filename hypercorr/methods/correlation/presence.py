"""Whether a query shows a class at all. The head cannot tell, since every query that it was trained on did.

A ridge regression from the supports' features to their labels scores each position of a query. The class is present
if the best score comes near the best score that each support gets from a regression on the other supports.
"""

import torch
import torch.nn.functional as F
from torch import Tensor

from hypercorr.adaptation.probe import probed_taps
from hypercorr.adaptation.support import sample_tokens, to_grid
from hypercorr.features import Pyramid, unit
from hypercorr.labels import label_shares
from hypercorr.products import linear

PENALTY = 4.0  # For tokens of length 1. Anything from 1 to 16 does about as well.
MOST_TOKENS = 2560  # Those of ten supports at size 256. The fit's time grows with the cube of this.
# The share of the held-out supports' peak that a query must reach. It misses one affected image in ten.
NEEDED_SHARE = 0.65
# A lone support can only be scored by the regression that was fitted to it, which flatters it.
NEEDED_SHARE_OF_LONE = 0.25
ABSENT_ODDS = -2.0  # The highest log-odds left to an absent class.
TINY = 1e-6


def observe_supports(pyramid: Pyramid, labels: Tensor, classes: int, shots: int) -> list[Tensor]:
    """Taps [S, h, w, D] and labels [S, H, W] → tokens [S, n, D], and each label's share of them [S, n, 1 + classes]."""
    tokens = join_levels(pyramid)
    shares = label_shares(labels, classes, pyramid[1][0].shape[1:3]).flatten(2).mT
    if shots * tokens.shape[1] > MOST_TOKENS:
        tokens, shares = sample_tokens(tokens, shares, MOST_TOKENS // shots)
    return [tokens, shares]


def fit_presence(tokens: Tensor, shares: Tensor) -> list[Tensor]:
    """What was observed of B episodes, [B, K, ...] → what `find_absent` needs, [B, ...]."""
    return [torch.stack(parts) for parts in zip(*map(_fit_episode, tokens, shares), strict=True)]


def find_absent(fitted: list[Tensor], pyramid: Pyramid) -> Tensor:
    """Queries' taps [N, h, w, D] → [N, classes] bool."""
    centre, coefficients, needed = fitted
    return (unit(join_levels(pyramid) - centre) @ coefficients).amax(dim=1) < needed


def suppress_absent(logits: Tensor, absent: Tensor) -> Tensor:
    """Logits [N, 1 + classes, H, W], whose background is 0, are changed in place."""
    highest = torch.where(F.pad(absent, (1, 0)), ABSENT_ODDS, torch.inf)
    return logits.clamp_(max=highest[..., None, None])


def join_levels(pyramid: Pyramid) -> Tensor:
    """→ tokens [N, n, D] on the middle level's grid."""
    grid = pyramid[1][0].shape[1:3]
    maps = [to_grid(unit(tap.float()).movedim(3, 1), grid) for tap in probed_taps(pyramid)]
    return torch.cat(maps, dim=1).flatten(2).mT


def _fit_episode(tokens: Tensor, shares: Tensor) -> tuple[Tensor, Tensor, Tensor]:
    """tokens [K, n, D], shares [K, n, 1 + C] → the centre [1, D], coefficients [D, C] and the score needed [C]."""
    shots, count = tokens.shape[:2]
    labelled = shares.sum(dim=2, keepdim=True)
    targets = shares[..., 1:] / labelled.clamp_min(TINY)
    shown = targets.amax(dim=1) > 0
    targets = targets / targets.amax(dim=1, keepdim=True).clamp_min(TINY)  # Or small objects would hardly count.
    weights = labelled.sqrt()

    centre = tokens.flatten(0, 1).mean(dim=0, keepdim=True)
    rows, constant = (weights * unit(tokens - centre)).flatten(0, 1), weights.flatten(0, 1)
    gram = linear(rows, rows) + constant * constant.T + PENALTY * torch.eye(len(rows), device=rows.device)
    inverse = torch.cholesky_inverse(torch.linalg.cholesky_ex(gram).L)
    duals = inverse @ (weights * targets).flatten(0, 1)

    def peaks(residuals: Tensor) -> Tensor:
        """→ the mean of the best scores [C] of the supports that show each class."""
        scores = (weights * targets - residuals) / weights.clamp_min(TINY)
        return (scores.masked_fill(weights == 0, 0).amax(dim=1) * shown).sum(dim=0) / shown.sum(dim=0).clamp_min(1)

    # A support's residuals in a fit without it follow from its own block of the inverse.
    blocks = inverse.view(shots, count, shots, count).diagonal(dim1=0, dim2=2).movedim(2, 0)
    own_duals = duals.view(shots, count, -1)
    held_out = peaks(torch.cholesky_solve(own_duals, torch.linalg.cholesky_ex(blocks).L))
    fitted = peaks(PENALTY * own_duals)
    needed = torch.where(shown.sum(dim=0) > 1, NEEDED_SHARE * held_out, NEEDED_SHARE_OF_LONE * fitted)
    return centre, rows.T @ duals, needed - (constant * duals).sum(dim=0)
