"""`fewshot evaluate`."""

from collections.abc import Sequence
from functools import partial

import numpy as np

from episodes.dataset import Sample
from episodes.errors import InputError
from episodes.option_names import spell_option
from episodes.sampling.episode_list import write_episode_list
from episodes.sampling.loader import Loader
from episodes.sampling.sampler import Episode
from fewshot.evaluation.counts import Counts
from fewshot.evaluation.examples import make_episode_examples
from fewshot.evaluation.false_alarms import make_empty_episodes
from fewshot.evaluation.metrics import Scores
from fewshot.evaluation.plan import make_plan
from fewshot.evaluation.published import protocol_notes
from fewshot.evaluation.report import Section
from fewshot.evaluation.row import Row
from fewshot.evaluation.run import EPISODES_FILE, Evaluation, open_evaluation
from fewshot.evaluation.scoring import Progress, score_episodes
from fewshot.models.build import build_model
from fewshot.models.feature_cache import attach_cache
from fewshot.runs import kinds
from fewshot.settings import BENCHMARK_SIZE, EvaluateSettings

# Holds every image of the usual benchmarks, so that each is decoded once.
DECODED_IMAGE_BYTES = 2 * 10**9


def evaluate(settings: EvaluateSettings) -> list[Section]:
    """Score the model, write the run's folder, and print the table."""
    with open_evaluation(kinds.EVALUATE, settings) as run:
        run.folder.refuse_foreign([EPISODES_FILE])
        return evaluate_in(run, settings)


def evaluate_in(run: Evaluation, settings: EvaluateSettings) -> list[Section]:
    score_size = choose_score_size(settings, run.resumed)
    plan = make_plan(settings)
    model = build_model(settings, checkpoint=plan.checkpoint).adapting(settings.tfi, settings.tfi_lr)
    method, size = model.method, model.architecture.size
    attach_cache(method.backbone, settings.cache_gb, plan.images)
    loader = Loader(size, score_size, DECODED_IMAGE_BYTES, most_pixels=method.most_pixels)
    input_size = None if method.most_pixels else size

    def score(episodes: Sequence[Episode], title: str, progress: Progress) -> Scores:
        return score_episodes(method, episodes, loader, title, settings.bsz, settings.nworker, progress)

    def make_row(benchmark: str, shots: int) -> Row:
        target, runs = plan.targets[benchmark], plan.sets[benchmark, shots]
        episodes, lengths = [episode for each in runs for episode in each], [len(each) for each in runs]
        empty = make_empty_episodes(target.empty_images, episodes)
        return Row(
            benchmark=benchmark,
            nshot=shots,
            unit="episodes",
            matching_advice=(
                f"Evaluate with {spell_option('replay')} {{folder}}/{EPISODES_FILE}. If this checkpoint was trained on "
                "some of those images, evaluate it first, and replay its episodes for the other."
            ),
            runs=lengths,
            images=images_of(episodes),
            originals=target.originals,
            class_names=[episode.class_name for episode in episodes],
            score_size=score_size,
            adaptation=model.architecture.tfi,
            notes=[*target.dataset.notes, *protocol_notes(target.dataset, lengths, input_size, score_size)],
            score=partial(score, episodes),
            true_pixels=lambda index: count_true_pixels(loader, episodes[index]),
            examples=lambda scores: make_episode_examples(method, loader, episodes, scores),
            empty_images=images_of(empty),
            score_empty=partial(score, empty) if empty else None,
        )

    rows = [make_row(*key) for key in plan.sets]
    networks = [method, method.backbone.maps]
    replays_own = settings.replay and settings.replay.resolve() == (run.folder.path / EPISODES_FILE).resolve()
    keep = [EPISODES_FILE] if replays_own else []
    run.begin(rows, model.architecture, networks, model.compute, keep, fold=plan.fold, score_size=score_size)

    def write_episodes() -> None:
        with run.folder.write(EPISODES_FILE) as path:
            write_episode_list(path, plan.sets, plan.fold)

    return run.complete(write_episodes)


def choose_score_size(settings: EvaluateSettings, resumed: Counts | None) -> int | None:
    """None is each mask's own size. A resumed run goes on at the size at which it began."""
    if settings.original_size and settings.score_size:
        raise InputError(
            f"{spell_option('score_size')} and {spell_option('original_size', True)} both set the size of scoring. "
            "Give one of them."
        )
    if settings.original_size:
        return None
    began_at = resumed.tallies[0].score_size if resumed else None
    return settings.score_size or began_at or BENCHMARK_SIZE


def images_of(episodes: Sequence[Episode]) -> list[tuple[Sample, ...]]:
    return [(episode.query, *episode.supports) for episode in episodes]


def count_true_pixels(loader: Loader, episode: Episode) -> np.ndarray:
    return np.bincount(loader.members(episode).masks[0].ravel(), minlength=2)[:2]
