"""The `fewshot closed-set` commands."""

from dataclasses import dataclass
from pathlib import Path
from typing import Literal

from fewshot.settings.groups import (
    HardwareSettings,
    LabelSettings,
    LoopSettings,
    QuerySettings,
    ScoringSettings,
)


@dataclass(frozen=True, kw_only=True)
class ClosedSetTrainSettings(LoopSettings):
    """Train an ordinary segmentation network on one domain."""

    load: Path | None = None
    """A closed-set checkpoint to start from."""
    method: str | None = None
    """deeplabv3plus or segformer. Default: the checkpoint's, or deeplabv3plus."""
    backbone: str | None = None
    """The encoder, by its timm name; normalizers need a ResNet. Default: resnet50."""
    size: int | None = None
    """The side of a training crop; images are scaled to about 1.4 times that. Default: what suits them, up to 512."""
    datapath: Path = Path("datasets")
    """A folder with images/ and masks/, a street data set's folder, a folder above one, or a packed file."""
    benchmark: str | None = None
    """gta5, synthia, cityscapes, bdd100k, mapillary, acdc or custom. Default: the one that --datapath holds."""
    bsz: int = 8
    """Crops in each step."""
    optimizer: Literal["adamw", "sgd"] = "adamw"
    """ReVT's or RobustNet's. Averaging needs adamw."""
    lr: float | None = None  # type: ignore[assignment]
    """The encoder's highest rate. Default: 0.0002 for adamw, whose decoder takes ten times that; 0.01 for sgd."""


@dataclass(frozen=True, kw_only=True)
class ClosedSetRevtSettings(ClosedSetTrainSettings):
    """Train a network with each recipe, and average their encoders."""

    recipes: tuple[str, ...] = ("a1", "a4", "a6")
    """One member is trained with each."""


@dataclass(frozen=True, kw_only=True)
class EnsembleSettings(HardwareSettings):
    load: tuple[Path, ...]
    """A closed-set checkpoint; several make an ensemble that averages their probabilities."""
    normalizer: str | None = None
    """Needed only for a normalizer of your own, as package.module:Class."""
    size: int | None = None
    """Scale images as for training crops of this side. Default: the checkpoint's."""


@dataclass(frozen=True, kw_only=True)
class ClosedSetEvaluateSettings(ScoringSettings, LabelSettings, EnsembleSettings):
    """Score a closed-set network on one or more domains."""

    datapath: tuple[Path, ...] = (Path("datasets"),)
    """Folders with images/ and masks/, street data sets' folders, folders above them, or packed files."""
    benchmark: tuple[str, ...] = ()
    """cityscapes, bdd100k, mapillary, acdc, kitti, gta5, synthia or custom. Default: all that --datapath holds."""
    ignore_index: int | None = None
    """The mask value that means "ignore". Default: the checkpoint's."""


@dataclass(frozen=True, kw_only=True)
class ClosedSetPredictSettings(EnsembleSettings, QuerySettings):
    """Segment images with a closed-set network."""
