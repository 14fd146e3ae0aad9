"""One row of results.json per benchmark and shot count."""

import statistics
from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from episodes.files.headers import FileFormat
from fewshot.evaluation.false_alarms import FalseAlarms
from fewshot.evaluation.metrics import Scores
from fewshot.evaluation.row import Row

RESULTS_FORMAT = FileFormat("fewshot results", 2)


@dataclass(frozen=True, kw_only=True)
class Comparison:
    """An earlier evaluation's scores on the same episodes, and the gain over it."""

    logpath: str
    adaptation: str | None
    miou: float
    miou_gain: float
    miou_gain_margin: float
    """Half-width of the gain's 95% interval, from leaving each image out of both runs in turn."""
    per_class: dict[str, float]


@dataclass(frozen=True, kw_only=True)
class Result:
    """Scores are in percent, and are means over the runs.

    A closed-set row has 0 shots, images for episodes, and none of the scores that need one foreground.
    """

    benchmark: str
    nshot: int
    adaptation: str | None
    """The test-time adaptation (--tfi) that made the scores."""
    episodes: int
    """In the first run."""
    images: int
    """The distinct images in all runs, as queries or as supports."""
    queries: int
    """Those of them that were queries."""
    miou: float
    fb_iou: float | None = None
    miou_margin: float
    """Half-width of the 95% interval, from leaving each distinct image out in turn."""
    miou_std: float | None
    fb_iou_std: float | None = None
    all_foreground_miou: float | None = None
    all_foreground_fb_iou: float | None = None
    false_alarms: FalseAlarms | None = None
    """On those of one's own images that show no class, if there are any."""
    per_class: dict[str, float]
    runs: list[dict[str, float]]
    seconds_per_episode: float
    notes: list[str]
    comparisons: list[Comparison]


def summarise(row: Row, everything: Scores, seconds: float, gains: list[Comparison]) -> Result:
    runs, ids = everything.split(row.runs), row.image_ids
    result = Result(
        benchmark=row.benchmark,
        nshot=row.nshot,
        adaptation=row.adaptation,
        episodes=row.runs[0],
        images=len(np.unique(ids)),
        queries=len(np.unique(ids[:, 0])),
        miou=mean_miou(runs),
        miou_margin=everything.margin(),
        miou_std=deviation([run.miou for run in runs]),
        per_class=mean_per_class(runs),
        runs=[{"miou": run.miou} for run in runs],
        seconds_per_episode=seconds / len(everything.classes),
        notes=row.notes,
        comparisons=gains,
    )
    if not everything.has_one_foreground:
        return result
    return replace(
        result,
        runs=[{"miou": run.miou, "fb_iou": run.fb_iou} for run in runs],
        fb_iou=statistics.mean(run.fb_iou for run in runs),
        fb_iou_std=deviation([run.fb_iou for run in runs]),
        all_foreground_miou=mean_miou([run.all_foreground for run in runs]),
        all_foreground_fb_iou=statistics.mean(run.all_foreground.fb_iou for run in runs),
    )


def mean_miou(runs: Sequence[Scores]) -> float:
    return statistics.mean(run.miou for run in runs)


def mean_per_class(runs: Sequence[Scores]) -> dict[str, float]:
    scored = [run.per_class for run in runs]
    return {name: statistics.mean(run[name] for run in scored if name in run) for name in sorted(set().union(*scored))}


def deviation(values: Sequence[float]) -> float | None:
    return statistics.stdev(values) if len(values) > 1 else None
