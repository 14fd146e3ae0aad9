"""Published scores, and what keeps a row from being comparable with them."""

from collections.abc import Sequence
from typing import Any

from episodes.catalog import CDFSS
from episodes.dataset import Dataset
from episodes.readers.custom import CUSTOM
from fewshot.evaluation.counts import size_name
from fewshot.settings import BENCHMARK_SIZE

# The papers' protocol.
EPISODES = {"fss": 2400, "pascal": 1000}
USUAL_EPISODES = 1200
RUNS = 5
ALL_CLASSES_FOLD = 4
PUBLISHED_STREETS = ("cityscapes", "bdd100k", "mapillary")

# mIoU on each of CDFSS, by shots.
FEW_SHOT = {
    "HSNet, ResNet-50": {1: (29.65, 31.20, 51.88, 77.53), 5: (35.08, 35.10, 54.36, 80.99)},
    "PATNet, ResNet-50": {1: (37.89, 41.16, 66.61, 78.59), 5: (42.97, 53.58, 70.20, 81.23)},
    "ABCDFSS, ResNet-50": {1: (42.6, 45.7, 79.8, 74.6), 5: (49.0, 53.3, 81.4, 76.2)},
    "HERA, DINOv3-L": {1: (44.6, 61.2, 85.8, 81.6), 5: (63.4, 73.6, 87.9, 86.7)},
}
# What each of those does at test time.
ADAPTATIONS = {
    "HSNet, ResNet-50": "none",
    "PATNet, ResNet-50": "its TFI, as --tfi paper",
    "ABCDFSS, ResNet-50": "its own",
    "HERA, DINOv3-L": "its own",
}
# mIoU on the first of PUBLISHED_STREETS, after training on GTA5.
CLOSED_SET = {
    "No normalizer, ResNet-50": (28.95, 25.14, 28.18),
    "IBN-Net, ResNet-50": (33.85, 32.30, 37.75),
    "ISW, ResNet-50": (36.58, 35.20, 40.33),
    "SAN-SAW, ResNet-50": (39.75, 37.34, 41.86),
    "ReVT, MiT-B5": (49.96, 48.01),
}


def published_scores(benchmark: str, nshot: int) -> dict[str, float]:
    """mIoU by method."""
    if benchmark in PUBLISHED_STREETS:
        column = PUBLISHED_STREETS.index(benchmark)
        return {name: scores[column] for name, scores in CLOSED_SET.items() if column < len(scores)}
    if benchmark in CDFSS:
        return {name: scores[nshot][CDFSS.index(benchmark)] for name, scores in FEW_SHOT.items() if nshot in scores}
    return {}


def official_episodes(benchmark: str) -> int:
    return EPISODES.get(benchmark, USUAL_EPISODES)


def protocol_notes(dataset: Dataset, runs: Sequence[int], input_size: int | None, score_size: int | None) -> list[str]:
    """`runs` are their lengths. A size of None is each file's own."""
    notes, official = [], official_episodes(dataset.name)
    if dataset.name != CUSTOM and score_size != BENCHMARK_SIZE:
        notes.append(f"scored at {size_name(score_size)}, not {BENCHMARK_SIZE} px")
    if dataset.stored_size and {input_size, score_size} != {dataset.stored_size}:
        notes.append(f"images and masks come from a pack of {dataset.stored_size} px")
    if dataset.name != CUSTOM and (other := set(runs) - {official}):
        notes.append(f"{min(other):,} episodes a run, not {official:,}")
    if dataset.name in CDFSS and len(runs) != RUNS:
        notes.append(f"{len(runs)} run(s), not {RUNS}")
    return notes


def source_notes(benchmark: str, fold: int, trained: dict[str, Any]) -> list[str]:
    """`trained` are the checkpoint's training settings, if it has any."""
    source = trained.get("benchmark")
    if benchmark == "pascal":
        seen = source == "pascal" and (trained.get("fold") != fold or fold == ALL_CLASSES_FOLD)
        notes = ["the checkpoint was trained on these classes"] if seen else []
        return notes + (["all 20 classes, not one of folds 0 to 3"] if fold == ALL_CLASSES_FOLD else [])
    if benchmark not in CDFSS or source is None:
        return []
    if source != "pascal":
        return [f"the checkpoint was trained on {source} data, not on pascal"]
    if trained["fold"] != ALL_CLASSES_FOLD:
        return [f"the checkpoint was trained on fold {trained['fold']} of pascal, not on all 20 classes"]
    return []


def street_notes(benchmark: str, trained: Sequence[dict[str, Any]]) -> list[str]:
    """`trained` are the training settings of each closed-set checkpoint."""
    if benchmark in PUBLISHED_STREETS and any(settings.get("benchmark") != "gta5" for settings in trained):
        return ["published networks were trained on GTA5, and this one was not"]
    return []
