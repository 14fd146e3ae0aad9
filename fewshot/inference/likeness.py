"""How much the undrawn parts of the supports look like what is drawn, judged on one pass over each."""

from collections.abc import Iterable
from typing import NamedTuple

import torch
from torch import Tensor
from torch.nn import functional as F

from hypercorr.labels import label_shares
from hypercorr.methods import Method
from hypercorr.methods.ridge import Ridge
from hypercorr.methods.ridge.tokens import extract_tokens
from hypercorr.methods.ridge.views import View


class Seen(NamedTuple):
    tokens: Tensor
    """[h, w, D]"""
    shares: Tensor
    """[1 + C, h, w]: how much of each token is undrawn, and how much each class covers."""


def see(method: Method, image: Tensor, labels: Tensor, size: int, classes: int) -> Seen:
    """The backbone is shown the picture as the method shows it, so that kept features serve both."""
    view = View.overview(labels.shape, size)
    shown = view.of_image(image)[None]
    tokens = method.tokenizer(shown) if isinstance(method, Ridge) else extract_tokens(method.backbone, shown)
    return Seen(tokens[0].float().cpu(), label_shares(view.of_labels(labels)[None], classes, tokens.shape[1:3])[0])


class Likeness(NamedTuple):
    """A scale for each class, on which the mean undrawn token is at 0 and the mean drawn one at 1."""

    origin: Tensor
    """[D]"""
    directions: Tensor
    """[C, D]"""

    @classmethod
    def learn(cls, views: Iterable[Seen]) -> "Likeness":
        sums, areas = torch.zeros(()), torch.zeros(())
        for tokens, shares in views:
            sums = sums + shares.flatten(1) @ tokens.flatten(0, 1)
            areas = areas + shares.sum((1, 2))
        means = sums / areas.clamp_min(1e-9)[:, None]
        ways = (means[1:] - means[0]) * (areas[1:, None] > 0)
        return cls(means[0], ways / ways.square().sum(1, keepdim=True).clamp_min(1e-9))

    def of(self, tokens: Tensor) -> Tensor:
        """tokens [h, w, D] → [C, h, w]"""
        return F.linear(tokens - self.origin, self.directions).movedim(-1, 0)
