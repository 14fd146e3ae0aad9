"""Every command's flags, as frozen dataclasses. Nothing here imports torch, so `--help` answers at once."""

import math
from dataclasses import dataclass, fields
from pathlib import Path
from typing import ClassVar, Literal

from episodes.errors import InputError

BENCHMARK_SIZE = 400


@dataclass(frozen=True, kw_only=True)
class Settings:
    RANGES: ClassVar[dict[str, tuple[float, float]]] = {
        **dict.fromkeys(["bsz", "episodes", "runs", "val_every", "val_episodes", "save_every"], (1, 10**7)),
        **dict.fromkeys(["steps", "niter", "seed", "views", "tile"], (0, math.inf)),
        "cache_gb": (0, 10**6),
        "lr": (1e-12, 10),
        "size": (32, 1024),
        "fold": (0, 4),
        "nworker": (0, 256),
    }

    def __post_init__(self) -> None:
        for field in fields(self):
            value = getattr(self, field.name)
            if field.name == "nshot" and value == ():
                raise InputError("--nshot needs a number, such as 1 or 5.")
            low, high = self.RANGES.get(field.name, (-math.inf, math.inf))
            if isinstance(value, int | float) and not low <= value <= high:
                allowed = f"at least {low}" if high == math.inf else f"from {low} to {high}"
                raise InputError(f"{flag(field.name)} must be {allowed}, not {value}.")


def flag(name: str) -> str:
    return "--" + name.replace("_", "-")


@dataclass(frozen=True, kw_only=True)
class ModelSettings(Settings):
    load: Path | None = None
    """A checkpoint: ours, or one of released PATNet or HSNet. It describes its own model."""
    method: str | None = None
    """ridge (needs no training), patnet or hsnet. Default: the checkpoint's; else ridge, or patnet in training."""
    backbone: str | None = None
    """Any timm name, or package.module:function that returns your own module. Default: the method's."""
    backbone_weights: Path | None = None
    """A local file of the backbone's weights, in place of a download."""
    pretrained: bool = True
    """Without it the backbone has random weights."""
    taps: tuple[int, ...] = ()
    """Which of the backbone's feature maps to use, counted from 0. Default: found automatically."""
    levels: tuple[int, ...] = ()
    """How many taps the fine, middle and coarse level of patnet or hsnet take. Default: found automatically."""
    size: int | None = None
    """Images are resized to this square. Default: the checkpoint's or the method's."""
    combine: Literal["mean", "vote"] | None = None
    """How patnet and hsnet join several shots. Default: the papers' vote; mean gives smoother probabilities."""
    precision: Literal["auto", "float32", "bfloat16"] = "auto"
    """auto is bfloat16 where the hardware has it."""
    device: str = "auto"
    """auto, cpu, cuda or cuda:N."""


@dataclass(frozen=True, kw_only=True)
class DataSettings(Settings):
    datapath: Path = Path("datasets")
    """The data set's folder, a folder above it, or a file from `fewshot data pack`."""
    ignore_index: int | None = None
    """The mask value that means "ignore" in your own data."""


@dataclass(frozen=True, kw_only=True)
class RunSettings(ModelSettings, DataSettings):
    logpath: Path | None = None
    """The output folder, new or empty. Default: a new folder in logs/."""
    overwrite: bool = False
    """Replace the files of an earlier run in --logpath."""
    seed: int = 0
    """Decides the episodes and, in training, everything else that is random."""
    nworker: int | None = None
    """Threads that decode images. Default: one per core, up to 8."""
    cache_gb: float = 10
    """Limit of the feature cache on disk; 0 turns it off. A GPU does not use it."""


@dataclass(frozen=True, kw_only=True)
class TrainSettings(RunSettings):
    """Train a head on episodes of a source domain."""

    benchmark: str | None = None
    """pascal, fss, or custom for your own data. Default: the one that --datapath holds, pascal first."""
    fold: int = 4
    """PASCAL's folds 0 to 3 each hold five classes out; 4 trains on all 20."""
    nshot: int = 1
    """Supports in each episode."""
    bsz: int = 8
    """Episodes in each step."""
    lr: float = 1e-3
    """Adam's highest rate. It warms up, then falls to 0 along a cosine."""
    steps: int | None = None
    """Length of the run. Default: 4000."""
    niter: int | None = None
    """Length of the run in epochs, in place of --steps."""
    augment: bool = True
    """Random crops, flips and colours."""
    views: int = 0
    """Give each image only this many augmented views and cache their features; 0 draws a fresh view every time."""
    val_benchmark: str | None = None
    """Where best.safetensors is chosen, such as fss as in the paper. Default: held-out images of --benchmark."""
    val_every: int = 500
    """Steps between validations."""
    val_episodes: int | None = None
    """Default: 300, or fewer in a short run."""
    save_every: int = 50
    """Steps between writes of last.safetensors."""
    resume: bool = False
    """Go on with the run in --logpath."""


@dataclass(frozen=True, kw_only=True)
class EvaluateSettings(RunSettings):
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
    replay: Path | None = None
    """An earlier evaluation's episodes.json, which then decides benchmarks, shots and episodes."""
    original_size: bool = False
    """Score at each mask's own size, not at 400² or --size."""
    bsz: int | None = None
    """Episodes at a time. Default: 1 on a CPU, 32 on a GPU."""
    tfi: Literal["none"] = "none"
    """Test-time adaptation."""


@dataclass(frozen=True, kw_only=True)
class SegmentSettings(ModelSettings):
    """Segment your images from a few labelled ones."""

    support: Path
    """The labelled images: a folder with images/ and masks/, LabelMe files, COCO JSON, or a saved segmenter."""
    query: tuple[Path, ...]
    """Images to segment, or folders of them."""
    out: Path
    """Folder for masks/, overlays/ and areas.csv."""
    overwrite: bool = False
    """Replace the files of an earlier run in --out."""
    ignore_index: int | None = None
    """The mask value that means "ignore"."""
    tile: int | None = None
    """Cut supports and queries into tiles of this many pixels; 0 never tiles. Default: decided for each query."""
    save: Path | None = None
    """Also write the fitted segmenter to this file."""
    tfi: Literal["none"] = "none"
    """Test-time adaptation."""


@dataclass(frozen=True, kw_only=True)
class DemoSettings(Settings):
    """Train and evaluate on generated images. Needs no data and no download."""

    logpath: Path | None = None
    """The output folder, new or empty. Default: a new folder in logs/."""
    steps: int = 200
    """Length of the training."""
    device: str = "auto"
    """auto, cpu, cuda or cuda:N."""


@dataclass(frozen=True, kw_only=True)
class CheckSettings(DataSettings):
    """Say which data sets a folder holds, and what is skipped and why."""

    benchmark: tuple[str, ...] = ()
    """Default: all that --datapath holds."""


@dataclass(frozen=True, kw_only=True)
class PackSettings(DataSettings):
    """Pack a data set into one HDF5 file of decoded, resized images."""

    out: Path
    """The file to write, such as isic.h5."""
    benchmark: str | None = None
    """Default: the one that --datapath holds."""
    size: int = BENCHMARK_SIZE
    """Images are resized to this square."""
    overwrite: bool = False
    """Replace the file if it exists."""
