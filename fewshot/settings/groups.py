"""Groups of flags that several commands have. Code that needs one group takes any settings that inherit it."""

from dataclasses import dataclass, fields
from pathlib import Path
from typing import Literal

from episodes.label_options import LabelOptions, MaskValues
from fewshot.settings.base import Settings


@dataclass(frozen=True, kw_only=True)
class HardwareSettings(Settings):
    precision: Literal["auto", "float32", "bfloat16"] = "auto"
    """auto is bfloat16 where the hardware has it."""
    device: str = "auto"
    """auto, cpu, cuda or cuda:N."""


@dataclass(frozen=True, kw_only=True)
class LabelSettings(Settings):
    ignore_index: int | None = None
    """The mask value that means "ignore" in your own data."""
    background: str | None = None
    """The background's value or colour in your masks, such as 255, white or #440154. Default: 0 or black."""
    mask_values: MaskValues | None = None
    """Whether each value in your masks is a class, or numbers one object. Default: told from the masks."""
    unannotated_as_background: bool = False
    """Take images that a COCO or YOLO export lists with no annotation as all background. Default: leave them out."""

    @property
    def label_options(self) -> LabelOptions:
        return LabelOptions(**{field.name: getattr(self, field.name) for field in fields(LabelOptions)})


@dataclass(frozen=True, kw_only=True)
class DataSettings(LabelSettings):
    datapath: Path = Path("datasets")
    """The data set's folder, a folder above it, or a file from `fewshot data pack`."""


@dataclass(frozen=True, kw_only=True)
class NetworkSettings(HardwareSettings):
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
    normalizer: str | None = None
    """none, adapter, in, iw, irw, isw, giw, san, saw, san-saw, or package.module:Class. Default: the checkpoint's."""
    size: int | None = None
    """The model sees an image with the pixels of a square of this side. Default: the checkpoint's or the method's."""


@dataclass(frozen=True, kw_only=True)
class ModelSettings(NetworkSettings):
    taps: tuple[int, ...] = ()
    """Which of the backbone's feature maps to use, counted from 0. Default: found automatically."""
    levels: tuple[int, ...] = ()
    """How many taps the fine, middle and coarse level of patnet or hsnet take. Default: found automatically."""
    combine: Literal["mean", "vote"] | None = None
    """How patnet and hsnet join several shots. Default: the papers' vote; mean gives smoother probabilities."""


@dataclass(frozen=True, kw_only=True)
class PredictorSettings(ModelSettings):
    effort: Literal["fast", "normal", "thorough"] | None = None
    """For ridge. fast: one pass an image; normal (default): also looks closer; thorough: also fine-tunes."""
    tfi: str | None = None
    """Test-time adaptation: none, paper, search or support. Default: support for our own patnet checkpoints."""
    tfi_lr: float | None = None
    """Adam's rate in --tfi paper. Default: 0.001."""


@dataclass(frozen=True, kw_only=True)
class RunSettings(Settings):
    logpath: Path | None = None
    """The output folder, new or empty. Default: a new folder in logs/."""
    overwrite: bool = False
    """Replace the files of an earlier run in --logpath."""
    nworker: int | None = None
    """Threads that decode images. Default: one per core, up to 8."""


@dataclass(frozen=True, kw_only=True)
class ScoringSettings(RunSettings, HardwareSettings):
    resume: bool = False
    """Go on with the evaluation in --logpath, with its flags."""
    compare: tuple[Path, ...] = ()
    """The --logpath of earlier evaluations of the same episodes or images, to show the gain over each."""


@dataclass(frozen=True, kw_only=True)
class LoopSettings(RunSettings, DataSettings, NetworkSettings):
    benchmark: str | None = None
    seed: int = 0
    """Decides everything that is random."""
    bsz: int = 8
    """Episodes in each step."""
    lr: float = 1e-3
    """Adam's highest rate. It warms up, then falls to 0 along a cosine."""
    steps: int | None = None
    """Length of the run. Default: 4000."""
    niter: int | None = None
    """Length of the run in epochs, in place of --steps."""
    recipe: str = "default"
    """The augmentation: default, or one of ReVT's a1 to a6."""
    mixing_pictures: Path | None = None
    """A folder of pictures for PixMix (a4, a6), in place of generated ones."""
    val_every: int = 500
    """Steps between validations."""
    save_every: int = 50
    """Steps between writes of last.safetensors."""
    resume: bool = False
    """Go on with the run in --logpath, with its flags."""


@dataclass(frozen=True, kw_only=True)
class QuerySettings(Settings):
    query: tuple[Path, ...]
    """Images to segment, or folders of them."""
    out: Path
    """Folder for masks/, overlays/ and areas.csv."""
    overwrite: bool = False
    """Replace the earlier run in --out. Masks that you edited stay."""
    resume: bool = False
    """Go on with the run in --out, with its flags: do only the images that are missing or have changed."""
