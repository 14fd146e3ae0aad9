"""One row of results per benchmark and shot count, as JSON values and as a table."""

import statistics
from collections.abc import Sequence
from dataclasses import dataclass

from fewshot.evaluation.metrics import Scores

FORMAT, VERSION = "fewshot results", 1
MOST_CLASSES_PRINTED = 20


@dataclass(frozen=True, kw_only=True)
class Result:
    """Scores are in percent, and are means over the runs. A closed-set row has 0 shots, and images for episodes."""

    benchmark: str
    nshot: int
    episodes: int
    miou: float
    fb_iou: float
    miou_margin: float
    """Half-width of the 95% interval, from resampling the episodes."""
    miou_std: float | None
    fb_iou_std: float | None
    all_foreground_miou: float
    all_foreground_fb_iou: float
    per_class: dict[str, float]
    runs: list[dict[str, float]]
    seconds_per_episode: float
    notes: list[str]


def summarise(benchmark: str, nshot: int, runs: Sequence[Scores], seconds: float, notes: list[str]) -> Result:
    mious, fb_ious = [run.miou for run in runs], [run.fb_iou for run in runs]
    per_class = [run.per_class for run in runs]
    everything = Scores.join(runs)
    return Result(
        benchmark=benchmark,
        nshot=nshot,
        episodes=len(runs[0].classes),
        miou=statistics.mean(mious),
        fb_iou=statistics.mean(fb_ious),
        miou_margin=everything.margin(),
        miou_std=statistics.stdev(mious) if len(runs) > 1 else None,
        fb_iou_std=statistics.stdev(fb_ious) if len(runs) > 1 else None,
        all_foreground_miou=statistics.mean(run.all_foreground.miou for run in runs),
        all_foreground_fb_iou=statistics.mean(run.all_foreground.fb_iou for run in runs),
        per_class={
            name: statistics.mean(run[name] for run in per_class if name in run) for name in everything.per_class
        },
        runs=[{"miou": miou, "fb_iou": fb_iou} for miou, fb_iou in zip(mious, fb_ious, strict=True)],
        seconds_per_episode=seconds / len(everything.classes),
        notes=notes,
    )


def with_spread(value: float, deviation: float | None) -> str:
    return f"{value:.2f}" + ("" if deviation is None else f" ± {deviation:.2f}")


def table(results: Sequence[Result]) -> str:
    """± is the standard deviation over runs."""
    rows = [["benchmark", "shots", "episodes", "mIoU", "FB-IoU", "all-foreground mIoU"]]
    for result in results:
        scores = [with_spread(result.miou, result.miou_std), with_spread(result.fb_iou, result.fb_iou_std)]
        episodes = f"{len(result.runs)} x {result.episodes}" if result.nshot else str(result.episodes)
        rows.append([result.benchmark, str(result.nshot), episodes, *scores, f"{result.all_foreground_miou:.2f}"])
        if 1 < len(result.per_class) <= MOST_CLASSES_PRINTED:
            rows += [[f"  {name}", "", "", f"{score:.2f}", "", ""] for name, score in result.per_class.items()]
    if not results[0].nshot:
        rows = [["target", "images", "mIoU"], *([row[0], *row[2:4]] for row in rows[1:])]
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    lines = ["  ".join(map(str.ljust, row, widths)).rstrip() for row in rows]
    notes = dict.fromkeys(f"{result.benchmark}: {note}" for result in results for note in result.notes)
    return "\n".join([*lines, *(["", "Not comparable with published scores:", *notes] if notes else [])])
