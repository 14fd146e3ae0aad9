"""What a checkpoint's header may hold, as types and ranges."""

import math
from dataclasses import dataclass, field
from typing import Any, Literal, TypedDict

from episodes.images.decoding import MAX_PIXELS
from episodes.scenes import ClassTable
from fewshot.inference.legend import Legend
from fewshot.settings import Settings
from hypercorr.methods.correlation.method import Combine
from hypercorr.methods.correlation.pyramid import LEVELS

RANGES = Settings.RANGES | {
    "version": (1, math.inf),
    "support_size": Settings.RANGES["size"],
    "taps": (0, 1000),
    "tap_anchors": (0, LEVELS - 1),
    "mean": (-1000, 1000),
    "std": (1e-6, 1000),
    "values": (0, 2**32 - 1),
    "colours": (0, 255),
    "shape": (1, MAX_PIXELS),
    "step": (0, 10**12),
}


@dataclass(frozen=True, kw_only=True)
class Architecture:
    method: str
    backbone: str
    """A timm name with its tag. For a user's module it is only a label, and is never imported."""
    size: int
    own_module: bool = False
    backbone_checksum: str | None = None
    taps: list[int] = field(default_factory=list)
    options: dict[str, Any] = field(default_factory=dict)
    """The fields of `EpisodicOptions` or `ClosedSetOptions`."""
    tfi: str | None = None
    """The adaptation to use unless another is asked for; None leaves it to the method."""
    tfi_lr: float | None = None

    @property
    def closed_set(self) -> bool:
        return "classes" in self.options

    @property
    def prefix(self) -> str:
        """What the names of the trained tensors begin with."""
        return "network" if self.closed_set else "head"


@dataclass(frozen=True)
class EpisodicOptions:
    """The only arguments that a file can give a method."""

    levels: list[int] = field(default_factory=list)
    combine: Combine = "vote"
    tap_anchors: list[int] = field(default_factory=list)
    normalizer: str | None = None
    learned_probe: bool = False
    support_size: int | None = None


@dataclass(frozen=True)
class ClosedSetOptions:
    classes: ClassTable
    scored: list[int]
    mean: tuple[float, float, float]
    std: tuple[float, float, float]
    normalizer: str | None = None
    chosen: list[int] = field(default_factory=list)


class SourceSettings(TypedDict):
    """The recorded settings that later commands act on. The rest are only compared, so flags are free to change."""

    benchmark: str | None
    datapath: str
    ignore_index: int | None


class EpisodicSettings(SourceSettings):
    fold: int
    val_episodes: int | None


class ClosedSetSettings(SourceSettings):
    optimizer: Literal["adamw", "sgd"]


class Training(TypedDict):
    step: int
    best: float | None
    settings: dict[str, Any]


@dataclass(frozen=True)
class Ancestry:
    runs: list[str]
    """A hash for each training run that has moved these weights, the oldest first."""
    encoder: str | None = None
    """A hash of a closed-set network's pretrained encoder."""


class Merge(TypedDict, total=False):
    members: list[str]
    weights: list[float]
    scope: str
    donor: int
    unrelated: bool
    recalibrated: bool


class SavedSupports(TypedDict):
    legend: Legend
    shape: tuple[int, int]
    tile: int | Literal[False] | None


SECTIONS = {"training": Training, "lineage": Ancestry, "merge": Merge, "segmenter": SavedSupports}
