"""`fewshot diagnose`."""

from dataclasses import dataclass
from pathlib import Path
from typing import ClassVar

from episodes.errors import InputError
from fewshot.settings.base import Settings
from fewshot.settings.groups import DataSettings, HardwareSettings, LabelSettings, RunSettings

# With fewer, FID is mostly sampling noise.
FEWEST_FID_IMAGES = 20
# Inception's last stage has nothing left of a smaller image.
SMALLEST_INCEPTION_SIZE = 75


@dataclass(frozen=True, kw_only=True)
class DiagnoseSettings(RunSettings, LabelSettings, HardwareSettings):
    """Measure how hard domains are: FID against a source, and DisFB."""

    RANGES: ClassVar[dict[str, tuple[float, float]]] = Settings.RANGES | {"images": (FEWEST_FID_IMAGES, 10**7)}

    datapath: tuple[Path, ...] = (DataSettings.datapath,)
    """Data sets' folders, folders above them, packed files, or folders of unlabelled images."""
    benchmark: tuple[str, ...] = ()
    """Any of `evaluate` or `closed-set evaluate`; custom means your own folders. Default: all that --datapath holds."""
    source: str = "pascal"
    """What FID is measured against: a benchmark in --datapath or datasets/, a path, or none for DisFB alone."""
    backbone: str = "inception_v3.tv_in1k"
    """Any timm name, or package.module:function that returns your own module."""
    backbone_weights: Path | None = None
    """A local file of the backbone's weights, in place of a download."""
    size: int = 299
    """Images are resized to this square."""
    images: int = 200
    """How many to draw from each set. FID takes equally many from all, so a smaller set lowers it."""
    seed: int = 0
    """Decides which images are drawn."""

    def __post_init__(self) -> None:
        super().__post_init__()
        if not self.datapath:
            raise InputError("Give --datapath at least one folder.")
        if self.backbone.startswith("inception_") and self.size < SMALLEST_INCEPTION_SIZE:
            raise InputError(f"{self.backbone} needs a --size of at least {SMALLEST_INCEPTION_SIZE}, not {self.size}.")
