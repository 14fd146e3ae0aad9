"""The training loop: schedule, logging, validation, checkpoints and resuming. It knows nothing of the model."""

import math
from collections import defaultdict
from collections.abc import Callable
from contextlib import ExitStack, nullcontext
from dataclasses import dataclass
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn.parallel import DistributedDataParallel

from episodes.errors import InputError
from episodes.option_names import spell_option
from fewshot.checkpoints.file import BEST, LAST, Checkpoint
from fewshot.checkpoints.tensor_files import under
from fewshot.runs import processes
from fewshot.runs.console import progress, say
from fewshot.runs.run_folder import RunFolder
from fewshot.runs.stopping import defer_stop
from fewshot.training.task import Task

LOG_FOLDER = "tensorboard"
# Reading a loss waits for the GPU, so it is done only now and then.
LOG_EVERY = 10
# Adam's first estimates are noisy, so this share of the steps has a lower rate.
WARM_UP_SHARE = 0.05

Describe = Callable[[dict[str, Tensor], dict[str, Any]], Checkpoint]


@dataclass(frozen=True)
class Schedule:
    steps: int
    val_every: int
    save_every: int
    seed: int

    def rate_at(self, step: int, highest: float) -> float:
        warm_up = min(1.0, (step + 1) / math.ceil(WARM_UP_SHARE * self.steps))
        return highest * warm_up * (1 + math.cos(math.pi * step / self.steps)) / 2


class LossModule(nn.Module):
    """A task's losses as a forward pass, which is what DistributedDataParallel wraps."""

    def __init__(self, task: Task) -> None:
        super().__init__()
        self.network, self.task = task.network, task

    def forward(self, part: Callable[[], Any]) -> dict[str, Tensor]:
        # The part comes in a closure, as the wrapper would move bare tensors to the GPU before the task reads them.
        return self.task.losses(part())


