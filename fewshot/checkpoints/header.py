"""What a checkpoint's header may hold, as types and ranges."""

from dataclasses import dataclass, field, fields, is_dataclass
from typing import Annotated, Any, Literal, TypeVar

import msgspec
from msgspec import Meta, Struct

from episodes.images import MAX_PIXELS, IntensityScale
from episodes.readers.closed_set.table import Channel, ClassTable, MaskValue
from fewshot.settings import Settings
from fewshot.settings.segment import Drawing
from hypercorr.methods.correlation.method import Combine
from hypercorr.methods.correlation.pyramid import LEVELS
from hypercorr.methods.ridge import Effort

Kind = TypeVar("Kind")


def range_of(setting: str) -> Meta:
    """A file may hold only what could have been asked for."""
    low, high = Settings.RANGES[setting]
    return Meta(ge=low, le=high)


Size = Annotated[int, range_of("size")]
# These bounds are far beyond any real network's, and only keep nonsense out.
Tap = Annotated[int, Meta(ge=0, le=1000)]
Level = Annotated[int, Meta(ge=0, le=LEVELS - 1)]
Mean = Annotated[float, Meta(ge=-1000, le=1000)]
Deviation = Annotated[float, Meta(ge=1e-6, le=1000)]
Side = Annotated[int, Meta(ge=1, le=MAX_PIXELS)]


def require(condition: object, problem: str) -> None:
    """For what types cannot say, such as that two fields agree."""
    if not condition:
        raise ValueError(problem)


def convert(value: Any, kind: type[Kind], where: str) -> Kind:
    """Part of a header as a `kind`, or a ValueError that names the field."""
    try:
        converted = msgspec.convert(value, kind)
    except msgspec.ValidationError as error:
        raise ValueError(f"in its {where}: {error}") from error
    # msgspec refuses unknown fields only for its own Structs.
    if is_dataclass(kind) and (unknown := value.keys() - {each.name for each in fields(kind)}):
        raise ValueError(f"its {where} has the unknown field {min(unknown)!r}")
    return converted


@dataclass(frozen=True, kw_only=True)
class Architecture:
    method: str
    backbone: str
    """A timm name with its tag. For a user's module it is only a label, and is never imported."""
    size: Size
    own_module: bool = False
    backbone_checksum: str | None = None
    taps: list[Tap] = field(default_factory=list)
    options: dict[str, Any] = field(default_factory=dict)
    """The fields of `EpisodicOptions` or `ClosedSetOptions`."""
    tfi: str | None = None
    """The adaptation to use unless another is asked for; None leaves it to the method."""
    tfi_lr: Annotated[float, range_of("tfi_lr")] | None = None

    @property
    def closed_set(self) -> bool:
        return "classes" in self.options

    @property
    def prefix(self) -> str:
        """What the names of the trained tensors begin with."""
        return "network" if self.closed_set else "head"


class EpisodicOptions(Struct, forbid_unknown_fields=True):
    """The only arguments that a file can give a method."""

    levels: list[int] = []
    combine: Combine = "vote"
    tap_anchors: list[Level] = []
    normalizer: str | None = None
    learned_probe: bool = False
    support_size: Size | None = None
    presence: bool = False
    effort: Effort | None = None


class ClosedSetOptions(Struct, forbid_unknown_fields=True):
    classes: ClassTable
    scored: list[int]
    mean: tuple[Mean, Mean, Mean]
    std: tuple[Deviation, Deviation, Deviation]
    normalizer: str | None = None
    chosen: list[int] = []


class RecordedSource(Struct):
    """The recorded settings that later commands act on. The rest are only compared, so flags are free to change."""

    benchmark: str | None
    datapath: str
    ignore_index: int | None


class EpisodicSource(RecordedSource):
    fold: Annotated[int, range_of("fold")]
    val_episodes: Annotated[int, range_of("val_episodes")] | None


class ClosedSetSource(RecordedSource):
    optimizer: Literal["adamw", "sgd"]


class Training(Struct):
    step: Annotated[int, Meta(ge=0, le=10**12)]
    best: float | None
    settings: dict[str, Any]


class Merge(Struct):
    members: list[str] = []
    weights: list[float] = []
    scope: str = ""
    donor: Annotated[int, Meta(ge=1)] = 1
    unrelated: bool = False
    recalibrated: bool = False


class SavedLegend(Struct, forbid_unknown_fields=True):
    names: list[str]
    values: list[MaskValue]
    colours: list[tuple[Channel, Channel, Channel]]


class SavedOriginal(Struct, forbid_unknown_fields=True):
    """A support at its own size. The tensor `originals.<its number>` holds its labels, compressed with zlib."""

    shape: tuple[Side, Side]
    image_hash: str


class SavedSupports(Struct):
    """It goes with the tensors `support.images` and `support.labels`. Formats 1 and 2 end at `tile`."""

    legend: SavedLegend
    shape: tuple[Side, Side]
    tile: int | bool | None
    background: MaskValue = 0
    intensity_scale: IntensityScale | None = None
    originals: list[SavedOriginal] = []
    owners: list[Annotated[int, Meta(ge=0)]] = []
    """The support that each view is of. `pictures.<view>.images` and `.labels` may hold the view in its own shape."""
    drawing: Drawing | None = None
    """Given if the labels are partial. Only what was drawn is saved."""
