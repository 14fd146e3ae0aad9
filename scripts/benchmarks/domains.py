"""Scores `Segmenter` on many real domains, as the mean IoU by image at the files' own sizes.

Each task's results are appended to --out, so a stopped run goes on where it was, and a finished one prints its table.
"""

import json
import time
from collections import defaultdict
from dataclasses import dataclass
from pathlib import Path
from statistics import fmean
from typing import Any

import numpy as np
import tyro
from domain_tasks import IGNORE, Task, list_tasks, overlap
from scipy.stats import spearmanr
from tqdm import tqdm

from fewshot import Segmenter
from fewshot.models.feature_cache import attach_cache

Result = dict[str, Any]

# Each task is also shown the first query of the tasks this far ahead in the list, if they are of another domain.
STRANGER_STEPS = (29, 61)
# About as many overviews as all the views that the tasks take, for the cache to estimate its size.
VIEWS = 4000


@dataclass(frozen=True)
class Settings:
    data: Path
    """Holds domains/<domain>/<class>/{images,masks}, ISIC, LungSegmentation, VOCdevkit and CamVid."""
    out: Path
    """A JSON Lines file for the results."""
    effort: str | None = None
    precision: str = "auto"
    nshot: tuple[int, ...] = (1, 5)
    domains: tuple[str, ...] = ()
    """Default: all."""
    seed: int = 0
    """Decides the tasks. Settings were chosen on those of seed 0."""
    every: int = 1
    """Run only every nth task."""
    cache_gb: float = 10
    """Features kept on disk. Use 0 to measure time."""


def main(settings: Settings) -> None:
    effort: dict[str, Any] = {"effort": settings.effort} if settings.effort else {}
    segmenter = Segmenter(precision=settings.precision, **effort)
    attach_cache(segmenter.model.method.backbone, settings.cache_gb, VIEWS)
    settings.out.touch()
    done = {(each["shots"], each["task"]) for each in read_results(settings.out)}
    for shots in settings.nshot:
        tasks = list_tasks(settings.data, shots, settings.seed)
        for number in tqdm(range(0, len(tasks), settings.every), desc=f"{shots}-shot", mininterval=5):
            task = tasks[number]
            if (shots, number) in done or (settings.domains and task.domain not in settings.domains):
                continue
            others = [tasks[(number + step) % len(tasks)] for step in STRANGER_STEPS]
            strangers = [other.queries[0].image for other in others if other.domain != task.domain]
            result = {"shots": shots, "task": number, "domain": task.domain} | run_task(segmenter, task, strangers)
            with settings.out.open("a") as file:
                print(json.dumps(result), file=file)
    print_table(read_results(settings.out))


def run_task(segmenter: Segmenter, task: Task, strangers: list[Path]) -> Result:
    images, masks = [each.image for each in task.supports], [each.read_labels() for each in task.supports]
    started = time.perf_counter()
    segmenter.fit(images, masks, ignore_index=IGNORE)
    result: Result = defaultdict(list, {"fit seconds": [time.perf_counter() - started]})
    for query in task.queries:
        started = time.perf_counter()
        prediction = segmenter.predict(query.image)
        mask = prediction.mask > 0
        result["query seconds"].append(time.perf_counter() - started)
        result["IoU"].append(overlap(mask, query.read_labels()))
        result["missed"].append(not mask.any())
        if prediction.quality is not None:
            result["quality"].append(prediction.quality)
            result["own unfamiliar"].append(prediction.unfamiliar)
    result["clean marked"] = [bool(segmenter.predict(image).mask.any()) for image in task.clean]
    if result["quality"]:
        result["others unfamiliar"] = [segmenter.predict(image).unfamiliar for image in strangers]
    return result


def read_results(path: Path) -> list[Result]:
    return [json.loads(line) for line in path.read_text().splitlines()]


def summarise(results: list[Result]) -> dict[str, float]:
    """One domain's figures."""

    def gather(name: str) -> list[float]:
        return [value for result in results for value in result.get(name, [])]

    shares = ("IoU", "missed", "clean marked", "own unfamiliar", "others unfamiliar")
    figures = {f"{name} %": 100 * fmean(gather(name)) for name in shares if gather(name)}
    if quality := gather("quality"):
        figures["quality rank"] = spearmanr(quality, gather("IoU")).statistic
        figures["quality error"] = np.abs(np.subtract(quality, gather("IoU"))).mean()
    return figures | {name: fmean(gather(name)) for name in ("fit seconds", "query seconds")}


def print_table(results: list[Result]) -> None:
    for shots in sorted({each["shots"] for each in results}):
        by_domain = defaultdict(list)
        for each in results:
            if each["shots"] == shots:
                by_domain[each["domain"]].append(each)
        rows = {domain: summarise(each) for domain, each in by_domain.items()}
        columns = list(dict.fromkeys(name for row in rows.values() for name in row))
        rows["mean"] = {name: fmean(row[name] for row in rows.values() if name in row) for name in columns}
        print(f"\n{shots}-shot  ", *columns, sep="  ")
        for domain, row in rows.items():
            cells = (f"{row[name]:{len(name)}.2f}" if name in row else " " * len(name) for name in columns)
            print(f"{domain:8}", *cells, sep="  ")


if __name__ == "__main__":
    main(tyro.cli(Settings))
