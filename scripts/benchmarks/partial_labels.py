"""Scores `Segmenter.fit(partial=True)` against complete labels, and how often labels are called unfinished."""

import io
from collections import defaultdict
from contextlib import redirect_stderr
from dataclasses import dataclass
from pathlib import Path
from statistics import fmean

import numpy as np
import tyro
from domain_tasks import IGNORE, Example, Task, list_tasks, overlap
from PIL import Image
from scipy import ndimage

from fewshot import Segmenter
from fewshot.models.feature_cache import attach_cache

DRAWN_SHARE = 0.1
# Nobody would choose a speck as an example. It is a piece under this share of the mean piece's area.
SPECK = 0.1
# Labels are unfinished, when warnings are counted, if they hold at most this share of the class's pixels.
UNFINISHED = 1 / 3
# A scribble is a stroke of this width, as a share of the image's side, that keeps to the inner half of an object.
STROKE = 1 / 100
# About as many overviews as all the views that the tasks take, for the cache to estimate its size.
VIEWS = 4000


@dataclass(frozen=True)
class Settings:
    data: Path
    """As for domains.py."""
    domains: tuple[str, ...] = ()
    """Default: all."""
    warnings: bool = False
    """Count the warnings about unfinished supports, instead of scoring."""
    shots: int = 1
    tasks: int = 4
    """Of each domain."""
    seed: int = 1
    """Decides the tasks. Settings were chosen on those of seed 0."""
    cache_gb: float = 10


def number_objects(example: Example) -> np.ndarray:
    instances = example.mask.parent.with_name("instances") / example.mask.name
    if instances.exists():
        return np.array(Image.open(instances))
    return ndimage.label(example.read_labels() == 1, np.ones((3, 3)))[0]


def draw_outlines(example: Example) -> np.ndarray:
    """The labels with a tenth of the objects, and at least one."""
    objects = number_objects(example)
    numbers, areas = np.unique(objects[objects > 0], return_counts=True)
    numbers = numbers[areas >= SPECK * areas.mean()]
    chosen = np.random.default_rng(0).choice(numbers, max(1, round(DRAWN_SHARE * len(numbers))), replace=False)
    return np.where(example.read_labels() == IGNORE, IGNORE, np.isin(objects, chosen)).astype(np.uint8)


def draw_scribbles(example: Example) -> np.ndarray:
    """A level stroke through the deepest point of each of those objects."""
    labels = draw_outlines(example)
    pieces, count = ndimage.label(labels == 1, np.ones((3, 3)))
    depth, reach = ndimage.distance_transform_edt(labels == 1), round(STROKE * np.sqrt(labels.size) / 2)
    labels[labels == 1] = 0
    for number, (row, column) in enumerate(ndimage.maximum_position(depth, pieces, range(1, count + 1)), start=1):
        rows = slice(max(0, row - reach), row + reach + 1)
        labels[rows][(pieces[rows] == number) & (depth[rows] >= depth[row, column] / 2)] = 1
    return labels


def choose_tasks(settings: Settings) -> dict[str, list[Task]]:
    by_domain = defaultdict(list)
    for task in list_tasks(settings.data, settings.shots, settings.seed):
        if task.domain in settings.domains or not settings.domains:
            by_domain[task.domain].append(task)
    return {name: each[:: max(1, len(each) // settings.tasks)][: settings.tasks] for name, each in by_domain.items()}


def score(segmenter: Segmenter, task: Task, masks: list[np.ndarray], partial: bool) -> float:
    segmenter.fit([each.image for each in task.supports], masks, ignore_index=IGNORE, partial=partial)
    return 100 * fmean(overlap(segmenter.predict(each.image).mask > 0, each.read_labels()) for each in task.queries)


def is_warned_of(segmenter: Segmenter, task: Task, masks: list[np.ndarray]) -> bool:
    with redirect_stderr(io.StringIO()) as said:
        segmenter.fit([each.image for each in task.supports], masks, ignore_index=IGNORE)
    return "look unfinished" in said.getvalue()


def print_warnings(segmenter: Segmenter, settings: Settings) -> None:
    for domain, tasks in choose_tasks(settings).items():
        complete, unfinished = [], []
        for task in tasks:
            whole, tenth = ([draw(each) for each in task.supports] for draw in (Example.read_labels, draw_outlines))
            complete.append(is_warned_of(segmenter, task, whole))
            if sum((each == 1).sum() for each in tenth) <= UNFINISHED * sum((each == 1).sum() for each in whole):
                unfinished.append(is_warned_of(segmenter, task, tenth))
        print(f"{domain:8} complete {sum(complete)}/{len(complete)}   unfinished {sum(unfinished)}/{len(unfinished)}")


def print_scores(segmenter: Segmenter, settings: Settings) -> None:
    ways = {
        "all": (Example.read_labels, False),
        "a tenth, not partial": (draw_outlines, False),
        "a tenth": (draw_outlines, True),
        "scribbles": (draw_scribbles, True),
    }
    for domain, tasks in choose_tasks(settings).items():
        scores = {
            way: fmean(score(segmenter, task, [draw(each) for each in task.supports], partial) for task in tasks)
            for way, (draw, partial) in ways.items()
        }
        cells = (f"{way} {found:.1f} ({found / scores['all']:.0%})" for way, found in scores.items())
        print(f"{domain:8}", *cells, sep="   ", flush=True)


def main(settings: Settings) -> None:
    # The warning is the same at every effort.
    segmenter = Segmenter(effort="fast" if settings.warnings else "normal")
    attach_cache(segmenter.model.method.backbone, settings.cache_gb, VIEWS)
    (print_warnings if settings.warnings else print_scores)(segmenter, settings)


if __name__ == "__main__":
    main(tyro.cli(Settings))