class Loop:
    """`describe` makes a checkpoint of the task's network, given further tensors and the loop's progress."""

    def __init__(self, task: Task, schedule: Schedule, folder: RunFolder, describe: Describe) -> None:
        self.task, self.schedule, self.folder, self.describe = task, schedule, folder, describe
        self.optimizer = task.optimizer()
        self.rates = [group["lr"] for group in self.optimizer.param_groups]
        names = {parameter: name for name, parameter in task.network.named_parameters()}
        self.parameters = {names[each]: each for group in self.optimizer.param_groups for each in group["params"]}
        self.losses: Any = LossModule(task)
        if processes.count() > 1:
            self.losses = DistributedDataParallel(self.losses, find_unused_parameters=True)
        self.step = 0
        self.best: float | None = None
        self.log: Any = None

    def restore(self, checkpoint: Checkpoint) -> None:
        """Take up the optimizer and the position of a checkpoint whose weights the task already has."""
        self.step, self.best = checkpoint.sections["training"]["step"], checkpoint.sections["training"]["best"]
        state = {}
        for index, (name, parameter) in enumerate(self.parameters.items()):
            if saved := under(f"optimizer.{name}", checkpoint.tensors):
                state[index] = {key: lay_out_like(parameter, value) for key, value in saved.items()}
        self.optimizer.load_state_dict(self.optimizer.state_dict() | {"state": state})

    def run(self) -> None:
        schedule = self.schedule
        if self.step == 0:
            self.save(LAST)  # There is then something to resume wherever there is a best.
        if schedule.steps == 0:
            self.save(BEST)
        recent: dict[str, list[Tensor]] = defaultdict(list)
        with ExitStack() as stack:
            if processes.is_writer():
                from torch.utils.tensorboard import SummaryWriter  # It is slow to import.

                self.log = stack.enter_context(SummaryWriter(self.folder.path / LOG_FOLDER, purge_step=self.step + 1))
            bar = stack.enter_context(progress("train", schedule.steps, "step", initial=self.step))
            stop = stack.enter_context(defer_stop())
            stack.enter_context(torch.random.fork_rng(devices=[]))
            for batch in self.task.batches(range(self.step, schedule.steps)):
                for name, value in self.learn(batch).items():
                    recent[name].append(value)
                bar.update()
                is_last = self.step == schedule.steps
                is_stopped = bool(processes.add_up(torch.tensor(int(stop.is_set()))))
                validates = is_last or self.step % schedule.val_every == 0
                if is_last or self.step % LOG_EVERY == 0:
                    bar.set_postfix(self.record_losses(recent), refresh=False)
                    recent.clear()
                if validates:
                    self.validate()
                if validates or is_stopped or self.step % schedule.save_every == 0:
                    self.save(LAST)
                if is_stopped and not is_last:
                    say(f"Stopped at step {self.step}.")
                    raise KeyboardInterrupt

    def record_losses(self, recent: dict[str, list[Tensor]]) -> dict[str, float]:
        """Log, and return, each loss's mean over the recent steps."""
        means = {name: processes.add_up(torch.stack(recent[name])).mean().item() for name in sorted(recent)}
        self.require_finite(all(map(math.isfinite, means.values())))
        self.record("train", means | {"rate": self.optimizer.param_groups[0]["lr"]})
        return means

    def learn(self, batch: Any) -> dict[str, Tensor]:
        # Dropout then depends on the step alone, as the batch does.
        torch.manual_seed(
            np.random.SeedSequence([self.schedule.seed, self.step, processes.rank()]).generate_state(1)[0]
        )
        self.task.before_step(self.step)
        self.task.network.train()
        self.optimizer.zero_grad()
        totals: dict[str, Tensor] = {}
        parts = self.task.parts(batch)
        for part in parts:
            with self.losses.no_sync() if processes.count() > 1 and part is not parts[-1] else nullcontext():
                losses = self.losses(lambda part=part: part)
                # The processes' gradients are averaged, whereas parts add up.
                (torch.stack(list(losses.values())).sum() * processes.count()).backward()
            totals = {name: totals.get(name, 0) + value.detach() for name, value in losses.items()}
        for group, highest in zip(self.optimizer.param_groups, self.rates, strict=True):
            group["lr"] = self.schedule.rate_at(self.step, highest)
        self.optimizer.step()
        self.step += 1
        return totals

    def validate(self) -> None:
        self.task.network.eval()
        scores = self.task.validate()
        self.record("validation", scores)
        score = next(iter(scores.values()), None)
        improved = score is None or self.best is None or score > self.best
        if improved:
            self.best = score
            self.save(BEST)
        if scores:
            listed = ", ".join(f"{name} {value:.2f}" for name, value in scores.items())
            say(f"step {self.step}: validation {listed}{' (best)' if improved else ''}")

    def record(self, group: str, values: dict[str, float]) -> None:
        for name, value in values.items():
            if self.log:
                self.log.add_scalar(f"{group}/{name}", value, self.step)

    def save(self, name: str) -> None:
        self.require_finite(all(each.isfinite().all() for each in self.task.network.state_dict().values()))
        if processes.is_writer():
            optimizer = {
                f"optimizer.{key}.{field}": value
                for key, parameter in self.parameters.items()
                for field, value in self.optimizer.state.get(parameter, {}).items()
            }
            progress = {"step": self.step, "best": self.best}
            with self.folder.write(name) as partial:
                self.describe(optimizer if name == LAST else {}, progress).save(partial)

    def require_finite(self, finite: bool) -> None:
        if not finite:
            raise InputError(
                f"Training diverged by step {self.step}; {self.folder.path} keeps what was saved. Lower "
                f"{spell_option('lr')}."
            )


def lay_out_like(parameter: Tensor, value: Tensor) -> Tensor:
    """Fused optimizers need their state laid out in memory as its parameter is."""
    return torch.empty_like(parameter).copy_(value) if value.shape == parameter.shape else value.clone()
