"""The training loop: schedule, logging, validation, checkpoints and resuming. It knows nothing of the model."""

import math
import signal
import threading
from collections import defaultdict
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Protocol

import torch
from torch import Tensor, nn
from torch.utils.tensorboard import SummaryWriter

from episodes.errors import InputError
from fewshot.checkpoint import Checkpoint
from fewshot.console import progress, say
from fewshot.tensor_files import under

LAST, BEST = "last.safetensors", "best.safetensors"
LOG_EVERY = 10
WARM_UP_SHARE = 0.05


class Task(Protocol):
    @property
    def network(self) -> nn.Module: ...

    def batches(self, steps: range) -> Iterator[Any]:
        """One batch per step, which depends on the seed and the step alone."""

    def losses(self, batch: Any) -> Iterator[dict[str, Tensor]]:
        """Named losses for each part of the batch. They add up to the step's loss, and only one part is in memory."""

    def validate(self) -> dict[str, float]:
        """Named scores, of which the first chooses the best checkpoint. With none, the last is the best."""

    def checkpoint(self, tensors: dict[str, Tensor], progress: dict[str, Any]) -> Checkpoint: ...


@dataclass(frozen=True)
class Schedule:
    steps: int
    rate: float
    val_every: int
    save_every: int

    def rate_at(self, step: int) -> float:
        warm_up = min(1.0, (step + 1) / math.ceil(WARM_UP_SHARE * self.steps))
        return self.rate * warm_up * (1 + math.cos(math.pi * step / self.steps)) / 2


class Loop:
    def __init__(self, task: Task, schedule: Schedule, folder: Path) -> None:
        self.task, self.schedule, self.folder = task, schedule, folder
        self.parameters = dict(task.network.named_parameters())
        self.optimizer = torch.optim.Adam(self.parameters.values(), schedule.rate, fused=True)
        self.step = 0
        self.best: float | None = None

    def restore(self, checkpoint: Checkpoint) -> None:
        """Take up the optimizer and the position of a checkpoint whose weights the task already has."""
        self.step, self.best = checkpoint.sections["training"]["step"], checkpoint.sections["training"]["best"]
        saved = enumerate(under(f"optimizer.{name}", checkpoint.tensors) for name in self.parameters)
        state = {index: {key: value.clone() for key, value in each.items()} for index, each in saved if each}
        self.optimizer.load_state_dict(self.optimizer.state_dict() | {"state": state})

    def run(self) -> None:
        schedule = self.schedule
        if schedule.steps == 0:
            self.save(BEST)
            self.save(LAST)
        recent: dict[str, list[Tensor]] = defaultdict(list)
        with (
            SummaryWriter(self.folder / "tensorboard", purge_step=self.step + 1) as log,
            progress("train", schedule.steps, "step", initial=self.step) as bar,
            deferred_stop() as stop,
        ):
            for batch in self.task.batches(range(self.step, schedule.steps)):
                for name, value in self.learn(batch).items():
                    recent[name].append(value)
                bar.update()
                finished, stopped = self.step == schedule.steps, stop.is_set()
                # Reading a loss waits for the GPU, so it is done only now and then.
                if finished or self.step % LOG_EVERY == 0:
                    means = {name: torch.stack(recent.pop(name)).mean().item() for name in list(recent)}
                    self.require_finite(all(map(math.isfinite, means.values())))
                    bar.set_postfix(means, refresh=False)
                    self.record(log, "train", means | {"rate": schedule.rate_at(self.step - 1)})
                if validated := finished or self.step % schedule.val_every == 0:
                    self.validate(log)
                if validated or stopped or self.step % schedule.save_every == 0:
                    self.save(LAST)
                if stopped and not finished:
                    say(f"Stopped at step {self.step}. Go on with: fewshot train --logpath {self.folder} --resume")
                    raise KeyboardInterrupt

    def learn(self, batch: Any) -> dict[str, Tensor]:
        self.task.network.train()
        self.optimizer.zero_grad()
        totals: dict[str, Tensor] = {}
        for losses in self.task.losses(batch):
            torch.stack(list(losses.values())).sum().backward()
            totals = {name: totals.get(name, 0) + value.detach() for name, value in losses.items()}
        self.optimizer.param_groups[0]["lr"] = self.schedule.rate_at(self.step)
        self.optimizer.step()
        self.step += 1
        return totals

    def validate(self, log: SummaryWriter) -> None:
        self.task.network.eval()
        scores = self.task.validate()
        self.record(log, "validation", scores)
        score = next(iter(scores.values()), None)
        if improved := score is None or self.best is None or score > self.best:
            self.best = score
            self.save(BEST)
        if scores:
            listed = ", ".join(f"{name} {value:.2f}" for name, value in scores.items())
            say(f"step {self.step}: validation {listed}{' (best)' if improved else ''}")

    def record(self, log: SummaryWriter, group: str, values: dict[str, float]) -> None:
        for name, value in values.items():
            log.add_scalar(f"{group}/{name}", value, self.step)

    def save(self, name: str) -> None:
        self.require_finite(all(parameter.isfinite().all() for parameter in self.parameters.values()))
        optimizer = {
            f"optimizer.{key}.{field}": value
            for key, parameter in self.parameters.items()
            for field, value in self.optimizer.state.get(parameter, {}).items()
        }
        checkpoint = self.task.checkpoint(optimizer if name == LAST else {}, {"step": self.step, "best": self.best})
        checkpoint.save(self.folder / name)

    def require_finite(self, finite: bool) -> None:
        if not finite:
            raise InputError(f"Training diverged by step {self.step}; {self.folder} keeps what was saved. Lower --lr.")


@contextmanager
def deferred_stop() -> Iterator[threading.Event]:
    """Turn the first Ctrl-C or SIGTERM into an event, so that the step can end and be saved. A second one acts."""
    stop = threading.Event()
    numbers = (signal.SIGINT, signal.SIGTERM) if threading.current_thread() is threading.main_thread() else ()
    handlers = {number: signal.getsignal(number) for number in numbers}

    def put_back() -> None:
        for number, handler in handlers.items():
            signal.signal(number, handler)

    def defer(*_: object) -> None:
        stop.set()
        put_back()

    for number in numbers:
        signal.signal(number, defer)
    try:
        yield stop
    finally:
        put_back()
