"""Every episode of an evaluation, fixed before any is run so that bad input shows at once."""

from dataclasses import dataclass, replace

from episodes.catalog import choose_benchmarks, open_dataset, pack_notice
from episodes.dataset import Dataset, Sample
from episodes.errors import InputError
from episodes.option_names import spell_option
from episodes.readers.custom import CUSTOM
from episodes.sampling.episode_list import EpisodeList, Runs
from episodes.sampling.sampler import Episode, Sampler
from fewshot.checkpoints.file import Checkpoint
from fewshot.checkpoints.seen import Seen, read_seen
from fewshot.evaluation.duplicates import find_originals
from fewshot.evaluation.published import ALL_CLASSES_FOLD, official_episodes, source_notes
from fewshot.models.shipped import with_shipped_weights
from fewshot.runs.console import say
from fewshot.settings import EvaluateSettings


@dataclass(frozen=True)
class Target:
    """A data set, and what keeps some of its episodes from being a fair test."""

    dataset: Dataset
    trained_on: set[str]
    """The ids of the images that the checkpoint was trained on."""
    originals: dict[str, str]
    """For each exact copy of an image, that image's id."""

    def original(self, sample: Sample) -> str:
        return self.originals.get(sample.id, sample.id)

    def is_fair(self, episode: Episode) -> bool:
        is_given_away = self.original(episode.query) in map(self.original, episode.supports)
        return episode.query.id not in self.trained_on and not is_given_away

    @property
    def empty_images(self) -> list[Sample]:
        """Those of one's own images that show no class."""
        samples = self.dataset.samples if self.dataset.name == CUSTOM else ()
        left_out = {*self.trained_on, *self.originals}
        return [sample for sample in samples if not sample.classes and sample.id not in left_out]


@dataclass(frozen=True)
class Plan:
    checkpoint: Checkpoint | None
    """The one to score, which decides what is a fair test."""
    fold: int
    targets: dict[str, Target]
    sets: dict[tuple[str, int], Runs]

    @property
    def images(self) -> int:
        episodes = (episode for runs in self.sets.values() for run in runs for episode in run)
        return len({id(sample) for episode in episodes for sample in (episode.query, *episode.supports)})


def make_plan(settings: EvaluateSettings) -> Plan:
    replay = EpisodeList(settings.replay) if settings.replay else None
    names = [name for name, _ in replay.sets] if replay else choose_benchmarks(settings.benchmark, settings.datapath)
    checkpoint, trained, seen = None, {}, Seen()
    if weights := with_shipped_weights(settings).load:
        checkpoint = Checkpoint.read(weights)
        trained, seen = checkpoint.training_settings, read_seen(checkpoint, weights, names)
    trained_fold = trained.get("fold") if trained.get("benchmark") == "pascal" else None
    folds = (replay.fold if replay else None, settings.fold, trained_fold, ALL_CLASSES_FOLD)
    fold = next(each for each in folds if each is not None)

    plan = Plan(checkpoint, fold, {}, {})
    for name in dict.fromkeys(names):
        dataset = open_dataset(name, settings.datapath, "test", fold, settings.label_options)
        dataset = replace(dataset, notes=(*dataset.notes, *source_notes(name, fold, trained)))
        if dataset.stored_size:
            say(pack_notice(dataset, settings.datapath))
        plan.targets[name] = target = inspect_target(dataset, seen)
        if replay:
            for key in replay.sets:
                if key[0] == name:
                    plan.sets[key] = keep_fair(replay.runs(*key, dataset), target)
        else:
            for shots in settings.nshot:
                plan.sets[name, shots] = draw_runs(target, shots, settings)
    return plan


def inspect_target(dataset: Dataset, seen: Seen) -> Target:
    name = dataset.name
    if dataset.skipped:
        say(f"{name}: skipped {len(dataset.skipped)} item(s); `fewshot data check` says why.")
    trained_on = seen.among(name, dataset.samples)
    # A benchmark's episodes are fixed by its protocol, copies and all.
    originals = find_originals(dataset.samples) if name == CUSTOM else {}
    notes = []
    if trained_on:
        share = f"{len(trained_on):,} of the {len(dataset.samples):,} images"
        notes.append(f"the checkpoint was trained on {share}, which serve only as supports")
    if originals:
        copy, original = next(iter(originals.items()))
        notes.append(
            f"{len(originals):,} image(s) are copies, as {copy} is of {original}, and never support each other"
        )
    for note in notes:
        say(f"{name}: {note}.")
    return Target(replace(dataset, notes=(*dataset.notes, *notes)), trained_on, originals)


def draw_runs(target: Target, shots: int, settings: EvaluateSettings) -> Runs:
    count = settings.episodes or official_episodes(target.dataset.name)
    seeds = range(settings.seed, settings.seed + settings.runs)
    return [Sampler(target.dataset, shots, seed, target.trained_on, target.originals).take(count) for seed in seeds]


def keep_fair(runs: Runs, target: Target) -> Runs:
    """Replayed runs, without the episodes whose answer the model has been shown."""
    kept = [list(filter(target.is_fair, run)) for run in runs]
    why = "the checkpoint was trained on the query, or a support is a copy of it"
    if not all(kept):
        raise InputError(
            f"In every replayed episode of a run of {target.dataset.name}, {why}. Leave {spell_option('replay')} out."
        )
    if left_out := sum(map(len, runs)) - sum(map(len, kept)):
        say(f"{target.dataset.name}: left out {left_out:,} replayed episode(s) in which {why}.")
    return kept
