"""What a checkpoint descends from. A mean of weights makes sense only if they share a trained ancestor."""

import hashlib
from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING

import torch
from torch import Tensor

if TYPE_CHECKING:
    from fewshot.checkpoints.file import Checkpoint


@dataclass(frozen=True)
class Lineage:
    runs: list[str]
    """A hash for each training run that has moved these weights, the oldest first."""
    encoder: str | None = None
    """A hash of a closed-set network's pretrained encoder."""

    @classmethod
    def of(cls, checkpoint: "Checkpoint") -> "Lineage":
        """A file that records none, such as a released one, is its own ancestor unless it is untrained."""
        if "lineage" in checkpoint.sections:
            return cls(**checkpoint.sections["lineage"])
        untrained = checkpoint.sections.get("training", {}).get("step") == 0
        return cls([] if untrained else [digest(checkpoint.weights)])

    def continued(self, start: Mapping[str, Tensor], settings: object) -> "Lineage":
        """After a run with these settings from these weights. The same weights alone are not the same run."""
        return replace(self, runs=[*self.runs, digest(start, repr(settings))])


def digest(tensors: Mapping[str, Tensor], text: str = "") -> str:
    hashed = hashlib.sha256(ascii(text).encode())
    for key in sorted(tensors):
        hashed.update(tensors[key].detach().cpu().flatten().contiguous().view(torch.uint8).numpy().data)
    return hashed.hexdigest()
