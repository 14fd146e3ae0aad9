"""What HSNet and PATNet keep of their supports: a description of each example, which is one class in one support."""

from dataclasses import dataclass, replace

import torch
import torch.nn.functional as F
from torch import Tensor

from hypercorr.compute import Compute
from hypercorr.errors import ModelError
from hypercorr.labels import label_areas

# What a method may hold on the host. With the program, the images and the logits, the process stays under 4 GB.
HOST_BYTES = 1.8e9


@dataclass(frozen=True)
class Examples:
    """B episodes, each with P examples."""

    levels: list[list[Tensor]]
    """What `describe` gave for each level, as tensors [B, P, ...]."""
    shares: Tensor
    """[B, classes, P]: each example's part in each class's verdict."""
    owners: Tensor
    """[P], on the host: each example's class, counted from 0."""
    context: list[Tensor]
    """What the normalizer tells the queries, [B, ...]."""
    adapted: list[Tensor]
    """What the adaptation tells them, [B, ...]."""
    presence: list[Tensor]
    """What tells whether they show each class, [B, ...]. It is empty if the method does not ask."""

    def __getitem__(self, episodes: slice) -> "Examples":
        if len(self.shares) == 1:
            return self
        return replace(
            self,
            levels=[[part[episodes] for part in level] for level in self.levels],
            shares=self.shares[episodes],
            context=[part[episodes] for part in self.context],
            adapted=[part[episodes] for part in self.adapted],
            presence=[part[episodes] for part in self.presence],
        )

    def only(self, examples: slice) -> "Examples":
        levels = [[part[:, examples] for part in level] for level in self.levels]
        return replace(self, levels=levels, shares=self.shares[..., examples], owners=self.owners[examples])

    def mean(self, odds: Tensor) -> Tensor:
        """The examples' log-odds [N, P, h, w] → each class's [N, classes, h, w]."""
        return torch.einsum("ncp,nphw->nchw", self.shares.expand(len(odds), -1, -1), odds)


def find_voters(labels: Tensor, classes: int) -> Tensor:
    """labels [B, K, H, W] → [B, K, classes] bool. A support that lacks a class has no say on it, unless all lack it.

    Labels usually arrive on the host, and working there leaves a GPU running.
    """
    shown = label_areas(labels.flatten(0, 1), classes).unflatten(0, labels.shape[:2]) > 0
    return shown | ~shown.any(dim=1, keepdim=True)


def example_shares(voters: Tensor) -> tuple[Tensor, Tensor]:
    """voters [B, K, classes] → the `shares` and `owners` of the examples that vote in any episode, shot by shot."""
    shots, owners = voters.any(dim=0).nonzero(as_tuple=True)
    shares = torch.zeros(len(voters), voters.shape[2], len(owners))
    shares[:, owners, torch.arange(len(owners))] = F.normalize(voters.float(), p=1, dim=1)[:, shots, owners]
    return shares, owners


def require_room(examples: int, bytes_each: float, working_bytes: float, compute: Compute) -> None:
    """Refuse more examples than fit beside what a prediction works with. One is always allowed."""
    room = HOST_BYTES
    if compute.device.type == "cuda":
        room = max(room, torch.cuda.get_device_properties(compute.device).total_memory / 2)
    most = max(1, int((room - working_bytes) / bytes_each))
    if examples > most:
        raise ModelError(
            f"This method keeps features for each class in each support or tile. These supports make {examples:,} such "
            f"examples, and at this size there is memory for {most:,}. Use fewer supports, tiles or classes, a smaller "
            "size, or the method ridge, which takes any number."
        )
