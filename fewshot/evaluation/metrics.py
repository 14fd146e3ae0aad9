"""Class mIoU and FB-IoU, from whole-number pixel counts."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor

from fewshot.evaluation import intervals


def confusion(predicted: Tensor, truth: Tensor, labels: int = 2) -> Tensor:
    """predicted and truth [B, H, W] → counts [B, true label, predicted label]. Void counts nowhere."""
    cells = (truth.clamp(max=labels).long() * labels + predicted).flatten(1)
    counts = torch.zeros(len(cells), (labels + 1) * labels, dtype=torch.int64, device=cells.device)
    return counts.scatter_add_(1, cells, counts.new_ones(1).expand_as(cells)).unflatten(1, (-1, labels))[:, :labels]


def against_the_rest(counts: Tensor) -> Tensor:
    """Confusion matrices [..., n, n] → each label's own, with itself as the foreground, [..., n, 2, 2]."""
    hit = counts.diagonal(dim1=-2, dim2=-1)
    missed, mistaken = counts.sum(dim=-1) - hit, counts.sum(dim=-2) - hit
    rest = counts.sum(dim=(-2, -1))[..., None] - hit - missed - mistaken
    return torch.stack([rest, mistaken, missed, hit], dim=-1).unflatten(-1, (2, 2))


def iou(counts: np.ndarray) -> np.ndarray:
    """Confusion matrices [..., n, n] → each label's IoU in percent [..., n]; NaN where its union is empty."""
    intersection = np.diagonal(counts, axis1=-2, axis2=-1)
    with np.errstate(invalid="ignore"):
        return 100 * intersection / (counts.sum(axis=-1) + counts.sum(axis=-2) - intersection)


def mean_of_known(values: np.ndarray) -> float:
    return 0.0 if np.isnan(values).all() else float(np.nanmean(values))


@dataclass(frozen=True)
class Scores:
    """Each episode's class [E] and confusion counts [E, 2, 2]; or, for closed-set images, [E, C] and [E, C, 2, 2]."""

    classes: np.ndarray
    counts: np.ndarray
    images: np.ndarray | None = None
    """The ids of each episode's query and supports, [E, 1 + shots]. Without them, no two episodes share an image."""

    def split(self, lengths: Sequence[int]) -> list["Scores"]:
        """Into runs of these lengths."""
        return [self[run] for run in np.split(np.arange(len(self.counts)), np.cumsum(lengths)[:-1])]

    def __getitem__(self, episodes: np.ndarray) -> "Scores":
        images = None if self.images is None else self.images[episodes]
        return Scores(self.classes[episodes], self.counts[episodes], images)

    @property
    def has_one_foreground(self) -> bool:
        """Whether each episode is scored on a single class, as FB-IoU needs."""
        return self.classes.ndim == 1

    @property
    def per_class(self) -> dict[str, float]:
        """Foreground IoU of the summed counts, for each class that has any foreground."""
        names, positions = np.unique(self.classes, return_inverse=True)
        cells = [np.bincount(positions.ravel(), cell, len(names)) for cell in self.counts.reshape(-1, 4).T]
        pairs = zip(names.tolist(), iou(np.stack(cells, 1).reshape(-1, 2, 2))[:, 1].tolist(), strict=True)
        return {name: score for name, score in pairs if not np.isnan(score)}

    @property
    def miou(self) -> float:
        return mean_of_known(np.array(list(self.per_class.values())))

    @property
    def fb_iou(self) -> float:
        return mean_of_known(iou(self.counts.reshape(-1, 2, 2).sum(axis=0)))

    @property
    def all_foreground(self) -> "Scores":
        """What calling every pixel foreground would count."""
        return Scores(self.classes, self.counts.sum(axis=-1, keepdims=True) * np.array([0, 1]))

    def margin(self, against: "Scores | Sequence[Scores]" = ()) -> float:
        """Half-width of the 95% interval of mIoU, or of its gain `against` (the mean of) others on these episodes."""
        others = [against] if isinstance(against, Scores) else against
        images = np.arange(len(self.counts))[:, None] if self.images is None else self.images
        return intervals.margin(self.classes, images, self.counts, [other.counts for other in others])
