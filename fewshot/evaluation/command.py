"""`fewshot evaluate`."""

import time
from dataclasses import asdict, dataclass, replace

from episodes.catalog import open_dataset
from episodes.dataset import Dataset
from episodes.episode_list import EpisodeList, Runs, write_episode_list
from episodes.loader import Loader
from episodes.readers.custom import CUSTOM
from episodes.sampler import Sampler
from fewshot.console import say
from fewshot.data import chosen_benchmarks
from fewshot.evaluation import results
from fewshot.evaluation.metrics import Scores
from fewshot.evaluation.report import Section, examples, write_report
from fewshot.evaluation.scoring import score_episodes
from fewshot.feature_cache import attach_cache
from fewshot.model import Model, build_model
from fewshot.run_folder import choose_folder, recorded, write_json
from fewshot.settings import BENCHMARK_SIZE, EvaluateSettings

EPISODES = {"fss": 2400, "pascal": 1000}
USUAL_EPISODES = 1200
ALL_CLASSES_FOLD = 4
DECODED_IMAGE_BYTES = 2 * 10**9


@dataclass(frozen=True)
class Plan:
    """Every episode of an evaluation, fixed before any is run so that bad input shows at once."""

    fold: int
    datasets: dict[str, Dataset]
    sets: dict[tuple[str, int], Runs]

    @property
    def images(self) -> int:
        episodes = (episode for runs in self.sets.values() for run in runs for episode in run)
        return len({id(sample) for episode in episodes for sample in (episode.query, *episode.supports)})


def evaluate(settings: EvaluateSettings) -> list[Section]:
    """Score the model, write results.json, episodes.json and report.html, and print the table."""
    folder = choose_folder(settings.logpath, "evaluate", settings.overwrite)
    replay = EpisodeList(settings.replay) if settings.replay else None
    benchmarks = [name for name, _ in replay.sets] if replay else chosen_benchmarks(settings.benchmark, settings)
    model = build_model(settings)
    plan = make_plan(settings, benchmarks, replay, model)
    attach_cache(model.method.backbone, settings.cache_gb, plan.images)
    score_size = None if settings.original_size else settings.size or BENCHMARK_SIZE
    loader = Loader(model.architecture.size, score_size, DECODED_IMAGE_BYTES)
    resolved = replace(settings, fold=plan.fold, logpath=folder)
    header = {
        "format": results.FORMAT,
        "version": results.VERSION,
        "model": asdict(model.architecture),
        "settings": recorded(resolved) | {"precision": model.compute.precision, "device": str(model.compute.device)},
    }

    sections: list[Section] = []
    for (benchmark, shots), runs in plan.sets.items():
        started = time.perf_counter()
        title = f"{benchmark} {shots}-shot"
        scores = [score_episodes(model.method, run, loader, title, settings.bsz, settings.nworker) for run in runs]
        notes = caveats(benchmark, plan, model, score_size)
        result = results.summarise(benchmark, shots, scores, time.perf_counter() - started, notes)
        episodes = [episode for run in runs for episode in run]
        sections.append(Section(result, examples(model.method, loader, episodes, Scores.join(scores))))
        # Written after every row, so that a long evaluation that is stopped keeps what it finished.
        write_episode_list(folder / "episodes.json", plan.sets, plan.fold)
        write_json(folder / "results.json", header | {"results": [asdict(each.result) for each in sections]})
        write_report(folder / "report.html", header, sections)
    print(results.table([section.result for section in sections]))
    say(f"Wrote results.json, episodes.json and report.html in {folder}")
    return sections


def make_plan(settings: EvaluateSettings, benchmarks: list[str], replay: EpisodeList | None, model: Model) -> Plan:
    folds = (replay.fold if replay else None, settings.fold, trained_fold(model), ALL_CLASSES_FOLD)
    fold = next(each for each in folds if each is not None)
    datasets = {
        name: open_dataset(name, settings.datapath, "test", fold, settings.ignore_index)
        for name in dict.fromkeys(benchmarks)
    }
    for name, dataset in datasets.items():
        if dataset.skipped:
            say(f"{name}: skipped {len(dataset.skipped)} item(s); `fewshot data check` says why.")
    if replay:
        return Plan(fold, datasets, {key: replay.runs(*key, datasets[key[0]]) for key in replay.sets})
    sets: dict[tuple[str, int], Runs] = {}
    for name, dataset in datasets.items():
        count = settings.episodes or EPISODES.get(name, USUAL_EPISODES)
        seen = trained_images(settings, model) if name == CUSTOM else set()
        if any(sample.id in seen for sample in dataset.samples):
            datasets[name] = replace(dataset, notes=("Queries are only the images that training held out.",))
        seeds = range(settings.seed, settings.seed + settings.runs)
        for shots in settings.nshot:
            sets[name, shots] = [Sampler(dataset, shots, seed, seen).take(count) for seed in seeds]
    return Plan(fold, datasets, sets)


def trained_images(settings: EvaluateSettings, model: Model) -> set[str]:
    """A user's folder with no test/ is all test data, except to a checkpoint that was trained on part of it."""
    trained = model.training_settings
    if trained.get("benchmark") != CUSTOM or trained["datapath"] != str(settings.datapath.resolve()):
        return set()
    dataset = open_dataset(CUSTOM, settings.datapath, "train", ignore_index=trained["ignore_index"])
    return {sample.id for sample in dataset.samples}


def trained_fold(model: Model) -> int | None:
    trained = model.training_settings
    return trained.get("fold") if trained.get("benchmark") == "pascal" else None


def caveats(benchmark: str, plan: Plan, model: Model, score_size: int | None) -> list[str]:
    dataset, fold = plan.datasets[benchmark], plan.fold
    notes = list(dataset.notes)
    if benchmark != CUSTOM and score_size != BENCHMARK_SIZE:
        notes.append(f"Scored at {f'{score_size} px' if score_size else 'original size'}, not {BENCHMARK_SIZE} px.")
    if dataset.stored_size and {model.architecture.size, score_size} != {dataset.stored_size}:
        notes.append(f"Images and masks were packed at {dataset.stored_size} px, and come from that size.")
    trained = trained_fold(model)
    if benchmark == "pascal" and trained is not None and (trained != fold or fold == ALL_CLASSES_FOLD):
        notes.append("The checkpoint was trained on these classes.")
    return notes
