"""`fewshot train`."""

import math
from dataclasses import replace
from pathlib import Path

from episodes.catalog import open_dataset
from episodes.errors import InputError
from episodes.sampler import Episode, Sampler, with_enough_images
from fewshot.checkpoint import Checkpoint
from fewshot.console import say
from fewshot.data import only_benchmark
from fewshot.feature_cache import attach_cache
from fewshot.model import build_model
from fewshot.run_folder import SETTINGS_FILE, choose_folder, recorded, write_json
from fewshot.settings import TrainSettings, flag
from fewshot.training.episodic import EpisodicTask
from fewshot.training.loop import BEST, LAST, Loop, Schedule

DEFAULT_STEPS = 4000
VALIDATION_EPISODES = 300
# What may differ on resuming: where things are and run, and how long the run is.
FREE_TO_CHANGE = {
    *("datapath", "logpath", "load", "backbone_weights"),
    *("device", "precision", "nworker", "cache_gb", "save_every"),
    *("steps", "niter"),
}


def train(settings: TrainSettings) -> Path:
    """Train, and return the folder that holds last.safetensors and best.safetensors."""
    if settings.steps is not None and settings.niter is not None:
        raise InputError("Give the length of the run as --steps or as --niter (epochs), not both.")
    if settings.resume and (settings.overwrite or not settings.logpath):
        raise InputError("--resume needs the --logpath of the run to go on with, and no --overwrite.")
    ways_out = "add --resume to go on with its run or --overwrite to replace it"
    folder = choose_folder(settings.logpath, "train", settings.resume or settings.overwrite, ways_out)
    earlier = earlier_run(folder) if settings.resume else None

    benchmark = settings.benchmark or only_benchmark(settings, "pascal")
    settings = replace(settings, benchmark=benchmark, datapath=settings.datapath.resolve(), logpath=folder)
    dataset = open_dataset(benchmark, settings.datapath, "train", settings.fold, settings.ignore_index)
    sampler = Sampler(dataset, settings.nshot, settings.seed)
    steps = DEFAULT_STEPS if settings.steps is None else settings.steps
    if settings.niter is not None:
        steps = settings.niter * math.ceil(len(sampler.pairs) / settings.bsz)
    val_episodes = min(VALIDATION_EPISODES, max(10, steps * settings.bsz // 10))
    if earlier:
        val_episodes = earlier.training_settings["val_episodes"]
    settings = replace(settings, steps=steps, niter=None, val_episodes=settings.val_episodes or val_episodes)
    validation = validation_episodes(settings)

    start = folder / LAST if earlier else settings.load
    method = settings.method or (None if start else "patnet")
    model = build_model(replace(settings, load=start, method=method), seed=settings.seed)
    built = model.architecture
    if not model.method.needs_training:
        raise InputError(f"{built.method} has nothing to train. Use it directly in `fewshot segment` or `evaluate`.")
    settings = replace(settings, method=built.method, backbone=built.backbone, size=built.size)
    if settings.views or not settings.augment:
        attach_cache(model.method.backbone, settings.cache_gb, len(dataset.samples) * max(1, settings.views))

    schedule = Schedule(steps, settings.lr, settings.val_every, settings.save_every)
    loop = Loop(EpisodicTask(model, sampler, validation, settings), schedule, folder)
    if earlier:
        refuse_changes(settings, earlier)
        loop.restore(earlier)
    elif settings.overwrite:
        for stale in (folder / LAST, folder / BEST, *folder.glob("tensorboard/events.out.*")):
            stale.unlink(missing_ok=True)
    say(
        f"Training {built.method} on {built.backbone} from step {loop.step} to {steps}, on {len(dataset.samples)} "
        f"images of {dataset.name} ({model.compute.device}, {model.compute.precision})."
    )
    write_json(folder / SETTINGS_FILE, recorded(settings))
    loop.run()
    say(f"Wrote {BEST} and {LAST} in {folder}")
    return folder


def validation_episodes(settings: TrainSettings) -> list[Episode]:
    """The same episodes at every validation. A `val` split never holds a test class."""
    name = str(settings.val_benchmark or settings.benchmark)
    dataset = open_dataset(name, settings.datapath, "val", settings.fold, settings.ignore_index)
    dataset = with_enough_images(dataset, settings.nshot)
    if not dataset.classes:
        say(f"{name} has too few held-out images to validate on, so {BEST} will be the last weights.")
        return []
    return Sampler(dataset, settings.nshot, seed=0).take(settings.val_episodes or VALIDATION_EPISODES)


def earlier_run(folder: Path) -> Checkpoint | None:
    if not (folder / LAST).exists():
        if (folder / BEST).exists():
            raise InputError(f"{folder} has no {LAST} to resume from. Start from its {BEST} with --load.")
        return None
    checkpoint = Checkpoint.read(folder / LAST)
    if "training" not in checkpoint.sections:
        raise InputError(f"{folder / LAST} holds no training state. Start from it with --load, in another folder.")
    return checkpoint


def refuse_changes(settings: TrainSettings, earlier: Checkpoint) -> None:
    training, now = earlier.sections["training"], recorded(settings)
    for name, value in training["settings"].items():
        if name not in FREE_TO_CHANGE and now.get(name, value) != value:
            raise InputError(
                f"The run in {settings.logpath} has {flag(name)} {value}, not {now[name]}. Resume it unchanged, or "
                "start from its checkpoint with --load, in another folder."
            )
    if training["step"] > now["steps"]:
        raise InputError(f"The run in {settings.logpath} is already at step {training['step']}. Raise --steps.")
