"""Where a prediction's labels come from: a model's logits, or a mask that someone drew."""

import math
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Protocol

import numpy as np
import torch
from torch import Tensor

from fewshot.inference.legend import Legend
from fewshot.inference.logits import Patch

# Logits larger than this are computed again if `probability` is asked for, as several predictions are alive at once.
KEPT_BYTES = 2**26
# What is reported for a class that wins some of the image's pixels, but no cell of the coarser logits.
BARELY_SURE = 0.5


class Labelling(Protocol):
    @property
    def labels(self) -> np.ndarray:
        """H×W uint8, as `Legend` describes them."""

    def confidences(self) -> list[float | None]:
        """For each class, its mean probability where it is the label."""

    def write_probability(self, probability: Tensor) -> None:
        """Fill in [planes, H, W], whose last planes are the classes'."""


@dataclass(frozen=True)
class Drawn:
    labels: np.ndarray
    legend: Legend

    def confidences(self) -> list[float | None]:
        return [None] * len(self.legend.names)

    def write_probability(self, probability: Tensor) -> None:
        planes, classes = probability.numpy(), len(self.legend.names)
        for label, plane in enumerate(planes[-classes:], start=1):
            plane[:] = self.labels == label
        if not self.legend.closed_set:
            planes[0] = (self.labels == 0) | (self.labels > classes)


@dataclass(frozen=True)
class KeptLogits:
    """Nothing is made at the image's size until it is asked for."""

    patch: Patch
    size: tuple[int, int]
    legend: Legend

    @cached_property
    def labels(self) -> np.ndarray:
        winners = torch.empty(self.size, dtype=torch.uint8)
        self.patch.write_winners(winners)
        return as_labels(winners, self.legend)

    def confidences(self) -> list[float | None]:
        return mean_probabilities(self.patch.tally_wins(), self.legend)

    def write_probability(self, probability: Tensor) -> None:
        self.patch.write_probability(probability)


@dataclass(frozen=True)
class DroppedLogits:
    """Logits too large to keep leave only their labels and confidences behind."""

    labels: np.ndarray
    means: list[float | None]
    compute_patches: Callable[[], Iterable[Patch]]

    def confidences(self) -> list[float | None]:
        return self.means

    def write_probability(self, probability: Tensor) -> None:
        for patch in self.compute_patches():
            patch.write_probability(probability)
            del patch  # Or it would stay in memory while the next is computed.


def from_logits(
    patches: Iterable[Patch], compute_again: Callable[[], Iterable[Patch]], size: tuple[int, int], legend: Legend
) -> Labelling:
    """Label an image of `size` from the patches that cover it."""
    winners = torch.empty(size, dtype=torch.uint8)
    tally = torch.zeros(2, legend.planes, dtype=torch.float64)
    for patch in patches:
        if patch.logits.shape[1:] == patch.grid and is_kept(patch.grid, legend.planes):
            return KeptLogits(patch, size, legend)
        patch.write_winners(winners)
        tally += patch.tally_wins()
        del patch  # Or it would stay in memory while the next is computed.
    return DroppedLogits(as_labels(winners, legend), mean_probabilities(tally, legend), compute_again)


def is_kept(grid: Sequence[int], planes: int) -> bool:
    return planes * math.prod(grid) * torch.float32.itemsize <= KEPT_BYTES


def as_labels(winners: Tensor, legend: Legend) -> np.ndarray:
    """With no plane for the background, the first plane is label 1."""
    labels = winners.numpy()
    if legend.closed_set:
        labels += 1
    return labels


def mean_probabilities(tally: Tensor, legend: Legend) -> list[float | None]:
    cells, total = tally[:, -len(legend.names) :]
    return (total / cells).nan_to_num(BARELY_SURE).tolist()
