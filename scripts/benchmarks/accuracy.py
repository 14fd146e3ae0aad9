"""The mIoU of any method on the benchmarks' samples, and how often it finds a class that is absent."""

import tempfile
from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import cache
from itertools import islice
from pathlib import Path

import numpy as np
import tyro

from episodes.catalog import open_dataset
from episodes.dataset import Dataset
from episodes.sampling.loader import Loader
from episodes.sampling.sampler import Sampler, with_enough_images
from fewshot.evaluation.scoring import predict_mask, score_episodes
from fewshot.models.build import build_model
from fewshot.models.feature_cache import FeatureCache
from fewshot.models.model import Model
from fewshot.settings import BENCHMARK_SIZE, PredictorSettings

DOMAINS = {
    "ISIC": ("isic", "."),
    "X-ray": ("lung", "."),
    "PASCAL val": ("pascal", "."),
    "Deepglobe": ("deepglobe", "."),
    "CamVid": ("custom", "CamVid/day_test"),
}
CACHE_BYTES = 10**10

open_once = cache(open_dataset)


@dataclass(frozen=True, kw_only=True)
class AccuracySettings(PredictorSettings):
    datapath: Path = Path("datasets")
    """Holds the benchmarks, and CamVid/day_test as images/ and masks/."""
    domains: tuple[str, ...] = tuple(DOMAINS)
    nshot: tuple[int, ...] = (1, 5)
    episodes: int = 300
    absent: int = 100
    """Episodes whose query lacks the class."""


def reporting_half(domain: str, datapath: Path, shots: int) -> Dataset:
    benchmark, folder = DOMAINS[domain]
    whole = open_once(benchmark, datapath / folder)
    return with_enough_images(replace(whole, samples=whole.samples[1::2]), shots)


def absent_class_areas(model: Model, loader: Loader, dataset: Dataset, shots: int, count: int) -> Iterator[float]:
    """The share of the image that is called foreground, for queries in which no pixel is labelled as the class."""
    random = np.random.default_rng(0)
    for episode in Sampler(dataset, shots, seed=1).take(2 * count):
        others = [sample for sample in dataset.samples if episode.class_name not in sample.classes]
        if others:
            members = loader.members(replace(episode, query=others[random.integers(len(others))]))
            yield predict_mask(model.method, members).float().mean().item()


def main() -> None:
    settings = tyro.cli(AccuracySettings, description=__doc__)
    model = build_model(settings).adapting(settings.tfi, settings.tfi_lr)
    model.method.requires_grad_(False)
    print(f"{model.architecture.method}, with --tfi {model.architecture.tfi}\n")
    print("| domain | shots | mIoU | all foreground | absent class: empty | under 1% |\n" + "|---" * 6 + "|")
    for domain in settings.domains:
        images = len(reporting_half(domain, settings.datapath, 1).samples)
        loader = Loader(model.architecture.size, BENCHMARK_SIZE, memory=10**9, most_pixels=model.method.most_pixels)
        with tempfile.TemporaryDirectory() as folder:
            backbone = model.method.backbone
            if backbone.device.type == "cpu":
                backbone.cache = FeatureCache(Path(folder), backbone.fingerprint, CACHE_BYTES, images)
            for shots in settings.nshot:
                half = reporting_half(domain, settings.datapath, shots)
                scores = score_episodes(model.method, Sampler(half, shots, 0).take(settings.episodes), loader, domain)
                # ISIC's classes are kinds of one thing, and every X-ray shows lungs.
                count = 0 if domain in ("ISIC", "X-ray") else settings.absent
                areas = np.array(list(islice(absent_class_areas(model, loader, half, shots, count), count)))
                rates = [f"{np.mean(areas <= limit):.0%}" if len(areas) else "" for limit in (0, 0.01)]
                cells = [f"{scores.miou:.1f} ± {scores.margin():.1f}", f"{scores.all_foreground.miou:.1f}", *rates]
                print(f"| {domain} | {shots} | {' | '.join(cells)} |", flush=True)


if __name__ == "__main__":
    main()
