"""`fewshot closed-set evaluate`."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import replace

import numpy as np
import torch
from torch import Tensor

from episodes.errors import InputError
from episodes.readers.custom import CUSTOM
from episodes.scenes import ClassTable, Scene, SceneSet, find_scene_sets, open_scenes
from fewshot.checkpoints.file import Checkpoint
from fewshot.checkpoints.seen import Seen, read_seen, unite
from fewshot.closed_set.segmenter import Ensemble
from fewshot.evaluation.examples import Example, extremes, thumbnail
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
    ensemble = Ensemble.open(settings)
    architecture = ensemble.model.architecture
    targets = open_targets(settings, ensemble.classes)
    trained, seen = [], Seen()
    for path in settings.load:
        checkpoint = Checkpoint.read(path)
        trained.append(checkpoint.training_settings)
        seen = unite([seen, read_seen(checkpoint, path, [benchmark for benchmark, _ in targets])])

    def row(target: SceneSet) -> Row:
        return Row(
            benchmark=target.name,
            nshot=0,
            runs=[len(target.scenes)],
            images=[(scene,) for scene in target.scenes],
            class_names=[ensemble.classes.names[index] for index in architecture.options["scored"]],
            score_size=None,
            notes=[*target.notes, *street_notes(target.name, trained)],
            score=lambda title, progress: score_scenes(ensemble, target, title, settings.nworker, progress),
            true_pixels=lambda index: count_true_pixels(target.scenes[index], ensemble),
            examples=lambda scores: examples(ensemble, target, scores),
        )

    rows = [row(without_seen(target, benchmark, seen)) for benchmark, target in targets]
    run.begin(rows, architecture, [model.network for model in ensemble.models], ensemble.model.compute)
    return run.complete()


def open_targets(settings: ClosedSetEvaluateSettings, classes: ClassTable) -> list[tuple[str, SceneSet]]:
    """Each with the benchmark that it is, since the name of one's own is its folder's."""
    held = {path: find_scene_sets(path) for path in settings.datapath}
    wanted: list[tuple] = [(path, name) for path, names in held.items() for name in names or (None,)]
    if settings.benchmark:
        # One that no folder holds is tried in the first, whose error shows the expected layout.
        missing = [name for name in settings.benchmark if not any(name in names for names in held.values())]
        wanted = [(path, name) for path in list(held)[:1] for name in missing] + wanted
        wanted = [(path, name) for path, name in wanted if name in settings.benchmark]
    if not wanted:
        raise InputError("Give --datapath at least one folder.")
    targets = [open_scenes(path, "test", name, settings.label_options, classes) for path, name in wanted]
    repeats = Counter(target.name for target in targets)
    return [
        (name or CUSTOM, replace(target, name=f"{target.name} in {path}") if repeats[target.name] > 1 else target)
        for target, (path, name) in zip(targets, wanted, strict=True)
    ]


def without_seen(target: SceneSet, benchmark: str, seen: Seen) -> SceneSet:
    trained_on = seen.among(benchmark, target.scenes)
    if not trained_on:
        return target
    kept = tuple(scene for scene in target.scenes if scene.id not in trained_on)
    if not kept:
        raise InputError(f"The network was trained on every image of {target.name}. Give --datapath other images.")
    note = f"left out {len(trained_on):,} of the {len(target.scenes):,} images, as the network was trained on them"
    say(f"{target.name}: {note}.")
    return replace(target, scenes=kept, notes=(*target.notes, note))


def count_true_pixels(scene: Scene, ensemble: Ensemble) -> np.ndarray:
    """→ [scored classes, 2]: the pixels of the other classes, and of this one."""
    classes = len(ensemble.classes.names)
    pixels = np.bincount(scene.read()[1].ravel(), minlength=classes)[:classes]
    return np.column_stack([pixels.sum() - pixels, pixels])[ensemble.model.architecture.options["scored"]]


def score_scenes(
    ensemble: Ensemble, target: SceneSet, description: str, workers: int | None = None, progress: Progress | None = None
) -> Scores:
    """Each image's counts for each scored class, at its label's own size."""
    names, scored = ensemble.classes.names, ensemble.model.architecture.options["scored"]

    def load(scenes: Sequence[Scene]) -> tuple[Tensor, Tensor]:
        image, labels = scenes[0].read()
        return ensemble.view(image), torch.tensor(labels)

    def count(loaded: tuple[Tensor, Tensor]) -> Tensor:
        view, truth = loaded
        predicted = winners(ensemble.logits(view), truth.shape)
        counts = confusion(predicted[None], ensemble.model.compute.move(truth)[None], len(names))
        return against_the_rest(counts)[:, scored]

    counts = count_all(target.scenes, load, count, (len(scored), 2, 2), description, workers=workers, progress=progress)
    return Scores(np.tile(np.array(names)[scored], (len(counts), 1)), counts)


def examples(ensemble: Ensemble, target: SceneSet, scores: Scores) -> list[Example]:
    chosen = []
    for rank, index, score in extremes(scores):
        image, truth = target.scenes[index].read()
        predicted = ensemble.logits(ensemble.view(image)).argmax(dim=0).byte().cpu().numpy()
        # Overlays count classes from 1, and void wraps round to 0, which they leave alone.
        shown = {"image": np.zeros_like(truth), "truth": truth + np.uint8(1), "prediction": predicted + np.uint8(1)}
        pictures = {caption: thumbnail(image, labels, ensemble.classes.colours) for caption, labels in shown.items()}
        chosen.append(Example(rank, target.scenes[index].id, score, pictures))
    return chosen
