"""A training run's folder: starting, overwriting and resuming it, for any task."""

import math
from dataclasses import asdict, fields
from pathlib import Path
from typing import Any, Protocol

from torch import Tensor

from episodes.errors import InputError
from fewshot.checkpoints.ancestry import Lineage
from fewshot.checkpoints.file import Checkpoint
from fewshot.runs import processes
from fewshot.runs.console import say
from fewshot.runs.folder import SETTINGS_FILE, choose_folder, recorded, write_json
from fewshot.settings import LoopSettings, flag
from fewshot.training.loop import BEST, LAST, Loop, Schedule
from fewshot.training.task import Task

DEFAULT_STEPS = 4000
# What may differ on resuming: where things are and run, and how long the run is.
FREE_TO_CHANGE = {
    *("datapath", "logpath", "load", "backbone_weights"),
    *("device", "precision", "nworker", "cache_gb", "save_every"),
    *("steps", "niter"),
}


class Saveable(Protocol):
    def checkpoint(self, tensors: dict[str, Tensor], **sections: Any) -> Checkpoint: ...


class Run:
    def __init__(self, settings: LoopSettings) -> None:
        processes.join()
        if settings.steps is not None and settings.niter is not None:
            raise InputError("Give the length of the run as --steps or as --niter (epochs), not both.")
        if settings.resume and (settings.overwrite or not settings.logpath):
            raise InputError("--resume needs the --logpath of the run to go on with, and no --overwrite.")
        if settings.bsz < processes.count():
            raise InputError(f"--bsz is shared among the {processes.count()} processes, so it must be at least that.")
        ways_out = "add --resume to go on with its run or --overwrite to replace it"
        self.folder = choose_folder(settings.logpath, "train", settings.resume or settings.overwrite, ways_out)
        self.earlier = earlier_run(self.folder) if settings.resume else None
        self.start = self.folder / LAST if self.earlier else settings.load
        """The checkpoint to build the model from."""

    def train(
        self, task: Task, model: Saveable, settings: LoopSettings, about: str, encoder: str | None = None
    ) -> Path:
        """`settings` are resolved. `encoder` is the hash of a pretrained one that the run begins with."""
        steps = int(settings.steps or 0)
        inherited = Lineage.of(self.earlier or Checkpoint.read(self.start)) if self.start else Lineage([], encoder)
        goes_on = self.earlier and self.earlier.sections["training"]["step"]
        trained = inherited if goes_on else inherited.continued(task.network.state_dict(), recorded(settings))

        def describe(tensors: dict[str, Tensor], progress: dict[str, Any]) -> Checkpoint:
            lineage = asdict(trained if progress["step"] else inherited)
            return model.checkpoint(tensors, training=progress | {"settings": recorded(settings)}, lineage=lineage)

        if self.earlier:
            refuse_changes(settings, self.earlier)
        # Every process has looked at the folder by the time that the loop has met the others.
        loop = Loop(
            task, Schedule(steps, settings.val_every, settings.save_every, settings.seed), self.folder, describe
        )
        if self.earlier:
            loop.restore(self.earlier)
        say(f"Training {settings.method} on {settings.backbone} from step {loop.step} to {steps}, {about}.")
        if processes.writes():
            if settings.overwrite:
                for stale in (self.folder / LAST, self.folder / BEST, *self.folder.glob("tensorboard/events.out.*")):
                    stale.unlink(missing_ok=True)
            write_json(self.folder / SETTINGS_FILE, recorded(settings))
        loop.run()
        processes.wait()
        say(f"Wrote {BEST} and {LAST} in {self.folder}")
        return self.folder


def length(settings: LoopSettings, epoch: int) -> int:
    """The run's steps, where an epoch has `epoch` examples."""
    if settings.niter is not None:
        return settings.niter * math.ceil(epoch / settings.bsz)
    return DEFAULT_STEPS if settings.steps is None else settings.steps


def earlier_run(folder: Path) -> Checkpoint | None:
    if not (folder / LAST).exists():
        if (folder / BEST).exists():
            raise InputError(f"{folder} has no {LAST} to resume from. Start from its {BEST} with --load.")
        return None
    checkpoint = Checkpoint.read(folder / LAST)
    if "training" not in checkpoint.sections:
        raise InputError(f"{folder / LAST} holds no training state. Start from it with --load, in another folder.")
    return checkpoint


def refuse_changes(settings: LoopSettings, earlier: Checkpoint) -> None:
    training, now = earlier.sections["training"], recorded(settings)
    for field in fields(settings):
        name, value = field.name, training["settings"].get(field.name, field.default)
        if name in now and name not in FREE_TO_CHANGE and now[name] != value:
            raise InputError(
                f"The run in {settings.logpath} has {flag(name)} {value}, not {now[name]}. Resume it unchanged, or "
                "start from its checkpoint with --load, in another folder."
            )
    if training["step"] > now["steps"]:
        raise InputError(f"The run in {settings.logpath} is already at step {training['step']}. Raise --steps.")
