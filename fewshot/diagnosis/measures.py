"""FID and DisFB, from features."""

from collections.abc import Callable
from dataclasses import dataclass

import torch
import torch.nn.functional as F
from scipy import stats
from torch import Tensor

from episodes.dataset import IGNORE
from hypercorr.features import prototypes

# Enough draws to know an interval's width to about a sixth.
HALVINGS = 20
DEVIATIONS_FOR_95_PERCENT = 1.96


@dataclass(frozen=True)
class Estimate:
    value: float
    margin: float | None
    """Half-width of the 95% interval; None where one image is all there is."""


def frechet_distance(first: Tensor, second: Tensor) -> float:
    """Features [n, D] and [m, D] → the squared Fréchet distance between Gaussians fitted to them."""
    first, second = first.double(), second.double()
    one, other = factor_covariance(first), factor_covariance(second)
    # The trace of the root of the covariances' product is the sum of these singular values.
    overlap = torch.linalg.svdvals(one @ other.T).sum()
    means = (first.mean(dim=0) - second.mean(dim=0)).square().sum()
    return max(0.0, (means + one.square().sum() + other.square().sum() - 2 * overlap).item())


def factor_covariance(features: Tensor) -> Tensor:
    """[n, D] → R of at most n rows, whose RᵀR is the covariance. So few images need no D×D matrix."""
    return torch.linalg.qr(features - features.mean(dim=0), mode="r").R / (len(features) - 1) ** 0.5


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
    return Estimate(distance(first, second), DEVIATIONS_FOR_95_PERCENT * halves.std().item())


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
