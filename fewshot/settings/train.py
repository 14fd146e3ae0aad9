"""`fewshot train` and `fewshot revt`."""

from dataclasses import dataclass
from typing import Literal

from fewshot.settings.groups import (
    LoopSettings,
    ModelSettings,
)


@dataclass(frozen=True, kw_only=True)
class TrainSettings(LoopSettings, ModelSettings):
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
    cache_gb: float = 10
    """Limit of the feature cache on disk; 0 turns it off. A GPU does not use it."""


@dataclass(frozen=True, kw_only=True)
class RevtSettings(TrainSettings):
    """Train a warm start, then a branch with each recipe, and average the branches."""

    recipe: str = "a1"
    """The warm start's augmentation."""
    recipes: tuple[str, ...] = ("a1", "a4", "a6")
    """One member is trained with each."""
    branch_steps: int | None = None
    """Default: a quarter of the warm start's."""
    branch_lr: float | None = None
    """Default: a tenth of --lr."""
