"""Class mIoU and FB-IoU, from whole-number pixel counts."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor

RESAMPLES = 1000


def confusion(predicted: Tensor, truth: Tensor) -> Tensor:
    """predicted [B, H, W] bool and truth [B, H, W] → counts [B, true side, predicted side]. Void counts nowhere."""
    sides = torch.stack([truth == 0, truth == 1], dim=1).flatten(2)
    called_foreground = (sides & predicted.flatten(1)[:, None]).sum(dim=2)
    return torch.stack([sides.sum(dim=2) - called_foreground, called_foreground], dim=2)


def iou(counts: np.ndarray) -> np.ndarray:
    """Confusion matrices [..., n, n] → each label's IoU in percent [..., n]; NaN where its union is empty."""
    intersection = np.diagonal(counts, axis1=-2, axis2=-1)
    with np.errstate(invalid="ignore"):
        return 100 * intersection / (counts.sum(axis=-1) + counts.sum(axis=-2) - intersection)


def mean_of_known(values: np.ndarray) -> float:
    return 0.0 if np.isnan(values).all() else float(np.nanmean(values))


@dataclass(frozen=True)
class Scores:
    """Each episode's class [E] and confusion counts [E, 2, 2]."""

    classes: np.ndarray
    counts: np.ndarray

    @classmethod
    def join(cls, runs: Sequence["Scores"]) -> "Scores":
        return cls(np.concatenate([run.classes for run in runs]), np.concatenate([run.counts for run in runs]))

    def __getitem__(self, episodes: np.ndarray) -> "Scores":
        return Scores(self.classes[episodes], self.counts[episodes])

    @property
    def per_class(self) -> dict[str, float]:
        """Foreground IoU of the summed counts, for each class that has any foreground."""
        names, positions = np.unique(self.classes, return_inverse=True)
        summed = np.zeros((len(names), 2, 2), np.int64)
        np.add.at(summed, positions, self.counts)
        pairs = zip(names.tolist(), iou(summed)[:, 1].tolist(), strict=True)
        return {name: score for name, score in pairs if not np.isnan(score)}

    @property
    def miou(self) -> float:
        return mean_of_known(np.array(list(self.per_class.values())))

    @property
    def fb_iou(self) -> float:
        return mean_of_known(iou(self.counts.sum(axis=0)))

    @property
    def all_foreground(self) -> "Scores":
        """What calling every pixel foreground would count."""
        return Scores(self.classes, self.counts.sum(axis=2, keepdims=True) * np.array([0, 1]))

    def margin(self, against: "Scores | None" = None) -> float:
        """Half-width of the 95% bootstrap interval of mIoU, or of its gain `against` scores of the same episodes."""
        numbered = np.unique(self.classes, return_inverse=True)[1]  # Sorting numbers is faster than sorting names.
        ours, theirs = Scores(numbered, self.counts), against and Scores(numbered, against.counts)
        random = np.random.default_rng(0)
        draws = (random.integers(len(numbered), size=len(numbered)) for _ in range(RESAMPLES))
        low, high = np.percentile([ours[d].miou - (theirs[d].miou if theirs else 0) for d in draws], [2.5, 97.5])
        return float(high - low) / 2
