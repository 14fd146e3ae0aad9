"""The supports' tokens that the regression learns from: a weighted sample of bounded size, rich in what is rare."""

from collections.abc import Sequence
from typing import NamedTuple

import torch
from torch import Tensor
from torch.nn import functional as F

from hypercorr.labels import label_shares
from hypercorr.products import linear

NEAR = 2  # In tokens. Scores spill this far beyond an object.
MOST_LIKE = 3  # In standard deviations. A background token that is more like a class than this is no more telling.
RESCALING_ROUNDS = 4  # Chances that pass 1 are cut, and the rest scaled up. This many rounds nearly fill the budget.


class Sample(NamedTuple):
    tokens: Tensor  # [N, D]
    shares: Tensor  # [N, 1 + C]: how much of each token the background and the classes cover
    near: Tensor  # [N, C]: whether it lies on or beside each class
    counts: Tensor  # [N]: how many tokens it stands for
    supports: Tensor  # [N]: the number of its support

    @classmethod
    def of_view(cls, tokens: Tensor, labels: Tensor, classes: int, support: int) -> "Sample":
        """All the tokens [h, w, D] of a view with labels [H, W]."""
        shares = label_shares(labels[None], classes, tokens.shape[:2])[0].to(tokens.device)
        near = F.max_pool2d(shares[1:], 2 * NEAR + 1, stride=1, padding=NEAR).flatten(1).T > 0
        ones = torch.ones(len(near), device=tokens.device)
        return cls(tokens.flatten(0, 1), shares.flatten(1).T, near, ones, support * ones.long())

    @classmethod
    def join(cls, samples: Sequence["Sample"]) -> "Sample":
        return cls(*(torch.cat(parts) for parts in zip(*samples, strict=True)))

    def select(self, chosen: Tensor) -> "Sample":
        return Sample(*(part[chosen] for part in self))

    def thin_out(self, budget: int) -> "Sample":
        """About `budget` of the labelled tokens, and at least one of each label.

        A third show a class, a third are background that looks like one, and a third are any background.
        """
        sample = self.select(self.shares.sum(1) > 0)
        if len(sample.tokens) <= budget:
            return sample
        classes = F.normalize(sample.shares[:, 1:].sqrt(), p=1, dim=0).sum(1)
        background = sample.shares[:, 0]
        # Many classes need more than a third between them.
        classes_weight = (sample.shares[:, 1:].sum(0) > 0).sum().sqrt()
        parts = F.normalize(torch.stack([classes, background, background * sample._likeness().square()]), p=1)
        chances = classes_weight * parts[0] + parts[1] + parts[2]
        for _ in range(RESCALING_ROUNDS):
            chances = (chances * budget / chances.sum()).clamp_max(1)
        best = sample.shares.max(0)
        chances[best.indices[best.values > 0]] = 1
        # Systematic sampling: a token is taken when the running total of the chances passes a whole number.
        passed = (chances.double().cumsum(0) + 0.5).floor()
        taken = passed.diff(prepend=passed.new_zeros(1)) > 0
        return sample._replace(counts=sample.counts / chances).select(taken)

    def _likeness(self) -> Tensor:
        """→ [N]: how much more each token looks like some class than the average token does."""
        prototypes = self.shares[:, 1:].T.to(self.tokens.dtype) @ self.tokens
        cosines = linear(self.tokens, F.normalize(prototypes)).float()
        return ((cosines - cosines.mean(0)) / (cosines.std(0) + 1e-6)).amax(1).clamp(0, MOST_LIKE)
