"""`fewshot evaluate`."""

import time
from dataclasses import replace

from episodes.dataset import Dataset
from episodes.episode_list import write_episode_list
from episodes.loader import Loader
from episodes.readers.custom import CUSTOM
from fewshot import processes
from fewshot.evaluation import results
from fewshot.evaluation.metrics import Scores
from fewshot.evaluation.outputs import Outputs
from fewshot.evaluation.plan import make_plan
from fewshot.evaluation.report import Section, examples
from fewshot.evaluation.scoring import score_episodes
from fewshot.feature_cache import attach_cache
from fewshot.model import build_model
from fewshot.run_folder import choose_folder
from fewshot.settings import BENCHMARK_SIZE, EvaluateSettings

DECODED_IMAGE_BYTES = 2 * 10**9


def evaluate(settings: EvaluateSettings) -> list[Section]:
    """Score the model, write results.json, episodes.json and report.html, and print the table."""
    processes.join()
    folder = choose_folder(settings.logpath, "evaluate", settings.overwrite)
    plan = make_plan(settings)
    model = build_model(settings).adapting(settings.tfi, settings.tfi_lr)
    attach_cache(model.method.backbone, settings.cache_gb, plan.images)
    score_size = None if settings.original_size else settings.size or BENCHMARK_SIZE
    loader = Loader(model.architecture.size, score_size, DECODED_IMAGE_BYTES)
    outputs = Outputs(folder, model.architecture, replace(settings, fold=plan.fold, logpath=folder), model.compute)

    for (benchmark, shots), runs in plan.sets.items():
        started = time.perf_counter()
        title = f"{benchmark} {shots}-shot"
        scores = [score_episodes(model.method, run, loader, title, settings.bsz, settings.nworker) for run in runs]
        notes = caveats(plan.datasets[benchmark], model.architecture.size, score_size)
        result = results.summarise(benchmark, shots, scores, time.perf_counter() - started, notes)
        episodes = [episode for run in runs for episode in run]
        outputs.add(Section(result, examples(model.method, loader, episodes, Scores.join(scores))))
        if processes.writes():
            write_episode_list(folder / "episodes.json", plan.sets, plan.fold)
    return outputs.finish()


def caveats(dataset: Dataset, input_size: int, score_size: int | None) -> list[str]:
    notes = list(dataset.notes)
    if dataset.name != CUSTOM and score_size != BENCHMARK_SIZE:
        notes.append(f"scored at {f'{score_size} px' if score_size else 'original size'}, not {BENCHMARK_SIZE} px")
    if dataset.stored_size and {input_size, score_size} != {dataset.stored_size}:
        notes.append(f"images and masks come from a pack of {dataset.stored_size} px")
    return notes
