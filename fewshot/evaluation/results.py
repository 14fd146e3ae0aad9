"""One row of results.json per benchmark and shot count."""

import statistics
from collections.abc import Sequence
from dataclasses import dataclass, replace

from fewshot.evaluation.metrics import Scores

FORMAT, VERSION = "fewshot results", 1


@dataclass(frozen=True, kw_only=True)
class Comparison:
    """An earlier evaluation's scores on the same episodes, and the gain over it."""

    logpath: str
    miou: float
    miou_gain: float
    miou_gain_margin: float
    """Half-width of the gain's 95% interval, from resampling the episodes in pairs."""
    per_class: dict[str, float]


@dataclass(frozen=True, kw_only=True)
class Result:
    """Scores are in percent, and are means over the runs.

    A closed-set row has 0 shots, images for episodes, and none of the scores that need one foreground.
    """

    benchmark: str
    nshot: int
    episodes: int
    miou: float
    fb_iou: float | None = None
    miou_margin: float
    """Half-width of the 95% interval, from resampling the episodes."""
    miou_std: float | None
    fb_iou_std: float | None = None
    all_foreground_miou: float | None = None
    all_foreground_fb_iou: float | None = None
    per_class: dict[str, float]
    runs: list[dict[str, float]]
    seconds_per_episode: float
    notes: list[str]
    comparisons: list[Comparison]


def summarise(
    benchmark: str, nshot: int, runs: Sequence[Scores], seconds: float, notes: list[str], gains: list[Comparison]
) -> Result:
    everything = Scores.join(runs)
    result = Result(
        benchmark=benchmark,
        nshot=nshot,
        episodes=len(runs[0].classes),
        miou=mean_miou(runs),
        miou_margin=everything.margin(),
        miou_std=deviation([run.miou for run in runs]),
        per_class=mean_per_class(runs),
        runs=[{"miou": run.miou} | ({"fb_iou": run.fb_iou} if nshot else {}) for run in runs],
        seconds_per_episode=seconds / len(everything.classes),
        notes=notes,
        comparisons=gains,
    )
    if not nshot:
        return result
    return replace(
        result,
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
