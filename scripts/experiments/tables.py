"""What the experiment scripts share: scores that are computed once, paired differences, and tables in the docs."""

import re
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from functools import cache, partial
from pathlib import Path

import numpy as np

from episodes.catalog import open_dataset
from episodes.files.atomic import atomic_write
from episodes.sampling.loader import Loader
from episodes.sampling.sampler import Episode, Sampler
from fewshot.checkpoints.file import LAST, Checkpoint
from fewshot.evaluation.metrics import Scores
from fewshot.evaluation.scoring import score_episodes
from fewshot.models.build import build_model
from fewshot.models.feature_cache import attach_cache
from fewshot.models.model import Model
from fewshot.settings import BENCHMARK_SIZE, ModelSettings

DOCS = Path(__file__).parents[2] / "docs"
CACHE_GIGABYTES = 10
DOMAINS = {"isic": "ISIC", "lung": "X-ray", "deepglobe": "Deepglobe"}


@dataclass(frozen=True, kw_only=True)
class Experiment:
    """Run it again to go on: finished trainings and scores are kept in --logpath."""

    datapath: Path = Path("datasets")
    logpath: Path
    only: tuple[str, ...] = ()
    """Work on just these rows, and write no table. It lets several processes share the work."""

    def wanted(self, rows: Iterable[str]) -> list[str]:
        return [row for row in rows if row in self.only or not self.only]

    def scores(self, name: str, compute: Callable[[], Scores]) -> Scores:
        path = self.logpath / "scores" / f"{name}.npz"
        if not path.exists():
            scores = compute()
            with atomic_write(path) as unfinished, unfinished.open("wb") as file:
                np.savez(file, **{key: value for key, value in vars(scores).items() if value is not None})
        with np.load(path) as stored:
            return Scores(**stored)

    def on_domains(self, name: str, weights: Path, tfi: str, shots: int, count: int) -> list[Scores]:
        """A model's scores on each domain. Every model gets the same episodes."""

        @cache
        def model() -> Model:
            built = build_model(ModelSettings(load=weights)).adapting(tfi)
            attach_cache(built.method.backbone, CACHE_GIGABYTES, len(DOMAINS) * count)
            return built

        def score(domain: str) -> Scores:
            episodes, size = self.episodes_of(domain, shots, count), model().architecture.size
            return score_episodes(model().method, episodes, loader(size), f"{name} {tfi} {domain} {shots}-shot")

        return [self.scores(f"{name}-{tfi}-{domain}-{shots}x{count}", partial(score, domain)) for domain in DOMAINS]

    def episodes_of(self, domain: str, shots: int, count: int) -> list[Episode]:
        return Sampler(open_once(domain, self.datapath), shots, seed=0).take(count)


open_once = cache(open_dataset)


@cache
def loader(size: int) -> Loader:
    return Loader(size, BENCHMARK_SIZE, memory=10**9)


def is_trained(folder: Path, steps: int) -> bool:
    return (folder / LAST).exists() and Checkpoint.read(folder / LAST).sections["training"]["step"] == steps


def mean_miou(domains: Sequence[Scores]) -> float:
    return float(np.mean([scores.miou for scores in domains]))


def gain(ours: Sequence[Scores], *others: Sequence[Scores]) -> str:
    """The gain in mIoU over the others' mean, averaged over domains, with its paired 95% interval."""
    margins = [scores.margin(against=[run[domain] for run in others]) for domain, scores in enumerate(ours)]
    margin = np.linalg.norm(margins) / len(margins)  # The domains share no images, so their variances add.
    difference = mean_miou(ours) - np.mean([mean_miou(run) for run in others])
    return f"{difference:+.1f} ± {margin:.1f}".replace("-", "−")


def write_table(page: str, name: str, rows: Sequence[Sequence[str]]) -> None:
    """Print the rows, the first a header, and put them between the page's two marks."""
    lines = [f"| {' | '.join(row)} |" for row in rows]
    table = "\n".join([lines[0], "|---" * len(rows[0]) + "|", *lines[1:]])
    print(table)
    text = (DOCS / page).read_text(encoding="utf-8")
    marks = rf"(<!-- {name} -->\n).*?(<!-- end of {name} -->)"
    text = re.sub(marks, lambda found: f"{found[1]}\n{table}\n\n{found[2]}", text, flags=re.DOTALL)
    (DOCS / page).write_text(text, encoding="utf-8")
