"""Collect the normalizers' losses from anywhere inside a network."""

from collections import defaultdict

import torch
from torch import Tensor, nn

from hypercorr.errors import ModelError


class Losses:
    """A batch may pass through the network in consecutive parts. The result is that of one pass."""

    def __init__(self, labels: Tensor | None) -> None:
        self.labels = labels
        self.labels_used: dict[nn.Module, int] = defaultdict(int)
        self.terms: dict[str, dict[nn.Module, list[tuple[Tensor, Tensor | int]]]] = defaultdict(dict)

    def next_labels(self, place: nn.Module, x: Tensor) -> Tensor | None:
        """The labels [B, H, W] of the images x [B, C, h, w] that have now reached `place`."""
        if self.labels is None:
            return None
        start = self.labels_used[place] % max(len(self.labels), 1)
        if self.labels.ndim != 3 or start + len(x) > len(self.labels):
            raise ModelError(f"Labels must be [images, H, W]: got {list(self.labels.shape)} for {start + len(x)}.")
        self.labels_used[place] += len(x)
        self.labels = self.labels.to(x.device, non_blocking=x.is_cuda)
        return self.labels[start : start + len(x)]

    def add(self, place: nn.Module, name: str, value: Tensor, weight: float, count: Tensor | int) -> None:
        self.terms[name].setdefault(place, []).append((weight * value.float(), count))

    def weighted(self) -> dict[str, Tensor]:
        """Each loss times its weight, averaged over the places that have it."""
        return {
            name: torch.stack([pooled_mean(parts) for parts in places.values()]).mean()
            for name, places in self.terms.items()
        }


def pooled_mean(parts: list[tuple[Tensor, Tensor | int]]) -> Tensor:
    """Means and their counts → the mean of all, or 0 if nothing was counted."""
    count = sum(count for _, count in parts)
    return torch.stack([mean * count for mean, count in parts]).sum() / (count + (count == 0))
