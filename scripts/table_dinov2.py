"""Train the 4D head on the default backbone, with and without the training-free score, and write its table."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cache, partial
from pathlib import Path

import torch
import tyro
from accuracy import reporting_half
from guided_head import GuidedHead
from tables import CACHE_GIGABYTES, Experiment, gain, is_trained, loader, mean_miou, median_seconds, opened, write_table

from episodes.dataset import Dataset
from episodes.sampling.sampler import Sampler, with_enough_images
from fewshot.checkpoints.file import LAST
from fewshot.evaluation.metrics import Scores
from fewshot.evaluation.scoring import score_episodes
from fewshot.models.build import build_model
from fewshot.models.feature_cache import attach_cache
from fewshot.models.model import Model
from fewshot.settings import ModelSettings, TrainSettings
from fewshot.training.command import train
from hypercorr.methods import METHODS, Ridge

METHODS["guided"] = GuidedHead
# Each row's label, method and adaptation.
ROWS = {
    "ridge": ("training-free", "ridge", "none"),
    "head": ("4D head", "hsnet", "none"),
    "adapting": ("4D head, `--tfi support`", "hsnet", "support"),
    "guided": ("4D head with the score", "guided", "none"),
}
TARGETS = ("ISIC", "X-ray", "Deepglobe", "CamVid")
TIMED_QUERIES = 9


@dataclass(frozen=True, kw_only=True)
class Table(Experiment):
    logpath: Path = Path("logs/dinov2")
    steps: int = 1000
    episodes: tuple[int, int] = (150, 50)
    """With 1 and with 5 shots."""
    more: tuple[Path, ...] = ()
    """Further domains, each a folder of images/ and masks/. They get 40% of the episodes."""

    def model(self, row: str) -> Model:
        _, method, tfi = ROWS[row]
        if not METHODS[method].needs_training:
            return build_model(ModelSettings(method=method))
        folder = self.logpath / method
        if not is_trained(folder, self.steps):
            network = {"method": method, "backbone": Ridge.default_backbone, "size": Ridge.default_size}
            data = {"datapath": self.datapath, "benchmark": "pascal", "views": 1, "bsz": 4, "val_episodes": 40}
            train(TrainSettings.from_keywords(**network | data, steps=self.steps, logpath=folder, resume=True))
        return build_model(ModelSettings(load=folder / LAST)).adapting(tfi)

    def domains(self, shots: int) -> dict[str, Dataset]:
        halves = {name: reporting_half(name, self.datapath, shots) for name in TARGETS}
        return halves | {folder.name: with_enough_images(opened("custom", folder), shots) for folder in self.more}

    def row_scores(self, row: str, shots: int, count: int) -> list[Scores]:
        @cache
        def model() -> Model:
            built = self.model(row)
            attach_cache(built.method.backbone, CACHE_GIGABYTES, count)
            return built

        def score(name: str, dataset: Dataset) -> Scores:
            episodes = Sampler(dataset, shots, seed=0).take(count if name in TARGETS else count * 2 // 5)
            return score_episodes(model().method, episodes, loader(Ridge.default_size), f"{row} {name} {shots}-shot")

        domains = self.domains(shots).items()
        return [self.scores(f"{row}-{name}-{shots}x{count}", partial(score, name, each)) for name, each in domains]

    @torch.no_grad()
    def queries(self, row: str, shots: int) -> list[Callable[[], object]]:
        """Jobs that each predict a new query, with one pass of the backbone."""
        method = self.model(row).method
        episodes = Sampler(reporting_half("X-ray", self.datapath, shots), shots, seed=0).take(TIMED_QUERIES)
        batch = loader(Ridge.default_size).batch(episodes)
        prepared = method.prepare(batch.supports[:1], batch.support_masks[:1])

        @torch.no_grad()
        def predict(query: torch.Tensor) -> None:
            maps = method.backbone.extract(query)
            method.backbone.cache = lambda *_: maps
            method.predict(prepared, query)

        return [partial(predict, query) for query in batch.queries.split(1)]

    def run(self) -> None:
        sets = dict(zip((1, 5), self.episodes, strict=True))
        scores = {(row, k): self.row_scores(row, k, count) for row in self.wanted(ROWS) for k, count in sets.items()}
        if self.only:
            return
        rows = [["shots", "", *self.domains(1), "mean", "over training-free", "seconds per query"]]
        for shots in sets:
            seconds = median_seconds({row: self.queries(row, shots) for row in ROWS})
            for row, (label, *_) in ROWS.items():
                ours = scores[row, shots]
                over = "" if row == "ridge" else gain(ours, scores["ridge", shots])
                cells = [f"{value:.1f}" for value in (*(each.miou for each in ours), mean_miou(ours))]
                rows.append([str(shots), label, *cells, over, f"{seconds[row]:.2f}"])
        write_table("accuracy.md", "heads on the default backbone", rows)


if __name__ == "__main__":
    tyro.cli(Table, description=__doc__).run()
