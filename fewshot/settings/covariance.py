"""`fewshot covariance`."""

from dataclasses import dataclass
from pathlib import Path

from fewshot.settings.groups import (
    DataSettings,
    HardwareSettings,
)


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
