"""PATNet's TFI: tune the fine level's anchors until the predicted foreground looks like the supports' foreground.

Those anchors act only through the angle between them, so the loss is a curve over one number. A point of the curve
costs one forward pass through the fine level and the decoder, and a few points stand in for every backward pass.
"""

import math
from abc import ABC, abstractmethod
from collections.abc import Callable
from typing import cast

import torch
import torch.nn.functional as F
from torch import Tensor

from hypercorr.adaptation.base import Adaptable, Adaptation, Anchored, PreparedSupports
from hypercorr.blocks import maps_at_once
from hypercorr.features import Pyramid, anchor_cosine, prototypes, resize
from hypercorr.labels import class_sides

Curve = Callable[[float], float]

PAPER_STEPS, PAPER_RATE = 50, 1e-3
KNOT_SPACING = math.pi / 12  # The loss is smooth enough for a spline through points this far apart.
FIRST_GUESSES, REFINEMENTS = 5, 4  # Each costs a pass through the fine level.
CLOSE_ENOUGH = 0.005  # Angles nearer than this give the same mask.


class AnchorTuning(Adaptation, ABC):
    """For methods that are `Anchored`."""

    tunes = "PATNet's anchors"

    @abstractmethod
    def choose(self, loss: Curve, anchors: Tensor) -> float:
        """The angle, from 0 to π, at which to predict. `anchors` [2, D] are the trained ones."""

    def observe(self, pyramid: Pyramid, labels: Tensor, classes: int, shots: int) -> list[Tensor]:
        """→ whether each class is shown [S, classes, 1], then for each fine tap its foreground [S, classes, D]."""
        blocks = torch.arange(1, 1 + classes, device=labels.device).split(maps_at_once(labels))
        grid = pyramid[0][0].shape[1:3]
        masks = torch.cat([resize(class_sides(labels, block)[:, :, 1], grid) for block in blocks], dim=1).flatten(2)
        shown = (masks.sum(dim=2, keepdim=True) > 0).double()
        return [shown, *(prototypes(tap.flatten(1, 2).float(), masks).double().softmax(dim=2) for tap in pyramid[0])]

    def fit(self, method: Adaptable, observed: list[Tensor]) -> list[Tensor]:
        """The divergence from the shots' mean differs from their mean divergence only by a constant."""
        shown, *foregrounds = observed
        return [(F.normalize(shown, p=1, dim=1) * each).sum(dim=1) for each in foregrounds]

    @torch.no_grad()
    def odds(self, method: Adaptable, prepared: PreparedSupports, pyramid: Pyramid) -> Tensor:
        anchored, odds = cast(Anchored, method), []
        for query in range(len(pyramid[0][0])):
            own_taps = [[tap[query, None] for tap in taps] for taps in pyramid]
            curve = LossCurve(anchored, prepared[query : query + 1], own_taps)
            odds.append(curve.odds(self.choose(curve, anchored.anchors[0])))
        return torch.cat(odds)


class LossCurve:
    """One query's loss at any angle."""

    def __init__(self, method: Anchored, prepared: PreparedSupports, pyramid: Pyramid) -> None:
        self.prepared, self.compute_odds = prepared, method.odds_by_angle(prepared, pyramid)
        self.grid = pyramid[0][0].shape[1:3]
        self.untransformed = [tap.flatten(1, 2).float() for tap in pyramid[0]]
        self.lowest_loss = math.inf
        self.best_odds: dict[float, Tensor] = {}
        """Those at the angle of the lowest loss so far, which a search will ask for again."""

    def odds(self, angle: float) -> Tensor:
        """→ [1, P, h, w]"""
        return self.best_odds[angle] if angle in self.best_odds else self.compute_odds(angle)

    @torch.no_grad()
    def __call__(self, angle: float) -> float:
        odds = self.odds(angle)
        chance = resize(self.prepared.mean(odds), self.grid).sigmoid().flatten(2)
        loss = sum(
            F.kl_div(prototypes(tap, chance).double().log_softmax(dim=2), target, reduction="sum").item()
            for tap, target in zip(self.untransformed, self.prepared.adapted, strict=True)
        )
        if loss < self.lowest_loss:
            self.lowest_loss, self.best_odds = loss, {angle: odds}
        return loss


class PaperSchedule(AnchorTuning):
    """Fifty steps of Adam on the anchors. The chain rule needs only the curve's slope, which a spline gives."""

    def __init__(self, rate: float = PAPER_RATE) -> None:
        self.rate = rate

    def choose(self, loss: Curve, anchors: Tensor) -> float:
        slope = spline_slope(loss)
        with torch.inference_mode(False), torch.enable_grad():
            tuned = anchors.detach().to("cpu", torch.float64, copy=True).requires_grad_()
            optimizer = torch.optim.Adam([tuned], self.rate)
            for _ in range(PAPER_STEPS):
                optimizer.zero_grad()
                angle = anchor_cosine(tuned).acos()
                (slope(angle.item()) * angle).backward()
                optimizer.step()
            return anchor_cosine(tuned).acos().item()


def spline_slope(curve: Curve) -> Curve:
    """The slope of the Catmull-Rom spline through evenly spaced points, each measured when it is first needed."""
    known: dict[int, float] = {}
    last = round(math.pi / KNOT_SPACING)

    def at(knot: int) -> float:
        knot = last - abs(last - abs(knot))  # The curve is its own mirror image about 0 and π.
        if knot not in known:
            known[knot] = curve(knot * KNOT_SPACING)
        return known[knot]

    def slope(angle: float) -> float:
        knot, t = divmod(angle / KNOT_SPACING, 1)
        a, b, c, d = (at(int(knot) + offset) for offset in (-1, 0, 1, 2))
        return (c - a + 2 * t * (2 * a - 5 * b + 4 * c - d) + 3 * t**2 * (3 * (b - c) + d - a)) / (2 * KNOT_SPACING)

    return slope


class Search(AnchorTuning):
    """The lowest of a few angles over the whole range, refined by parabolas. It has no rate."""

    def choose(self, loss: Curve, anchors: Tensor) -> float:
        step = math.pi / (FIRST_GUESSES - 1)
        losses = {guess * step: loss(guess * step) for guess in range(FIRST_GUESSES)}
        if max(losses.values()) == min(losses.values()):  # as when nothing is predicted, or no support shows a class
            return anchor_cosine(anchors.double()).acos().item()
        for _ in range(REFINEMENTS):
            angle = next_guess(losses)
            if min(abs(angle - known) for known in losses) < CLOSE_ENOUGH:
                break
            losses[angle] = loss(angle)
        return min(losses, key=losses.__getitem__)


def next_guess(losses: dict[float, float]) -> float:
    """The vertex of the parabola through the lowest point and its neighbours."""
    angles = sorted(losses)
    best = min(range(len(angles)), key=lambda index: losses[angles[index]])
    if best in (0, len(angles) - 1):
        # The curve is flat at its ends, so there is no use in looking closer than this.
        end, inner = angles[best], angles[1 if best == 0 else -2]
        return (end + inner) / 2 if abs(end - inner) > KNOT_SPACING else end
    left, middle, right = angles[best - 1 : best + 2]
    down, up = ((losses[side] - losses[middle]) / abs(side - middle) for side in (left, right))
    return ((left + middle) * up + (middle + right) * down) / (2 * (down + up))
