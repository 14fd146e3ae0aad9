"""What a checkpoint descends from. A mean of weights makes sense only if they share a trained ancestor."""

import hashlib
from collections.abc import Mapping
from dataclasses import dataclass, replace

import torch
from torch import Tensor


@dataclass(frozen=True)
class Ancestry:
    runs: list[str]
    """A hash for each training run that has moved these weights, the oldest first."""
    encoder: str | None = None
    """A hash of a closed-set network's pretrained encoder."""

    def add_run(self, start: Mapping[str, Tensor], settings: object) -> "Ancestry":
        """After a run with these settings from these weights. The same weights alone are not the same run."""
        return replace(self, runs=[*self.runs, digest(start, repr(settings))])


def digest(tensors: Mapping[str, Tensor], text: str = "") -> str:
    hashed = hashlib.sha256(ascii(text).encode())
    for key in sorted(tensors):
        hashed.update(tensors[key].detach().cpu().flatten().contiguous().view(torch.uint8).numpy().data)
    return hashed.hexdigest()
