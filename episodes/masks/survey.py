"""Looking at one mask, for the facts that decide what a set of masks means."""

from collections.abc import Collection, Mapping, Sequence
from contextlib import nullcontext
from dataclasses import dataclass, field, replace
from pathlib import Path
from threading import Lock

import numpy as np

from episodes.dataset import IGNORE
from episodes.files.threads import in_threads
from episodes.images import image_shape
from episodes.label_options import LabelOptions
from episodes.masks.arrays import MOST_AT_ONCE, count_keys, pick_around, pick_evenly
from episodes.masks.colours import GREY, WHITE, is_grey, pack
from episodes.masks.paints import HardMask
from episodes.masks.pixels import MaskPixels, read_mask_pixels
from episodes.masks.soft import harden

# Several masks of this size at once would take gigabytes.
_LARGE_PIXELS = 16_000_000
_MOST_MEASURED = 24


@dataclass(frozen=True)
class Shapes:
    """How a sample of a mask's values lie, which tells numbered objects from classes."""

    measured: int = 0
    whole: int = 0
    """Values that are a single connected patch."""
    ruled: int = 0
    """Values that are a hairline or a rectangle that abuts another value, as in a chart or a grid of tiles."""
    touching: int = 0
    """Values that border on another value than the canvas."""


@dataclass(frozen=True, kw_only=True)
class Survey:
    """All that the decision needs to know of one mask; small enough to keep for every mask of a data set.

    A key is what a pixel holds: an index, a grey level or a packed colour.
    """

    name: str
    counts: Mapping[int, int]
    """The pixels of each key, without those that are transparent or no-data."""
    packed: bool
    """Whether the keys are colours as 0xRRGGBB."""
    palette: Mapping[int, int] | None
    """The packed colour of each key."""
    pascal: bool
    single_channel: bool
    deep: bool
    """Whether it was stored as 16- or 32-bit whole numbers, which few classes do not call for."""
    estimated: bool
    """Whether its edges are soft, so that each key is an estimate of a paint."""
    rim: tuple[int, float]
    """The commonest key along the border, and its share of the border."""
    specks: Mapping[int, int] = field(default_factory=dict)
    """Keys that are only loose pixels, with the number of places where each lies."""
    grainy: frozenset[int] = frozenset()
    """Keys that fill no region, though they may be too dense to be specks."""
    shapes: Shapes = field(default_factory=Shapes)
    clear_key: int | None = None
    """The key of the transparent pixels."""
    clear_pixels: int = 0
    black_paint: bool = False
    """Whether its one paint, which has the key 1, is black on transparency."""
    no_data_pixels: int = 0
    zero_is_no_data: bool = False
    void_keys: frozenset[int] = frozenset()
    """Keys that are ignored in this mask, whatever they mean in others. They are not in `counts`."""
    indices: Mapping[int, int] | None = None
    """The index that each key stands for, in a predicted mask that has lost its palette."""

    @property
    def in_colour(self) -> bool:
        has_black_paint = self.clear_key is not None and 0 in self.counts
        return self.packed and self.indices is None and (has_black_paint or not all(map(is_grey, self.counts)))

    @property
    def binary(self) -> bool:
        """Whether it only says "object" or "not", rather than showing white as a colour."""
        shown = self.counts.keys() - {0}
        if self.palette is not None:
            return self.palette.get(0, 0) == 0 and shown == {1} and self.palette[1] == WHITE
        return not self.packed and (shown <= {1} or (shown == {255} and self.single_channel))

    def index_of(self, key: int) -> int:
        if self.indices is not None:
            return self.indices[key]
        return key // GREY if self.packed else key

    def colour_of(self, key: int) -> int:
        if self.palette is not None:
            return self.palette[key]
        return key if self.packed else key * GREY

    def without(self, keys: Collection[int]) -> "Survey":
        if not keys:
            return self
        return replace(
            self,
            counts={key: count for key, count in self.counts.items() if key not in keys},
            specks={key: places for key, places in self.specks.items() if key not in keys},
        )


def survey_files(masks: Sequence[Path], options: LabelOptions) -> list[Survey]:
    one_large_mask = Lock()

    def survey_file(mask: Path) -> Survey:
        height, width = image_shape(mask)
        with one_large_mask if height * width > _LARGE_PIXELS else nullcontext():
            return survey_mask(read_mask_pixels(mask, str(mask)), str(mask), options)[0]

    return list(in_threads(survey_file, masks, "Checking masks"))


def survey_mask(pixels: MaskPixels, name: str, options: LabelOptions) -> tuple[Survey, HardMask]:
    mask = harden(pixels, name, has_hard_edges=options.mask_values == "objects")
    counts = dict(mask.counts)
    no_data_pixels = 0
    if mask.no_data is not None:
        hidden = count_keys(mask.keys[mask.no_data])
        counts = {key: count - hidden.get(key, 0) for key, count in counts.items() if count > hidden.get(key, 0)}
        no_data_pixels = sum(hidden.values())
    clear_pixels = 0 if pixels.clear_key is None else counts.pop(pixels.clear_key, 0)
    palette = None
    if mask.palette is not None:
        palette = dict(zip(counts, pack(mask.palette[list(counts)]).tolist(), strict=True))
    survey = Survey(
        name=name,
        counts=counts,
        packed=mask.in_colour,
        palette=palette,
        pascal=pixels.has_pascal_palette,
        single_channel=pixels.single_channel,
        deep=pixels.deep,
        estimated=mask.estimated,
        rim=_find_rim(mask.keys),
        specks={key: places for key, places in mask.specks.items() if key in counts},
        grainy=mask.grainy,
        shapes=_measure_shapes(mask) if options.mask_values is None else Shapes(),
        clear_key=pixels.clear_key if clear_pixels else None,
        clear_pixels=clear_pixels,
        black_paint=pixels.black_paint,
        no_data_pixels=no_data_pixels,
        zero_is_no_data=pixels.zero_is_no_data,
    )
    return survey, mask


def _find_rim(keys: np.ndarray) -> tuple[int, float]:
    border = np.concatenate([keys[0], keys[-1], keys[:, 0], keys[:, -1]])
    key, count = max(count_keys(border).items(), key=lambda item: item[1])
    return key, count / len(border)


def _measure_shapes(mask: HardMask) -> Shapes:
    canvas = 0 if 0 in mask.counts else max(mask.counts, key=mask.counts.__getitem__)
    drawn = [key for key in mask.counts if key not in (canvas, IGNORE) and key not in mask.specks]
    if len(drawn) < 2 or mask.estimated:
        return Shapes()
    import cv2  # Slow to import, and binary masks do not need it.

    step = int((mask.keys.size / MOST_AT_ONCE) ** 0.5) + 1
    keys = np.ascontiguousarray(mask.keys[::step, ::step])
    measured = whole = ruled = touching = 0
    for key in pick_evenly(drawn, _MOST_MEASURED):
        left, top, width, height = cv2.boundingRect((keys == key).view(np.uint8))
        if not width:
            continue
        box = keys[max(0, top - 1) : top + height + 1, max(0, left - 1) : left + width + 1]
        inside = box == key
        is_rectangle = np.count_nonzero(inside) == width * height
        measured += 1
        whole += cv2.connectedComponents(inside.view(np.uint8))[0] == 2  # The canvas, and one patch.
        ruled += bool(is_rectangle and (min(width, height) == 1 or (box[~inside] != canvas).any()))
        touching += bool((pick_around(inside, np.maximum) & ~inside & (box != canvas)).any())
    return Shapes(measured, whole, ruled, touching)
