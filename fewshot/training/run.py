"""A training run, for any task: where it starts from, and what its checkpoints say of it."""

import math
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import asdict
from pathlib import Path
from typing import Any

from torch import Tensor

from episodes.dataset import Sample
from episodes.errors import InputError
from episodes.option_names import spell_option
from fewshot.checkpoints.ancestry import Ancestry
from fewshot.checkpoints.file import BEST, LAST, Checkpoint
from fewshot.checkpoints.seen import Seen, read_seen, unite
from fewshot.runs import processes
from fewshot.runs.console import say
from fewshot.runs.kinds import RunKind
from fewshot.runs.resuming import as_json
from fewshot.runs.run_folder import RunFolder, open_run_folder
from fewshot.settings import LoopSettings
from fewshot.training.loop import LOG_FOLDER, Loop, Schedule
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
        raise InputError(
            f"Give the length of the run as {spell_option('steps')} or as {spell_option('niter')} (epochs), not both."
        )
    if settings.bsz < processes.count():
        raise InputError(
            f"{spell_option('bsz')} is shared among the {processes.count()} processes, so it must be at least that."
        )
    with open_run_folder(kind, settings.logpath, resume=settings.resume, overwrite=settings.overwrite) as folder:
        yield TrainingRun(folder, settings)


class TrainingRun:
    def __init__(self, folder: RunFolder, settings: LoopSettings) -> None:
        self.folder = folder
        self.earlier = read_last(folder.path) if folder.resumed else None
        """The checkpoint that the run goes on from."""
        folder.refuse_foreign([LAST, BEST, SETTINGS_FILE])
        self.start_file = folder.path / LAST if self.earlier else settings.load
        self.start = self.earlier or (Checkpoint.read(settings.load) if settings.load else None)
        """The checkpoint to build the model from."""

    def train(
        self,
        task: Task,
        make_checkpoint: Callable[..., Checkpoint],
        settings: LoopSettings,
        samples: Sequence[Sample],
        about: str,
        encoder: str | None = None,
    ) -> Path:
        """Run the loop, with `settings` whose defaults are worked out.

        Args:
            make_checkpoint: the model's, which takes further tensors and the header's sections.
            samples: those that the task trains on.
            encoder: the hash of a pretrained one that the run begins with.
        """
        folder, steps = self.folder, int(settings.steps or 0)
        done = self.earlier.sections["training"]["step"] if self.earlier else 0
        folder.refuse_changes(settings, pick_deciding_flags(settings))
        if done > steps:
            raise InputError(f"The run in {folder.path} is already at step {done}. Raise {spell_option('steps')}.")
        inherited = self.start.ancestry if self.start else Ancestry([], encoder)
        trained = inherited if done else inherited.add_run(task.network.state_dict(), as_json(settings))
        seen_before = read_seen(self.start, self.start_file) if self.start and self.start_file else Seen()
        seen_after = unite([seen_before, Seen.of(str(settings.benchmark), samples if steps else ())])

        def describe(tensors: dict[str, Tensor], progress: dict[str, Any]) -> Checkpoint:
            ancestry, seen = (trained, seen_after) if progress["step"] else (inherited, seen_before)
            training = progress | {"settings": as_json(settings)}
            return seen.attach(make_checkpoint(tensors, training=training, lineage=asdict(ancestry)))

        # Every process has read the folder by the time that the loop has met the others.
        loop = Loop(task, Schedule(steps, settings.val_every, settings.save_every, settings.seed), folder, describe)
        if self.earlier:
            loop.restore(self.earlier)
        say(f"Training {settings.method} on {settings.backbone} from step {loop.step} to {steps}, {about}.")
        if folder.is_writer and folder.entries and not folder.resumed:
            # TensorBoard writes and names its files itself, so the record does not list them.
            for events in (folder.path / LOG_FOLDER).glob("events.out.tfevents.*"):
                events.unlink()
        folder.begin(settings, pick_deciding_flags(settings))
        if folder.is_writer:
            folder.write_json(SETTINGS_FILE, as_json(settings))
        loop.run()
        processes.wait()
        say(f"Wrote {BEST} and {LAST} in {folder.path}")
        return folder.path


def pick_deciding_flags(settings: LoopSettings) -> dict[str, Any]:
    """The settings that a resumed run must share with its beginning."""
    return {name: value for name, value in as_json(settings).items() if name not in FREE_TO_CHANGE}


def count_steps(settings: LoopSettings, epoch: int) -> int:
    """The run's steps, where an epoch has `epoch` examples."""
    if settings.niter is not None:
        return settings.niter * math.ceil(epoch / settings.bsz)
    return DEFAULT_STEPS if settings.steps is None else settings.steps


def read_last(folder: Path) -> Checkpoint | None:
    if not (folder / LAST).exists():
        if (folder / BEST).exists():
            raise InputError(
                f"{folder} has no {LAST} to resume from. Start from its {BEST} with {spell_option('load')}."
            )
        return None
    checkpoint = Checkpoint.read(folder / LAST)
    if "training" not in checkpoint.sections:
        raise InputError(
            f"{folder / LAST} holds no training state. Start from it with {spell_option('load')}, in another folder."
        )
    return checkpoint
