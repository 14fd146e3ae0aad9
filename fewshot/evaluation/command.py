"""`fewshot evaluate`."""

from episodes.sampling.episode_list import write_episode_list
from episodes.sampling.loader import Loader
from fewshot.evaluation.examples import episode_examples
from fewshot.evaluation.plan import make_plan
from fewshot.evaluation.published import protocol_notes
from fewshot.evaluation.report import Section
from fewshot.evaluation.row import Row
from fewshot.evaluation.run import EPISODES_FILE, Run
from fewshot.evaluation.scoring import score_episodes
from fewshot.models.build import build_model
from fewshot.models.feature_cache import attach_cache
from fewshot.settings import BENCHMARK_SIZE, EvaluateSettings

DECODED_IMAGE_BYTES = 2 * 10**9


def evaluate(settings: EvaluateSettings) -> list[Section]:
    """Score the model, write the run's folder, and print the table."""
    run = Run(settings)
    plan = make_plan(settings)
    model = build_model(settings).adapting(settings.tfi, settings.tfi_lr)
    method, size = model.method, model.architecture.size
    attach_cache(method.backbone, settings.cache_gb, plan.images)
    score_size = None if settings.original_size else settings.size or BENCHMARK_SIZE
    loader = Loader(size, score_size, DECODED_IMAGE_BYTES)

    def row(benchmark: str, shots: int) -> Row:
        dataset, runs = plan.datasets[benchmark], plan.sets[benchmark, shots]
        episodes, lengths = [episode for each in runs for episode in each], [len(each) for each in runs]
        return Row(
            benchmark=benchmark,
            nshot=shots,
            runs=lengths,
            images=[(episode.query, *episode.supports) for episode in episodes],
            class_names=[episode.class_name for episode in episodes],
            score_size=score_size,
            notes=[*dataset.notes, *protocol_notes(dataset, lengths, size, score_size)],
            score=lambda title, progress: score_episodes(
                method, episodes, loader, title, settings.bsz, settings.nworker, progress
            ),
            examples=lambda scores: episode_examples(method, loader, episodes, scores),
        )

    rows = [row(*key) for key in plan.sets]
    run.begin(rows, model.architecture, [method, method.backbone.maps], model.compute, fold=plan.fold)
    return run.complete(lambda: write_episode_list(run.folder / EPISODES_FILE, plan.sets, plan.fold))
