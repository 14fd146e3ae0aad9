"""`fewshot closed-set evaluate`."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import replace

import numpy as np
import torch
from torch import Tensor

from episodes.catalog import find_closed_sets, open_closed_set
from episodes.dataset import Sample
from episodes.errors import InputError
from episodes.option_names import spell_option
from episodes.readers.closed_set.dataset import ClosedSet
from episodes.readers.closed_set.table import ClassTable
from episodes.readers.custom import CUSTOM
from fewshot.checkpoints.file import Checkpoint
from fewshot.checkpoints.seen import Seen, read_seen, unite
from fewshot.closed_set.ensemble import Ensemble
from fewshot.evaluation.examples import Example, find_extremes, make_thumbnail
from fewshot.evaluation.metrics import Scores, against_the_rest, confusion
from fewshot.evaluation.published import street_notes
from fewshot.evaluation.report import Section
from fewshot.evaluation.row import Row
from fewshot.evaluation.run import Evaluation, open_evaluation
from fewshot.evaluation.scoring import Progress, count_all
from fewshot.inference.logits import winners
from fewshot.runs import kinds
from fewshot.runs.console import say
from fewshot.settings import ClosedSetEvaluateSettings


def evaluate_command(settings: ClosedSetEvaluateSettings) -> list[Section]:
    with open_evaluation(kinds.CLOSED_SET_EVALUATE, settings) as run:
        return evaluate_in(run, settings)


def evaluate_in(run: Evaluation, settings: ClosedSetEvaluateSettings) -> list[Section]:
    checkpoints = [Checkpoint.read(path) for path in settings.load]
    ensemble = Ensemble.load(settings, checkpoints=checkpoints)
    architecture = ensemble.model.architecture
    targets = open_targets(settings, ensemble.table)
    trained = [checkpoint.training_settings for checkpoint in checkpoints]
    benchmarks = [benchmark for benchmark, _ in targets]
    seen = unite(read_seen(each, path, benchmarks) for each, path in zip(checkpoints, settings.load, strict=True))
    del checkpoints  # Their weights and optimizers would stay in memory beside the networks.

    def make_row(target: ClosedSet) -> Row:
        return Row(
            benchmark=target.name,
            nshot=0,
            unit="images",
            matching_advice="Evaluate on its data, and on none that either network was trained on.",
            runs=[len(target.samples)],
            images=[(sample,) for sample in target.samples],
            class_names=[ensemble.table.names[index] for index in architecture.options["scored"]],
            score_size=None,
            notes=[*target.notes, *street_notes(target.name, trained)],
            score=lambda title, progress: score_images(ensemble, target, title, settings.nworker, progress),
            true_pixels=lambda index: count_true_pixels(target.samples[index], ensemble),
            examples=lambda scores: make_examples(ensemble, target, scores),
        )

    rows = [make_row(leave_out_seen(target, benchmark, seen)) for benchmark, target in targets]
    run.begin(rows, architecture, [model.network for model in ensemble.models], ensemble.model.compute)
    return run.complete()


def open_targets(settings: ClosedSetEvaluateSettings, classes: ClassTable) -> list[tuple[str, ClosedSet]]:
    """Each with the benchmark that it is, since the name of one's own is its folder's."""
    held = {path: find_closed_sets(path) for path in settings.datapath}
    wanted: list[tuple] = [(path, name) for path, names in held.items() for name in names or (None,)]
    if settings.benchmark:
        # One that no folder holds is tried in the first, whose error shows the expected layout.
        missing = [name for name in settings.benchmark if not any(name in names for names in held.values())]
        wanted = [(path, name) for path in list(held)[:1] for name in missing] + wanted
        wanted = [(path, name) for path, name in wanted if name in settings.benchmark]
    if not wanted:
        raise InputError(f"Give {spell_option('datapath')} at least one folder.")
    targets = [open_closed_set(path, "test", name, settings.label_options, classes) for path, name in wanted]
    repeats = Counter(target.name for target in targets)
    return [
        (name or CUSTOM, replace(target, name=f"{target.name} in {path}") if repeats[target.name] > 1 else target)
        for target, (path, name) in zip(targets, wanted, strict=True)
    ]


def leave_out_seen(target: ClosedSet, benchmark: str, seen: Seen) -> ClosedSet:
    trained_on = seen.among(benchmark, target.samples)
    if not trained_on:
        return target
    kept = tuple(sample for sample in target.samples if sample.id not in trained_on)
    if not kept:
        raise InputError(
            f"The network was trained on every image of {target.name}. Give {spell_option('datapath')} other images."
        )
    note = f"left out {len(trained_on):,} of the {len(target.samples):,} images, as the network was trained on them"
    say(f"{target.name}: {note}.")
    return replace(target, samples=kept, notes=(*target.notes, note))


def count_true_pixels(sample: Sample, ensemble: Ensemble) -> np.ndarray:
    """→ [scored classes, 2]: the pixels of the other classes, and of this one."""
    classes = len(ensemble.table.names)
    pixels = np.bincount(sample.read(None)[1].ravel(), minlength=classes)[:classes]
    return np.column_stack([pixels.sum() - pixels, pixels])[ensemble.model.architecture.options["scored"]]


def score_images(
    ensemble: Ensemble,
    target: ClosedSet,
    description: str,
    workers: int | None = None,
    progress: Progress | None = None,
) -> Scores:
    """Each image's counts for each scored class, at its label's own size."""
    names, scored = ensemble.table.names, ensemble.model.architecture.options["scored"]

    def load(samples: Sequence[Sample]) -> tuple[Tensor, Tensor]:
        image, labels = samples[0].read(None)
        return ensemble.view(image), torch.tensor(labels)

    def count(loaded: tuple[Tensor, Tensor]) -> Tensor:
        view, truth = loaded
        predicted = winners(ensemble.logits(view), truth.shape)
        counts = confusion(predicted[None], ensemble.model.compute.move(truth)[None], len(names))
        return against_the_rest(counts)[:, scored]

    counts = count_all(
        target.samples, load, count, (len(scored), 2, 2), description, workers=workers, progress=progress
    )
    return Scores(np.tile(np.array(names)[scored], (len(counts), 1)), counts)


def make_examples(ensemble: Ensemble, target: ClosedSet, scores: Scores) -> list[Example]:
    chosen = []
    for rank, index, score in find_extremes(scores):
        image, truth = target.samples[index].read(None)
        predicted = ensemble.logits(ensemble.view(image)).argmax(dim=0).byte().cpu().numpy()
        # Overlays count classes from 1, and void wraps round to 0, which they leave alone.
        shown = {"image": np.zeros_like(truth), "truth": truth + np.uint8(1), "prediction": predicted + np.uint8(1)}
        pictures = {caption: make_thumbnail(image, labels, ensemble.table.colours) for caption, labels in shown.items()}
        chosen.append(Example(rank, target.samples[index].id, score, pictures))
    return chosen
