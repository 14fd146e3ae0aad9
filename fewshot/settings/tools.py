"""The commands that look at, or rework, data and checkpoints."""

from dataclasses import dataclass
from pathlib import Path
from typing import Literal

from tyro.conf import Positional

from fewshot.settings.base import BENCHMARK_SIZE, DataSettings, Settings
from fewshot.settings.shared import HardwareSettings


@dataclass(frozen=True, kw_only=True)
class MergeSettings(HardwareSettings):
    """Average checkpoints that descend from one trained starting point."""

    checkpoints: Positional[tuple[Path, ...]]
    """Checkpoints, or runs' folders for their last.safetensors."""
    out: Path
    """The file to write."""
    weights: tuple[float, ...] = ()
    """One for each checkpoint. Default: equal."""
    scope: Literal["all", "encoder"] | None = None
    """What is averaged; the rest is the donor's. Default: encoder for closed-set networks, else all."""
    donor: int = 1
    """Which checkpoint gives what is not averaged, counted from 1."""
    recalibrate: Path | None = None
    """A closed-set network's source data, on which to measure its BatchNorm statistics again."""
    allow_unrelated: bool = False
    """Average even with no shared trained starting point. The file records this."""
    overwrite: bool = False
    """Replace --out if it exists."""


@dataclass(frozen=True, kw_only=True)
class CovarianceSettings(DataSettings, HardwareSettings):
    """Plot features' covariance before and after a checkpoint's normalizers, with ISW's mask."""

    load: Path
    """An episodic or closed-set checkpoint that was trained with a --normalizer."""
    out: Path = Path("covariance.png")
    """The picture to write."""
    benchmark: str | None = None
    """Default: the one that --datapath holds."""
    images: int = 32
    """How many images to average over."""
    backbone: str | None = None
    """Needed only for a backbone of your own, as package.module:function."""
    backbone_weights: Path | None = None
    """The local file of the backbone's weights that training began with, if it had one."""
    normalizer: str | None = None
    """Needed only for a normalizer of your own, as package.module:Class."""
    overwrite: bool = False
    """Replace --out if it exists."""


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
