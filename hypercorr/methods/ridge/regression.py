"""The ridge regression from tokens to labels. It reads the supports a group at a time, and keeps only sums."""

from collections.abc import Iterable
from typing import NamedTuple

import torch
from torch import Tensor

PENALTY = 2.5e-3  # For one support, as a share of its tokens' variance.
BALANCE = 0.25  # 0 weighs all pixels alike, 1 all classes.
WIDE = 512  # From this width on, bfloat16's rounding spreads over a Gram matrix so thinly that the penalty dwarfs it.
ROWS_AT_ONCE = 1024  # Products are rounded to their type, so long sums are finished in float32.


class Regression(NamedTuple):
    """A linear estimate of the share of a patch that each class covers."""

    coefficients: Tensor  # [D, C]
    intercept: Tensor  # [C]
    prior: Tensor  # [1 + C], the mean target, background first; 0 for a label that no support shows

    def scores(self, tokens: Tensor) -> Tensor:
        """tokens [..., h, w, D] → [..., C, h, w]."""
        return (tokens @ self.coefficients + self.intercept).movedim(-1, -3)


def regress(
    groups: Iterable[tuple[Tensor, Tensor]], coverage: Tensor, count: int, shots: int, dtype: torch.dtype
) -> Regression:
    """Fit to all the groups together.

    Args:
        groups: tokens [n, D], and the shares [n, 1 + C] of each that the background and the classes cover.
        coverage: [1 + C], the sum of those shares over all groups.
        count: the tokens of all groups.
        dtype: that of the largest product.
    """
    balance = (coverage / count).clamp_min(1e-9) ** -BALANCE
    balance = balance / (balance * coverage).sum().clamp_min(1e-9)
    prior = balance * coverage
    origin = torch.empty(0)
    sums: list[Tensor] = []
    for tokens, shares in groups:
        shares = shares * balance
        weights = shares.sum(1, keepdim=True)
        # Sums are taken about the first group's mean, which is near enough to the mean of all to lose no digits.
        if not sums:
            origin = weights[:, 0] @ tokens / weights.sum().clamp_min(1e-9)
        root = weights.sqrt()
        inputs = (tokens - origin).mul_(root)
        targets = (shares - weights * prior)[:, 1:] / root.clamp_min(1e-12)
        if len(tokens) == count < tokens.shape[1]:  # The dual form gives the same answer from a smaller system.
            coefficients = inputs.T @ _solve(_gram(inputs.T, dtype), targets, shots)
            return Regression(coefficients, prior[1:] - origin @ coefficients, prior)
        terms = [root[:, 0] @ inputs, _gram(inputs, dtype), inputs.T @ targets]
        sums = [total.add_(term) for total, term in zip(sums, terms, strict=True)] if sums else terms
    offset, gram, products = sums
    coefficients = _solve(gram.addr_(offset, offset, alpha=-1), products, shots)
    return Regression(coefficients, prior[1:] - (origin + offset) @ coefficients, prior)


def _solve(gram: Tensor, targets: Tensor, shots: int) -> Tensor:
    """Add the penalty to gram [n, n] in place, and solve for targets [n, C]."""
    gram.diagonal().add_(PENALTY / shots * gram.trace() + 1e-8)
    return torch.cholesky_solve(targets, torch.linalg.cholesky_ex(gram).L)


def _gram(rows: Tensor, dtype: torch.dtype) -> Tensor:
    """rows [N, D] → float32 [D, D]."""
    first, *others = rows.to(dtype if rows.shape[1] >= WIDE else torch.float32).split(ROWS_AT_ONCE)
    gram = (first.T @ first).float()
    for part in others:
        gram += part.T @ part
    return gram
