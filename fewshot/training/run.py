"""A training run, for any task: where it starts from, and what its checkpoints say of it."""

import math
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import asdict
from pathlib import Path
from typing import Any

from torch import Tensor

from episodes.errors import InputError
from fewshot.checkpoints.ancestry import Lineage
from fewshot.checkpoints.file import Checkpoint
from fewshot.checkpoints.seen import RecordingModel
from fewshot.runs import processes
from fewshot.runs.console import say
from fewshot.runs.kinds import RunKind
from fewshot.runs.resuming import as_json
from fewshot.runs.run_folder import RunFolder, open_run_folder
from fewshot.settings import LoopSettings
from fewshot.training.loop import BEST, LAST, LOG_FOLDER, Loop, Schedule
from fewshot.training.task import Task

SETTINGS_FILE = "settings.json"
DEFAULT_STEPS = 4000
# What may differ on resuming: where things are and run, and how long the run is.
FREE_TO_CHANGE = {
    *("datapath", "logpath", "load", "backbone_weights"),
    *("device", "precision", "nworker", "cache_gb", "save_every"),
    *("steps", "niter", "branch_steps"),
}


@contextmanager
def open_training(kind: RunKind, settings: LoopSettings) -> Iterator["TrainingRun"]:
    processes.join(settings.device)
    if settings.steps is not None and settings.niter is not None:
        raise InputError("Give the length of the run as --steps or as --niter (epochs), not both.")
    if settings.bsz < processes.count():
        raise InputError(f"--bsz is shared among the {processes.count()} processes, so it must be at least that.")
    with open_run_folder(kind, settings.logpath, resume=settings.resume, overwrite=settings.overwrite) as folder:
        yield TrainingRun(folder, settings)


class TrainingRun:
    def __init__(self, folder: RunFolder, settings: LoopSettings) -> None:
        self.folder = folder
        self.earlier = read_last(folder.path) if folder.resumed else None
        """The checkpoint that the run goes on from."""
        folder.refuse_foreign([LAST, BEST, SETTINGS_FILE])
        self.start = folder.path / LAST if self.earlier else settings.load
        """The checkpoint to build the model from."""

    def train(
        self, task: Task, model: RecordingModel, settings: LoopSettings, about: str, encoder: str | None = None
    ) -> Path:
        """`settings` are resolved. `encoder` is the hash of a pretrained one that the run begins with."""
        folder, steps = self.folder, int(settings.steps or 0)
        done = self.earlier.sections["training"]["step"] if self.earlier else 0
        folder.refuse_changes(settings, deciding(settings))
        if done > steps:
            raise InputError(f"The run in {folder.path} is already at step {done}. Raise --steps.")
        inherited = Lineage.of(self.earlier or Checkpoint.read(self.start)) if self.start else Lineage([], encoder)
        trained = inherited if done else inherited.continued(task.network.state_dict(), as_json(settings))

        def describe(tensors: dict[str, Tensor], progress: dict[str, Any]) -> Checkpoint:
            lineage = asdict(trained if progress["step"] else inherited)
            return model.checkpoint(tensors, training=progress | {"settings": as_json(settings)}, lineage=lineage)

        # Every process has read the folder by the time that the loop has met the others.
        loop = Loop(task, Schedule(steps, settings.val_every, settings.save_every, settings.seed), folder, describe)
        if self.earlier:
            loop.restore(self.earlier)
        say(f"Training {settings.method} on {settings.backbone} from step {loop.step} to {steps}, {about}.")
        if folder.is_writer and folder.entries and not folder.resumed:
            # TensorBoard writes and names its files itself, so the record does not list them.
            for events in (folder.path / LOG_FOLDER).glob("events.out.tfevents.*"):
                events.unlink()
        folder.begin(settings, deciding(settings))
        if folder.is_writer:
            folder.write_json(SETTINGS_FILE, as_json(settings))
        loop.run()
        processes.wait()
        say(f"Wrote {BEST} and {LAST} in {folder.path}")
        return folder.path


def deciding(settings: LoopSettings) -> dict[str, Any]:
    """The settings that a resumed run must share with its beginning."""
    return {name: value for name, value in as_json(settings).items() if name not in FREE_TO_CHANGE}


def length(settings: LoopSettings, epoch: int) -> int:
    """The run's steps, where an epoch has `epoch` examples."""
    if settings.niter is not None:
        return settings.niter * math.ceil(epoch / settings.bsz)
    return DEFAULT_STEPS if settings.steps is None else settings.steps


def read_last(folder: Path) -> Checkpoint | None:
    if not (folder / LAST).exists():
        if (folder / BEST).exists():
            raise InputError(f"{folder} has no {LAST} to resume from. Start from its {BEST} with --load.")
        return None
    checkpoint = Checkpoint.read(folder / LAST)
    if "training" not in checkpoint.sections:
        raise InputError(f"{folder / LAST} holds no training state. Start from it with --load, in another folder.")
    return checkpoint
