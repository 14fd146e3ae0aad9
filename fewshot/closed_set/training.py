"""`fewshot closed-set train` and `revt`."""

from dataclasses import asdict, replace
from pathlib import Path

from timm.layers import convert_sync_batchnorm

from episodes.augment import make_recipe
from episodes.catalog import find_closed_sets, open_closed_set
from episodes.errors import InputError
from episodes.option_names import spell_option
from episodes.readers.closed_set.dataset import ClosedSet
from fewshot.checkpoints.file import BEST, Checkpoint
from fewshot.closed_set.crops import Crops, choose_crop_size, choose_treated_classes
from fewshot.closed_set.network import ClosedSetModel, create_model, load_model
from fewshot.closed_set.recalibration import recalibrate
from fewshot.closed_set.task import RATES, ClosedSetTask
from fewshot.models.architecture import refuse_conflicts
from fewshot.runs import kinds, processes
from fewshot.runs.console import say
from fewshot.settings import ClosedSetRevtSettings, ClosedSetTrainSettings
from fewshot.training.revt import MERGED, leave_out_revt_flags, open_members_folder, train_and_merge
from fewshot.training.run import TrainingRun, count_steps, open_training, pick_deciding_flags
from hypercorr.compute import Compute
from hypercorr.normalizers import match_pretrained

# Enough to rank checkpoints, and to measure the ranges of a pretrained encoder's features.
VALIDATION_IMAGES = 200
MATCHED_CROPS = 16


def train_command(settings: ClosedSetTrainSettings) -> Path:
    with open_training(kinds.CLOSED_SET_TRAIN, settings) as run:
        return train_in(run, settings)


def train_in(run: TrainingRun, settings: ClosedSetTrainSettings) -> Path:
    if settings.bsz < 2 * processes.count():
        raise InputError(f"BatchNorm needs at least two crops in each process. Raise {spell_option('bsz')}.")
    recipe = make_recipe(settings.recipe, settings.mixing_pictures)
    settings = replace(settings, datapath=settings.datapath.resolve(), logpath=run.folder.path)

    model, encoder = load_start(run, settings), None
    source = open_closed_set(
        settings.datapath, "train", settings.benchmark, settings.label_options, model.table if model else None
    )
    if model is None:
        model, encoder = create_for(source, settings)
    if processes.count() > 1 and model.compute.device.type == "cuda":
        # Torch's own converter drops the activations that timm fuses into its BatchNorm layers.
        convert_sync_batchnorm(model.network)
    held_out = open_closed_set(settings.datapath, "val", settings.benchmark, settings.label_options, model.table)
    held_out = replace(held_out, samples=held_out.samples[:: 1 + len(held_out.samples) // VALIDATION_IMAGES])
    for note in source.notes:
        say(f"{source.name}: {note}")
    if not held_out.samples:
        say(f"{source.name} has too few images to hold any out, so {BEST} will be the last weights.")

    built = asdict(model.architecture)
    settings = replace(
        settings,
        **{name: built[name] for name in ("method", "backbone", "size")},
        benchmark=settings.benchmark or find_closed_sets(settings.datapath)[0],
        normalizer=built["options"].get("normalizer"),
        ignore_index=model.table.ignore_index if settings.ignore_index is None else settings.ignore_index,
        steps=count_steps(settings, len(source.samples)),
        niter=None,
        lr=settings.lr or RATES[settings.optimizer],
    )
    task = ClosedSetTask(model, Crops(source, built["size"], recipe, settings.seed), held_out, settings)
    data = f"{len(source.samples)} images and {len(model.table.names)} classes of {source.name}"
    about = f"on {data} ({model.compute.device}, {model.compute.precision})"
    return run.train(task, model.checkpoint, settings, source.samples, about, encoder)


def load_start(run: TrainingRun, settings: ClosedSetTrainSettings) -> ClosedSetModel | None:
    if not (run.start and run.start_file):
        return None
    compute = Compute.choose(settings.device, settings.precision)
    model = load_model(run.start, run.start_file, compute, settings.normalizer, settings.size)
    refuse_conflicts(replace(settings, load=run.start_file), model.architecture, own_module=False)
    return model


def create_for(source: ClosedSet, settings: ClosedSetTrainSettings) -> tuple[ClosedSetModel, str | None]:
    """As `create_model`, with the size and the normalizers suited to the source."""
    if len(source.table.names) < 2:
        raise InputError(f"The masks of {settings.datapath} show only one class. A network needs at least two.")
    sized = replace(settings, size=settings.size or choose_crop_size(source))
    chosen = choose_treated_classes(source) if settings.normalizer else []
    model, encoder = create_model(sized, source.table, source.scored, chosen, settings.seed)
    if encoder and "normalizer" in model.architecture.options:
        plain = Crops(source, model.architecture.size, make_recipe("a3"), seed=0)
        match_pretrained(model.network, model.logits, plain.batch(range(MATCHED_CROPS))[0])
    return model, encoder


def revt_command(settings: ClosedSetRevtSettings) -> Path:
    if not (settings.pretrained or settings.backbone_weights or settings.load):
        raise InputError(
            f"The members must start from one pretrained encoder. Leave {spell_option('pretrained')} turned on."
        )
    with open_members_folder(kinds.CLOSED_SET_REVT, settings, settings.recipes) as folder:
        folder.begin(settings, pick_deciding_flags(settings))

        def finish(merged: Checkpoint) -> Checkpoint:
            compute = Compute.choose(settings.device, settings.precision)
            return recalibrate(merged, folder.path / MERGED, settings.datapath, compute)

        member = leave_out_revt_flags(settings, ClosedSetTrainSettings)
        return train_and_merge(train_command, member, settings.recipes, folder, finish)
