"""`fewshot closed-set train` and `revt`."""

from dataclasses import asdict, replace
from pathlib import Path

from timm.layers import convert_sync_batchnorm

from episodes.augment import make_recipe
from episodes.errors import InputError
from episodes.scenes import find_scene_sets, open_scenes
from fewshot.checkpoints.seen import record_seen
from fewshot.closed_set.crops import Crops, chosen_classes, suitable_size
from fewshot.closed_set.model import load_model, new_model
from fewshot.closed_set.task import RATES, SceneTask
from fewshot.runs import kinds, processes
from fewshot.runs.console import say
from fewshot.settings import ClosedSetRevtSettings, ClosedSetTrainSettings
from fewshot.training.loop import BEST
from fewshot.training.revt import open_members_folder, train_and_merge
from fewshot.training.run import TrainingRun, deciding, length, open_training
from hypercorr.normalizers import match_pretrained

VALIDATION_IMAGES = 200
MATCHED_CROPS = 16


def train_command(settings: ClosedSetTrainSettings) -> Path:
    with open_training(kinds.CLOSED_SET_TRAIN, settings) as run:
        return train_in(run, settings)


def train_in(run: TrainingRun, settings: ClosedSetTrainSettings) -> Path:
    if settings.bsz < 2 * processes.count():
        raise InputError("BatchNorm needs at least two crops in each process. Raise --bsz.")
    recipe = make_recipe(settings.recipe, settings.mixing_pictures)
    settings = replace(settings, datapath=settings.datapath.resolve(), logpath=run.folder.path)

    model, encoder = load_model(replace(settings, load=run.start)) if run.start else None, None
    where = (settings.benchmark, settings.label_options)
    source = open_scenes(settings.datapath, "train", *where, model.classes if model else None)
    if model is None:
        if len(source.classes.names) < 2:
            raise InputError(f"The masks of {settings.datapath} show only one class. A network needs at least two.")
        sized = replace(settings, size=settings.size or suitable_size(source))
        chosen = chosen_classes(source) if settings.normalizer else []
        model, encoder = new_model(sized, source.classes, source.scored, chosen, settings.seed)
        if encoder and "normalizer" in model.architecture.options:
            plain = Crops(source, model.architecture.size, make_recipe("a3"), seed=0)
            match_pretrained(model.network, model.logits, plain.batch(range(MATCHED_CROPS))[0])
    if processes.count() > 1 and model.compute.device.type == "cuda":
        # Torch's own converter drops the activations that timm fuses into its BatchNorm layers.
        convert_sync_batchnorm(model.network)
    held_out = open_scenes(settings.datapath, "val", *where, model.classes)
    held_out = replace(held_out, scenes=held_out.scenes[:: 1 + len(held_out.scenes) // VALIDATION_IMAGES])
    for note in source.notes:
        say(f"{source.name}: {note}")
    if not held_out.scenes:
        say(f"{source.name} has too few images to hold any out, so {BEST} will be the last weights.")

    built = asdict(model.architecture)
    settings = replace(
        settings,
        **{name: built[name] for name in ("method", "backbone", "size")},
        benchmark=settings.benchmark or find_scene_sets(settings.datapath)[0],
        normalizer=built["options"].get("normalizer"),
        ignore_index=model.classes.ignore_index if settings.ignore_index is None else settings.ignore_index,
        steps=length(settings, len(source.scenes)),
        niter=None,
        lr=settings.lr or RATES[settings.optimizer],
    )
    task = SceneTask(model, Crops(source, built["size"], recipe, settings.seed), held_out, settings)
    data = f"{len(source.scenes)} images and {len(model.classes.names)} classes of {source.name}"
    about = f"on {data} ({model.compute.device}, {model.compute.precision})"
    taught = source.scenes if settings.steps else ()
    saved = record_seen(model.checkpoint, run.start, str(settings.benchmark), taught)
    return run.train(task, saved, settings, about, encoder)


def revt_command(settings: ClosedSetRevtSettings) -> Path:
    if not (settings.pretrained or settings.backbone_weights or settings.load):
        raise InputError("The members must start from one pretrained encoder. Leave --no-pretrained out.")
    with open_members_folder(kinds.CLOSED_SET_REVT, settings, settings.recipes) as folder:
        folder.begin(settings, deciding(settings))
        member = settings.as_kind(ClosedSetTrainSettings)
        return train_and_merge(train_command, member, settings.recipes, folder, recalibrate=settings.datapath)
