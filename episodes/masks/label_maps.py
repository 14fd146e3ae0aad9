"""A user's masks, in any encoding, to label maps."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from episodes.images.decoding import ImageLike, describe
from episodes.label_options import DEFAULT_LABEL_OPTIONS, LabelOptions
from episodes.masks.class_names import convert_names
from episodes.masks.colours import Colour
from episodes.masks.encoding import number_classes
from episodes.masks.meaning import understand
from episodes.masks.paints import HardMask
from episodes.masks.pixels import read_mask_pixels
from episodes.masks.survey import survey_mask

# Masks are kept decoded up to this total, and the rest are decoded again when they are asked for.
_KEPT_BYTES = 64 << 20


@dataclass(frozen=True)
class LabelMaps:
    labels: Sequence[np.ndarray]
    """H×W uint8 for each mask, made when it is asked for: 0 is background, 1..C the classes, and `IGNORE` is void."""
    classes: tuple[str, ...]
    """The classes that some mask shows."""
    values: tuple[int, ...]
    """What a predicted mask holds for each class. It is 0 for a named class 0, and above 255 if the indices are."""
    colours: tuple[Colour, ...] | None
    """The user's colour for each class, if the masks had colours."""
    notes: tuple[str, ...] = ()
    """Sentences on what was decided while reading, for the user to see."""
    objects: Sequence[np.ndarray] | None = None
    """If the masks number each object, H×W whole numbers for each mask: 0, or an object's id."""
    background: int | None = 0
    """What a predicted mask holds for the background. None if 0 is a class and the masks show no background."""


class _OnDemand(Sequence[np.ndarray]):
    def __init__(self, make: Callable[[int], np.ndarray], count: int) -> None:
        self._make, self._positions = make, range(count)

    def __len__(self) -> int:
        return len(self._positions)

    def __getitem__(self, index: Any) -> Any:
        if isinstance(index, slice):
            return [self._make(position) for position in self._positions[index]]
        return self._make(self._positions[index])


def read_label_maps(
    sources: Sequence[ImageLike],
    options: LabelOptions = DEFAULT_LABEL_OPTIONS,
    names: Mapping[int, str] | Sequence[str] | None = None,
) -> LabelMaps:
    """Read masks together, so that an index or a colour is the same class in all of them.

    `names` maps indices to names, or lists the classes in order. If it gives index 0 a name other than background,
    index 0 is a class too.
    """
    titles = [describe(source, f"Mask {number}") for number, source in enumerate(sources, start=1)]
    surveys = []
    kept: dict[int, HardMask] = {}
    room = _KEPT_BYTES
    for position, (source, title) in enumerate(zip(sources, titles, strict=True)):
        survey, mask = survey_mask(read_mask_pixels(source, title), title, options)
        surveys.append(survey)
        if mask.keys.nbytes <= room:
            kept[position] = mask
            room -= mask.keys.nbytes
        del mask  # Before the next is decoded.
    meaning = understand(surveys, options, convert_names(names))
    encoding = number_classes(meaning)
    lookups = encoding.lookups

    def decode(position: int) -> HardMask:
        return kept.get(position) or lookups[position].decode(sources[position], titles[position])

    labels = _OnDemand(lambda position: lookups[position].label(decode(position)), len(sources))
    objects = _OnDemand(lambda position: lookups[position].number_objects(decode(position)), len(sources))
    return LabelMaps(
        labels,
        encoding.classes,
        encoding.values,
        encoding.colours,
        encoding.notes,
        objects if meaning.objects else None,
        encoding.background,
    )
