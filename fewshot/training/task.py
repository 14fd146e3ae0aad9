"""What the training loop asks of a model and its data."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any, Protocol

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from episodes.dataset import IGNORE
from fewshot.runs import processes


class Task(Protocol):
    @property
    def network(self) -> nn.Module: ...

    def optimizer(self) -> torch.optim.Optimizer:
        """With each group at its highest rate."""

    def batches(self, steps: range) -> Iterator[Any]:
        """This process's share of each step's batch, which depends on the seed and the step alone."""

    def before_step(self, step: int) -> None: ...

    def parts(self, batch: Any) -> Sequence[Any]:
        """The batch in pieces, of which only one is in the network at a time."""

    def losses(self, part: Any) -> dict[str, Tensor]:
        """Named losses. Over all parts and processes they add up to the step's."""

    def validate(self) -> dict[str, float]:
        """Named scores, of which the first chooses the best checkpoint. With none, the last is the best."""


@dataclass(frozen=True)
class Part:
    inputs: Any
    truth: Tensor
    """[B, H, W] uint8"""
    share: float
    """Of the step's images."""
    labelled: int
    """The labelled pixels of the whole step."""

    def losses(self, logits: Tensor, others: dict[str, Tensor]) -> dict[str, Tensor]:
        """This part's share of the cross-entropy of logits [B, classes, H, W], and of the normalizers' losses."""
        truth = self.truth.to(logits.device, non_blocking=True).long()
        entropy = F.cross_entropy(logits, truth, ignore_index=IGNORE, reduction="none").sum() / self.labelled
        return {"loss": entropy} | {name: self.share * value for name, value in others.items()}


def split(inputs: Any, truth: Tensor, at_once: int, batch_size: int) -> list[Part]:
    """This process's inputs and their truth [B, H, W], out of a step of `batch_size`."""
    labelled = max(1, int(processes.add_up(torch.count_nonzero(truth != IGNORE))))
    pieces = [slice(start, start + at_once) for start in range(0, len(truth), at_once)]
    return [Part(inputs[piece], truth[piece], len(truth[piece]) / batch_size, labelled) for piece in pieces]


def step_indices(step: int, batch_size: int) -> Sequence[int]:
    """Which of the run's examples this process takes at `step`."""
    return processes.share(range(step * batch_size, (step + 1) * batch_size))
