"""The few-shot commands."""

from dataclasses import dataclass
from pathlib import Path
from typing import Literal

from fewshot.settings.base import DataSettings, LabelSettings, Settings
from fewshot.settings.scoring import ScoringSettings
from fewshot.settings.shared import LoopSettings, MemberSettings, ModelSettings, PredictorSettings, QuerySettings


@dataclass(frozen=True, kw_only=True)
class CacheSettings(Settings):
    cache_gb: float = 10
    """Limit of the feature cache on disk; 0 turns it off. A GPU does not use it."""


@dataclass(frozen=True, kw_only=True)
class TrainSettings(CacheSettings, LoopSettings, ModelSettings):
    """Train a head on episodes of a source domain."""

    benchmark: str | None = None
    """pascal, fss, or custom for your own data. Default: the one that --datapath holds, pascal first."""
    fold: int = 4
    """PASCAL's folds 0 to 3 each hold five classes out; 4 trains on all 20."""
    nshot: int = 1
    """Supports in each episode."""
    augment: bool = True
    """Without it, --recipe is not applied."""
    views: int = 0
    """Give each image only this many augmented views and cache their features; 0 draws a fresh view every time."""
    meta: Literal["maml", "metasgd"] | None = None
    """Also learn where --tfi support starts, and with metasgd its rates. Needs learn2learn."""
    val_benchmark: str | None = None
    """Where best.safetensors is chosen, such as fss as in the paper. Default: held-out images of --benchmark."""
    val_episodes: int | None = None
    """Default: 300, or fewer in a short run."""


@dataclass(frozen=True, kw_only=True)
class RevtSettings(MemberSettings, TrainSettings):
    """Train a warm start, then a branch with each recipe, and average the branches."""

    recipe: str = "a1"
    """The warm start's augmentation."""
    branch_steps: int | None = None
    """Default: a quarter of the warm start's."""
    branch_lr: float | None = None
    """Default: a tenth of --lr."""


@dataclass(frozen=True, kw_only=True)
class EvaluateSettings(CacheSettings, ScoringSettings, DataSettings, PredictorSettings):
    """Score a method on benchmark episodes."""

    benchmark: tuple[str, ...] = ()
    """deepglobe, isic, lung, fss (cdfss means these four), pascal or custom. Default: all that --datapath holds."""
    nshot: tuple[int, ...] = (1,)
    """One or more numbers of supports."""
    fold: int | None = None
    """PASCAL's fold; 4 means all 20 classes. Default: the checkpoint's, or 4."""
    episodes: int | None = None
    """Episodes in each run. Default: 1200; 2400 for fss and 1000 for pascal."""
    runs: int = 1
    """Runs, each with its own episodes. The papers average 5."""
    seed: int = 0
    """Decides the episodes."""
    replay: Path | None = None
    """An earlier evaluation's episodes.json, which then decides benchmarks, shots and episodes."""
    score_size: int | None = None
    """Predictions and masks are resized to this square for scoring. Default: 400, as in the papers."""
    original_size: bool = False
    """Score at each mask's own size."""
    bsz: int | None = None
    """Episodes at a time. Default: 1 on a CPU, 32 on a GPU."""


@dataclass(frozen=True, kw_only=True)
class SegmentSettings(LabelSettings, PredictorSettings, QuerySettings):
    """Segment your images from a few labelled ones."""

    support: Path
    """The labelled images: a folder with images/ and masks/, LabelMe files, COCO JSON, or a saved segmenter."""
    tile: int | None = None
    """Cut supports and queries into tiles of this many pixels; 0 never tiles. Default: decided for each query."""
    save: Path | None = None
    """Also write the fitted segmenter to this file."""
