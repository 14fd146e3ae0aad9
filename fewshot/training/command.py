"""`fewshot train`."""

from dataclasses import replace
from pathlib import Path

from episodes.augment import make_recipe
from episodes.catalog import choose_one_benchmark, open_dataset, pack_notice
from episodes.errors import InputError
from episodes.option_names import spell_option
from episodes.sampling.loader import Augmentation
from episodes.sampling.sampler import Episode, Sampler, with_enough_images
from fewshot.checkpoints.file import BEST
from fewshot.models.build import build_trainable
from fewshot.models.feature_cache import attach_cache
from fewshot.runs import kinds
from fewshot.runs.console import say
from fewshot.settings import TrainSettings
from fewshot.training.episodic import EpisodicTask
from fewshot.training.meta import import_learn2learn
from fewshot.training.run import TrainingRun, count_steps, open_training

VALIDATION_EPISODES = 300
# A short run validates on one episode for every ten that it trains on, so that validating stays a small part of it.
TRAINED_PER_VALIDATED, FEWEST_VALIDATION_EPISODES = 10, 10


def train(settings: TrainSettings) -> Path:
    """Train, and return the folder that holds last.safetensors and best.safetensors."""
    with open_training(kinds.TRAIN, settings) as run:
        return train_in(run, settings)


def train_in(run: TrainingRun, settings: TrainSettings) -> Path:
    if settings.meta:
        import_learn2learn()
    if not settings.augment and settings.recipe != "default":
        raise InputError(
            f"Without augmentation, nothing is left of {spell_option('recipe', settings.recipe)}. Give one or the "
            "other."
        )
    recipe = make_recipe(settings.recipe, settings.mixing_pictures)

    benchmark = settings.benchmark or choose_one_benchmark(settings.datapath, "pascal")
    settings = replace(settings, benchmark=benchmark, datapath=settings.datapath.resolve(), logpath=run.folder.path)
    dataset = open_dataset(benchmark, settings.datapath, "train", settings.fold, settings.label_options)
    if dataset.stored_size:
        say(pack_notice(dataset, settings.datapath))
    sampler = Sampler(dataset, settings.nshot, settings.seed)
    steps = count_steps(settings, len(sampler.pairs))
    val_episodes = max(FEWEST_VALIDATION_EPISODES, steps * settings.bsz // TRAINED_PER_VALIDATED)
    val_episodes = min(VALIDATION_EPISODES, val_episodes)
    if run.earlier:
        val_episodes = run.earlier.training_settings.get("val_episodes", val_episodes)
    settings = replace(settings, steps=steps, niter=None, val_episodes=settings.val_episodes or val_episodes)
    validation = draw_validation_episodes(settings)

    method = settings.method or (None if run.start else "patnet")
    asked = replace(settings, load=run.start_file, method=method)
    model = build_trainable(asked, seed=settings.seed, meta=bool(settings.meta), checkpoint=run.start)
    model = replace(model, architecture=replace(model.architecture, tfi=None, tfi_lr=None))
    built = model.architecture
    if not model.method.needs_training:
        raise InputError(f"{built.method} has nothing to train. Use it directly in `fewshot segment` or `evaluate`.")
    normalizer = built.options.get("normalizer")
    settings = replace(settings, method=built.method, backbone=built.backbone, size=built.size, normalizer=normalizer)
    if settings.views or not settings.augment:
        attach_cache(model.method.backbone, settings.cache_gb, len(dataset.samples) * max(1, settings.views))

    augmentation = Augmentation(settings.seed, settings.views, recipe) if settings.augment else None
    task = EpisodicTask(model, sampler, augmentation, validation, settings)
    about = f"on {len(dataset.samples)} images of {dataset.name} ({model.compute.device}, {model.compute.precision})"
    taught = [sample for sample in dataset.samples if sample.classes]
    return run.train(task, model.checkpoint, settings, taught, about)


def draw_validation_episodes(settings: TrainSettings) -> list[Episode]:
    """The same episodes at every validation. A `val` split never holds a test class."""
    name = str(settings.val_benchmark or settings.benchmark)
    dataset = open_dataset(name, settings.datapath, "val", settings.fold, settings.label_options)
    if dataset.stored_size and name != settings.benchmark:
        say(pack_notice(dataset, settings.datapath))
    dataset = with_enough_images(dataset, settings.nshot)
    if not dataset.classes:
        say(f"{name} has too few held-out images to validate on, so {BEST} will be the last weights.")
        return []
    return Sampler(dataset, settings.nshot, seed=0).take(settings.val_episodes or VALIDATION_EPISODES)
