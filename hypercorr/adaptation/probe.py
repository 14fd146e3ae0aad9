"""A logistic regression from frozen features to the supports' labels, trained by a few steps of gradient descent."""

from dataclasses import dataclass
from typing import TypeVar

import torch
import torch.nn.functional as F
from torch import Tensor, nn

Tap = TypeVar("Tap")

STEPS = 20
# Descent is stable while their product is under 8. The rate is kept small, so that Adam's steps can move it.
RATE, LOSS_SCALE = 0.1, 40.0
BIAS_INPUT = 0.7  # The constant beside tokens of spread 1, so that the intercept learns about as fast as they do.
POWER_ITERATIONS = 4  # The widest spread only scales the rate, so a rough one will do.
LEAST_SPREAD = 0.03  # Keeps a blank support's noise from being magnified.


def probed_taps(pyramid: list[list[Tap]]) -> list[Tap]:
    return [taps[0] for taps in pyramid]


@dataclass(frozen=True)
class LabelledTokens:
    """B episodes' support tokens, as C problems of one class against the rest in which both sides weigh the same.

    Weights [B, C, D + 1] act on tokens that are centred, divided by their widest spread and given a constant. So one
    rate suits every backbone and domain.
    """

    tokens: Tensor  # [B, n, D]
    mass: Tensor  # [B, C, n], each token's weight in the loss
    foreground: Tensor  # [B, C, n], the part of that weight that is on the class
    centre: Tensor  # [B, C, D]
    spread: Tensor  # [B, C, 1]

    @classmethod
    def balanced(cls, tokens: Tensor, shares: Tensor) -> "LabelledTokens":
        """tokens [B, n, D], and the share [B, n, C, 2] of each that background and class cover."""
        background, foreground = (F.normalize(shares, p=1, dim=1) / 2).permute(3, 0, 2, 1)
        mass = background + foreground
        centre = F.normalize(mass, p=1, dim=2) @ tokens
        widest = torch.linspace(-1, 1, mass.shape[2], device=mass.device) * mass + foreground - background
        for _ in range(POWER_ITERATIONS):
            direction = F.normalize(widest @ tokens - widest.sum(dim=2, keepdim=True) * centre, dim=2)
            along = direction @ tokens.mT - (direction * centre).sum(dim=2, keepdim=True)
            widest = mass * along
        spread = (widest * along).sum(dim=2, keepdim=True).sqrt().clamp(min=LEAST_SPREAD)
        return cls(tokens, mass, foreground, centre, spread)

    def __getitem__(self, episodes: slice) -> "LabelledTokens":
        return LabelledTokens(*(each[episodes] for each in vars(self).values()))

    def classifier(self, weights: Tensor) -> tuple[Tensor, Tensor]:
        """weights [B, C, D + 1] → coefficients [B, C, D] and intercept [B, C, 1] for plain tokens."""
        coefficients = weights[..., :-1] / self.spread
        return coefficients, BIAS_INPUT * weights[..., -1:] - (coefficients * self.centre).sum(dim=2, keepdim=True)

    def logits(self, weights: Tensor) -> Tensor:
        coefficients, intercept = self.classifier(weights)
        return coefficients @ self.tokens.mT + intercept

    def loss(self, weights: Tensor) -> Tensor:
        """Cross-entropy, summed over the problems."""
        logits = self.logits(weights)
        return LOSS_SCALE * (self.mass * F.softplus(logits) - self.foreground * logits).sum()

    def gradient(self, weights: Tensor) -> Tensor:
        """That of `loss`, without autograd, which a caller may have turned off."""
        errors = LOSS_SCALE * (self.mass * self.logits(weights).sigmoid() - self.foreground)
        total = errors.sum(dim=2, keepdim=True)
        return torch.cat([(errors @ self.tokens - total * self.centre) / self.spread, BIAS_INPUT * total], dim=2)


class Probe(nn.Module):
    """Where the descent starts, its rates, and how its result is read. Unless `learned`, they are constants."""

    start: Tensor
    rates: Tensor
    gain: Tensor
    centring: Tensor

    def __init__(self, width: int, learned: bool) -> None:
        super().__init__()
        vector = torch.ones(width + 1)
        values = {"start": 0 * vector, "rates": RATE * vector, "gain": torch.tensor(1.0), "centring": torch.tensor(0.5)}
        for name, value in values.items():
            if learned:
                self.register_parameter(name, nn.Parameter(value))
            else:
                self.register_buffer(name, value, persistent=False)

    def descend(self, examples: LabelledTokens) -> Tensor:
        """→ weights [B, C, D + 1]"""
        weights = self.start
        for _ in range(STEPS):
            weights = weights - self.rates * examples.gradient(weights)
        return weights

    def calibrated(self, logits: Tensor) -> Tensor:
        """A query's logits [N, C, h, w] sink as it differs from the supports, so each map is partly centred again."""
        middle = (logits.amax(dim=(2, 3), keepdim=True) + logits.amin(dim=(2, 3), keepdim=True)) / 2
        return self.gain * (logits - self.centring * middle)
