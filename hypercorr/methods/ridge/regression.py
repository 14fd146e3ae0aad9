"""A kernel ridge regression from a token to the share of its patch that each class covers."""

from typing import NamedTuple

import torch
from torch import Tensor

from hypercorr.methods.ridge.examples import Sample
from hypercorr.products import linear

PENALTY = 1.5e-3  # For one support, as a share of its tokens' variance under the kernel.
BALANCE = 0.25  # 0 weighs all pixels alike, 1 all classes.
EXEMPLAR_SHARE = 0.7  # A token is an exemplar of a class if it has this much of what the class's fullest token has.
LEAST_SPREAD = 1e-3  # Keeps a blank support's rounding errors from counting as differences.
FOLDS = 5  # Supports are held out in at most this many groups.


class Comparison(NamedTuple):
    """A view's tokens, set against the supports'."""

    scores: Tensor  # [C, h, w]
    likeness: Tensor  # [C, h, w]: the cosine to the nearest exemplar of each class


class Regression(NamedTuple):
    centre: Tensor  # [D], the mean token
    tokens: Tensor  # [N, D], less the centre, which keeps bfloat16's rounding small
    lengths: Tensor  # [N], their squared lengths
    spread: Tensor  # the mean of those, which is the kernel's width
    coefficients: Tensor  # [C, N]
    prior: Tensor  # [1 + C], the mean target, background first; 0 for a label that no support shows
    exemplars: Tensor  # [E], positions among the tokens
    exemplar_classes: Tensor  # [E], from 0

    def compare(self, tokens: Tensor) -> Comparison:
        """tokens [h, w, D]"""
        grid = tokens.shape[:2]
        centred = (tokens.flatten(0, 1) - self.centre).to(self.tokens.dtype)
        # For unit vectors, the cosine less one is −|a − b|² / 2.
        closeness = linear(self.tokens, centred).float()
        closeness.sub_(self.lengths[:, None] / 2).sub_(centred.float().square().sum(1) / 2)
        likeness = closeness.new_full((len(self.coefficients), len(centred)), -1)
        rows = self.exemplar_classes[:, None].expand(-1, len(centred))
        likeness.scatter_reduce_(0, rows, closeness[self.exemplars], "amax")
        scores = self.coefficients @ closeness.div_(self.spread).exp_() + self.prior[1:, None]
        return Comparison(scores.unflatten(1, grid), (1 + likeness).unflatten(1, grid))


class Recall(NamedTuple):
    """What the regression makes of its own sample."""

    seen: Tensor  # [N, C], the scores
    held_out: Tensor | None  # [N, C], the scores of a fit without the token's fold. One support has none.
    folds: Tensor  # [N], groups of supports


def regress(sample: Sample, shots: int) -> tuple[Regression, Recall]:
    """Fit to a sample that has at least one token."""
    coverage = sample.counts @ sample.shares
    balanced = sample.shares * coverage.clamp_min(1e-9) ** -BALANCE
    targets = balanced / balanced.sum(1, keepdim=True)
    weights = balanced.sum(1) * sample.counts
    weights /= weights.sum()
    prior = weights @ targets

    centre = weights @ sample.tokens.float()
    tokens = (sample.tokens - centre).to(sample.tokens.dtype)
    kernel = linear(tokens.float(), tokens.float())
    lengths = kernel.diagonal().clone()
    spread = (weights @ lengths).clamp_min(LEAST_SPREAD)
    kernel.sub_(lengths / 2).sub_(lengths[:, None] / 2).div_(spread).exp_()
    variance = (1 - weights @ kernel @ weights).clamp_min(0.1)
    # The small term covers float32's rounding where tokens repeat.
    penalties = PENALTY / shots * variance / weights + 1e-3
    kernel.diagonal().add_(penalties)
    factor = torch.linalg.cholesky_ex(kernel).L
    coefficients = torch.cholesky_solve((targets - prior)[:, 1:], factor)

    fullness, nearest_class = (targets[:, 1:] / targets[:, 1:].amax(0).clamp_min(1e-9)).max(1)
    exemplars = (fullness >= EXEMPLAR_SHARE).nonzero()[:, 0]
    regression = Regression(centre, tokens, lengths, spread, coefficients.T, prior, exemplars, nearest_class[exemplars])
    seen, folds = targets[:, 1:] - penalties[:, None] * coefficients, sample.supports % FOLDS
    return regression, Recall(seen, _hold_out(factor, coefficients, targets[:, 1:], folds), folds)


def _hold_out(factor: Tensor, coefficients: Tensor, targets: Tensor, folds: Tensor) -> Tensor | None:
    """A block of the system's inverse gives the errors that a fit without that block would make on it."""
    if len(folds.unique()) < 2:
        return None
    inverse, scores = torch.cholesky_inverse(factor), targets.clone()
    for fold in folds.unique():
        inside = folds == fold
        scores[inside] -= torch.linalg.solve(inverse[inside][:, inside], coefficients[inside])
    return scores
