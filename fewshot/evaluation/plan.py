"""Every episode of an evaluation, fixed before any is run so that bad input shows at once."""

from dataclasses import dataclass, replace
from typing import Any

from episodes.catalog import open_dataset
from episodes.dataset import Dataset
from episodes.label_options import LabelOptions
from episodes.readers.custom import CUSTOM
from episodes.sampling.episode_list import EpisodeList, Runs
from episodes.sampling.sampler import Sampler
from fewshot.checkpoints.file import Checkpoint
from fewshot.cli.data import chosen_benchmarks
from fewshot.evaluation.published import ALL_CLASSES_FOLD, official_episodes, source_notes
from fewshot.models.shipped import with_shipped_weights
from fewshot.runs.console import say
from fewshot.settings import EvaluateSettings


@dataclass(frozen=True)
class Plan:
    fold: int
    datasets: dict[str, Dataset]
    sets: dict[tuple[str, int], Runs]

    @property
    def images(self) -> int:
        episodes = (episode for runs in self.sets.values() for run in runs for episode in run)
        return len({id(sample) for episode in episodes for sample in (episode.query, *episode.supports)})


def make_plan(settings: EvaluateSettings) -> Plan:
    replay = EpisodeList(settings.replay) if settings.replay else None
    weights = with_shipped_weights(settings).load
    trained = Checkpoint.read(weights).training_settings if weights else {}
    trained_fold = trained["fold"] if trained.get("benchmark") == "pascal" else None
    folds = (replay.fold if replay else None, settings.fold, trained_fold, ALL_CLASSES_FOLD)
    fold = next(each for each in folds if each is not None)
    names = [name for name, _ in replay.sets] if replay else chosen_benchmarks(settings.benchmark, settings)

    plan = Plan(fold, {}, {})
    for name in dict.fromkeys(names):
        dataset = open_dataset(name, settings.datapath, "test", fold, settings.label_options)
        if dataset.skipped:
            say(f"{name}: skipped {len(dataset.skipped)} item(s); `fewshot data check` says why.")
        plan.datasets[name] = replace(dataset, notes=(*dataset.notes, *source_notes(name, fold, trained)))
        if replay:
            plan.sets.update({key: replay.runs(*key, dataset) for key in replay.sets if key[0] == name})
            continue
        seen = trained_images(settings, trained) if name == CUSTOM else set()
        if any(sample.id in seen for sample in dataset.samples):
            say("The checkpoint was trained on this folder, so only the images that it held out are queries.")
        count = settings.episodes or official_episodes(name)
        seeds = range(settings.seed, settings.seed + settings.runs)
        for shots in settings.nshot:
            plan.sets[name, shots] = [Sampler(dataset, shots, seed, seen).take(count) for seed in seeds]
    return plan


def trained_images(settings: EvaluateSettings, trained: dict[str, Any]) -> set[str]:
    """A user's folder with no test/ is all test data, except to a checkpoint that was trained on part of it."""
    if trained.get("benchmark") != CUSTOM or trained["datapath"] != str(settings.datapath.resolve()):
        return set()
    dataset = open_dataset(
        CUSTOM, settings.datapath, "train", options=LabelOptions(ignore_index=trained["ignore_index"])
    )
    return {sample.id for sample in dataset.samples}
