"""A user's masks, in any encoding, to label maps."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import numpy as np

from episodes.errors import InputError
from episodes.images.decoding import ImageLike, describe
from episodes.label_options import DEFAULT_LABEL_OPTIONS, LabelOptions
from episodes.masks.class_names import given_names
from episodes.masks.encoding import Colour, Survey, decide_encoding
from episodes.masks.pixels import pack, read_mask_pixels
from episodes.masks.soft import harden


@dataclass(frozen=True)
class LabelMaps:
    labels: list[np.ndarray]
    """H×W uint8 for each mask: 0 is background, 1..C the classes, and `IGNORE` is void."""
    classes: tuple[str, ...]
    """The classes that some mask shows."""
    values: tuple[int, ...]
    """What a predicted mask holds for each class. 0 only with `zero_is_class`; above 255 if the indices are."""
    colours: tuple[Colour, ...] | None
    """The user's colour for each class, if the masks had colours."""
    notes: tuple[str, ...] = ()
    """Sentences on what was decided while reading, for the user to see."""


def read_label_maps(
    sources: Sequence[ImageLike],
    options: LabelOptions = DEFAULT_LABEL_OPTIONS,
    names: Mapping[int, str] | Sequence[str] | None = None,
    *,
    zero_is_class: bool = True,
) -> LabelMaps:
    """Read masks together, so that an index or a colour is the same class in all of them.

    `names` maps indices to names, or lists the classes in order. If it gives index 0 a name other than background,
    index 0 is a class too, unless `zero_is_class` is false.
    """
    masks = [read_keys(source, describe(source, f"Mask {number}")) for number, source in enumerate(sources, 1)]
    encoding = decide_encoding([survey for _, survey in masks], options.ignore_index, given_names(names), zero_is_class)
    labels = [relabel(keys, survey, table) for (keys, survey), table in zip(masks, encoding.tables, strict=True)]
    return LabelMaps(labels, encoding.classes, encoding.values, encoding.colours)


def read_keys(source: ImageLike, name: str) -> tuple[np.ndarray, Survey]:
    """An H×W array with one value for each label, and what is known of those values."""
    pixels = read_mask_pixels(source, name)
    mask = harden(pixels, name)
    palette = None
    if mask.palette is not None:
        palette = dict(zip(mask.present, pack(mask.palette[list(mask.present)]).tolist(), strict=True))
    shown = set(mask.present) - {0}
    binary = palette is None and not mask.in_colour and (shown <= {1} or (shown == {255} and pixels.single_channel))
    survey = Survey(name, mask.present, mask.in_colour, palette, pixels.has_pascal_palette, mask.estimated, binary)
    return mask.keys, survey


def relabel(keys: np.ndarray, survey: Survey, table: Mapping[int, int]) -> np.ndarray:
    if not table.keys() >= set(survey.keys):
        raise InputError(f"{survey.name} changed while it was in use. Run the command again.")
    return look_up(keys, survey.keys, table)


def look_up(keys: np.ndarray, present: Sequence[int], table: Mapping[int, int]) -> np.ndarray:
    """The uint8 label of each key, given the distinct keys in rising order."""
    labels = np.array([table[key] for key in present], np.uint8)
    if keys.dtype != np.uint8:
        return labels[np.searchsorted(present, keys)]
    lookup = np.zeros(256, np.uint8)
    lookup[list(present)] = labels
    return lookup[keys]
