"""`fewshot revt`: the whole recipe, in one resumable command."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import fields, replace
from pathlib import Path
from typing import TypeVar

from episodes.augment import make_recipe
from episodes.errors import InputError
from episodes.option_names import spell_option
from fewshot.checkpoints.file import LAST, Checkpoint
from fewshot.checkpoints.merging.merge import merge_checkpoints
from fewshot.runs import kinds, processes
from fewshot.runs.console import say
from fewshot.runs.kinds import RunKind
from fewshot.runs.run_folder import RunFolder, name_new_folder, open_run_folder
from fewshot.settings import LoopSettings, MergeSettings, RevtSettings, TrainSettings
from fewshot.training.command import train
from fewshot.training.run import pick_deciding_flags

MERGED = "merged.safetensors"
# As shares of the warm start's. Branches must stay close to each other for their mean to work.
BRANCH_STEPS, BRANCH_RATE = 0.25, 0.1

Member = TypeVar("Member", bound=LoopSettings)


def revt(settings: RevtSettings) -> Path:
    """With a frozen backbone only heads can be averaged, so the members branch from a trained one."""
    if not settings.augment:
        raise InputError("The members differ by their augmentation. Leave it turned on.")
    with open_members_folder(kinds.REVT, settings, settings.recipes) as folder:
        warm = folder.path / "warm-start" / LAST
        has_branched = settings.resume and warm.exists() and any(folder.path.glob(f"1-*/{LAST}"))
        if has_branched and settings.steps not in (None, done := read_steps(warm)):
            raise InputError(
                f"The members in {folder.path} branched off after {spell_option('steps', done)}. Resume with that."
            )
        folder.begin(settings, pick_deciding_flags(settings))
        member = leave_out_revt_flags(settings, TrainSettings)
        if not has_branched:
            train(replace(member, logpath=warm.parent))
        steps = settings.branch_steps or max(1, round(BRANCH_STEPS * read_steps(warm)))
        rate = settings.branch_lr or BRANCH_RATE * settings.lr
        branch = replace(member, load=warm, steps=steps, niter=None, lr=rate, seed=settings.seed + 1)
        return train_and_merge(train, branch, settings.recipes, folder)


def leave_out_revt_flags(settings: Member, training: type[Member]) -> Member:
    """A member is an ordinary run of `training`, and must record only the flags of one."""
    return training(**{field.name: getattr(settings, field.name) for field in fields(training)})


def read_steps(checkpoint: Path) -> int:
    return int(Checkpoint.read(checkpoint).sections["training"]["step"])


@contextmanager
def open_members_folder(kind: RunKind, settings: LoopSettings, recipes: tuple[str, ...]) -> Iterator[RunFolder]:
    """Check what would otherwise fail only after the first training."""
    processes.join(settings.device)
    if len(recipes) < 2:
        raise InputError(f"{spell_option('recipes')} needs at least two, such as a1 a4 a6.")
    for recipe in recipes:
        make_recipe(recipe, settings.mixing_pictures)
    # Every process reads the members, so all need the same name for a new folder.
    path = settings.logpath or (None if settings.resume else processes.from_writer(name_new_folder(kind.command)))
    with open_run_folder(kind, path, resume=settings.resume, overwrite=settings.overwrite) as folder:
        folder.refuse_foreign([MERGED])
        yield folder


def train_and_merge(
    train: Callable[[Member], Path],
    settings: Member,
    recipes: tuple[str, ...],
    folder: RunFolder,
    finish: Callable[[Checkpoint], Checkpoint] | None = None,
) -> Path:
    """Each member has its own recipe and seed. `finish` may rework their mean before it is written."""
    members = []
    for index, recipe in enumerate(recipes):
        logpath = folder.path / f"{index + 1}-{recipe}"
        members.append(train(replace(settings, recipe=recipe, seed=settings.seed + index, logpath=logpath)))
    out = folder.path / MERGED
    if folder.is_writer:
        merged = merge_checkpoints(MergeSettings(checkpoints=tuple(members), out=out))
        with folder.write(MERGED) as partial:
            (finish(merged) if finish else merged).save(partial)
        say(f"Wrote the mean of the {len(members)} members to {out}")
    return out
