"""What a checkpoint descends from. A mean of weights makes sense only if they share a trained ancestor."""

import hashlib
from collections.abc import Mapping
from dataclasses import dataclass, replace

import torch
from torch import Tensor

from fewshot.checkpoints.file import Checkpoint
from fewshot.checkpoints.header import Ancestry


@dataclass(frozen=True)
class Lineage(Ancestry):
    @classmethod
    def of(cls, checkpoint: Checkpoint) -> "Lineage":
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
