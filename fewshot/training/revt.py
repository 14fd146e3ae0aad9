"""`fewshot revt`: the whole recipe, in one resumable command."""

from collections.abc import Callable
from dataclasses import replace
from pathlib import Path
from typing import Any, TypeVar

from episodes.augment import make_recipe
from episodes.errors import InputError
from fewshot.checkpoints.file import Checkpoint
from fewshot.merging.command import merge
from fewshot.runs import processes
from fewshot.runs.folder import choose_folder
from fewshot.settings import LoopSettings, MergeSettings, RevtSettings, TrainSettings
from fewshot.training.command import train
from fewshot.training.loop import LAST

MERGED = "merged.safetensors"
BRANCH_STEPS, BRANCH_RATE = 0.25, 0.1

Member = TypeVar("Member", bound=LoopSettings)


def revt(settings: RevtSettings) -> Path:
    """With a frozen backbone only heads can be averaged, so the members branch from a trained one."""
    folder = recipe_folder(settings)
    warm = folder / "warm-start" / LAST
    if settings.resume and any(folder.glob(f"1-*/{LAST}")) and warm.exists():
        done = Checkpoint.read(warm).sections["training"]["step"]
        if settings.steps not in (None, done):
            raise InputError(f"The members in {folder} branched off after --steps {done}. Resume with that.")
    else:
        train(settings.as_kind(TrainSettings, logpath=warm.parent))
    steps = settings.branch_steps or max(1, round(BRANCH_STEPS * Checkpoint.read(warm).sections["training"]["step"]))
    rate = settings.branch_lr or BRANCH_RATE * settings.lr
    branch = settings.as_kind(TrainSettings, load=warm, steps=steps, niter=None, lr=rate, seed=settings.seed + 1)
    return train_and_merge(train, branch, settings.recipes, folder)


def recipe_folder(settings: Any) -> Path:
    """Check what would otherwise fail only after the first training."""
    processes.join()
    if len(settings.recipes) < 2:
        raise InputError("--recipes needs at least two, such as a1 a4 a6.")
    for recipe in settings.recipes:
        make_recipe(recipe, settings.mixing_pictures)
    if not getattr(settings, "augment", True):
        raise InputError("The members differ by their augmentation. Leave --no-augment out.")
    if settings.resume and not settings.logpath:
        raise InputError("--resume needs the --logpath of the run to go on with.")
    folder = choose_folder(settings.logpath, "revt", settings.resume or settings.overwrite, "add --resume")
    return processes.from_writer(folder)


def train_and_merge(
    train: Callable[[Member], Path], settings: Member, recipes: tuple[str, ...], folder: Path, **options: Any
) -> Path:
    """Each member has its own recipe and seed. `options` are those of the merge."""
    members = tuple(
        train(replace(settings, recipe=recipe, seed=settings.seed + index, logpath=folder / f"{index + 1}-{recipe}"))
        for index, recipe in enumerate(recipes)
    )
    if processes.writes():
        merge(settings.as_kind(MergeSettings, checkpoints=members, out=folder / MERGED, overwrite=True, **options))
    return folder / MERGED
