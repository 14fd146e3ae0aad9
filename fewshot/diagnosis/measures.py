"""FID and DisFB, from features."""

from collections.abc import Callable
from dataclasses import dataclass

import torch
import torch.nn.functional as F
from scipy import stats
from torch import Tensor, nn
from torchmetrics.image.fid import FrechetInceptionDistance

from episodes.dataset import IGNORE
from hypercorr.features import prototypes

HALVINGS = 20


@dataclass(frozen=True)
class Estimate:
    value: float
    margin: float | None
    """Half-width of the 95% interval; None where one image is all there is."""


class GivenFeatures(nn.Identity):
    """Stands in for the metric's network."""

    def __init__(self, width: int) -> None:
        super().__init__()
        self.num_features = width


def frechet_distance(first: Tensor, second: Tensor) -> float:
    """Features [n, D] and [m, D] → the squared Fréchet distance between Gaussians fitted to them."""
    points = torch.cat([first, second]).double()
    # The points span at most n + m directions, and rotating onto those keeps the distance: no D×D matrix is needed.
    points = torch.linalg.qr(points.T, mode="r").R.T
    metric = FrechetInceptionDistance(GivenFeatures(points.shape[1]))
    metric.update(points[: len(first)], real=True)
    metric.update(points[len(first) :], real=False)
    return max(0.0, metric.compute().item())


def lower_bound(first: Tensor, second: Tensor) -> float:
    """Features [n, D] and [m, D] → the part of the distance that few images estimate with next to no bias.

    That is the squared distance between the means, less what sampling adds to it, and between the total deviations.
    """
    spreads = [each.var(dim=0).sum() for each in (first, second)]
    means = (first.mean(dim=0) - second.mean(dim=0)).square().sum() - spreads[0] / len(first) - spreads[1] / len(second)
    return (means + (spreads[0].sqrt() - spreads[1].sqrt()).square()).item()


def compare(distance: Callable[[Tensor, Tensor], float], first: Tensor, second: Tensor) -> Estimate:
    """Random halves vary about the whole as the whole does about its mean. A bootstrap's repeats would inflate FID."""
    random = torch.Generator().manual_seed(0)

    def half(features: Tensor) -> Tensor:
        return features[torch.randperm(len(features), generator=random)[: len(features) // 2]]

    halves = torch.tensor([distance(half(first), half(second)) for _ in range(HALVINGS)])
    return Estimate(distance(first, second), 1.96 * halves.std().item())


def foreground_divergence(features: Tensor, labels: Tensor) -> float | None:
    """features [D, h, w], labels [H, W] → an image's DisFB, over classes that, like their background, fill a cell."""
    known = labels != IGNORE
    classes = labels[known & (labels > 0)].unique()
    if not len(classes):
        return None
    _, height, width = features.shape
    inside = labels == classes[:, None, None]
    sides = F.adaptive_avg_pool2d(torch.stack([inside, known & ~inside], dim=1).float(), (height, width))
    sides = sides.flatten(2)[sides.sum(dim=(2, 3)).amin(dim=1) >= 1]
    if not len(sides):
        return None
    foreground, background = prototypes(features.flatten(1).T.float(), sides).double().log_softmax(dim=2).unbind(1)
    return F.kl_div(background, foreground, reduction="batchmean", log_target=True).item()


def mean_of(values: list[float]) -> Estimate:
    margin = float(stats.t.ppf(0.975, len(values) - 1) * stats.sem(values)) if len(values) > 1 else None
    return Estimate(sum(values) / len(values), margin)
