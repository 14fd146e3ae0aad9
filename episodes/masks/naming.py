"""Fitting the names that a user gave to the values that the masks hold."""

from collections.abc import Mapping, Sequence

from episodes.label_options import LabelOptions
from episodes.masks.class_names import Names, is_class
from episodes.masks.colours import SMALL_INDEX
from episodes.masks.survey import Survey
from episodes.masks.values import MaskSet, find_palette


def choose_names(names: Names, surveys: Sequence[Survey]) -> Names:
    """A table may give each class both a colour and an index. Its colours are used if the masks show them."""
    if not names.if_masks_hold_indices:
        return names
    drawn = [survey.without(survey.specks) for survey in surveys]
    shown = {survey.colour_of(key) for survey in drawn for key in survey.counts if key}
    return names if find_palette(drawn) is None or shown <= names.by_colour.keys() else names.for_indices()


def find_only_class(names: Names) -> str | None:
    classes = [name for name in names.by_index.values() if is_class(name)]
    return classes[0] if len(classes) == 1 else None


def count_named_classes(names: Names) -> int:
    """Apart from index 0, since `soil` and `crop` are the two sides of a binary mask."""
    by_index = [name for index, name in names.by_index.items() if index and is_class(name)]
    by_colour = [name for name in names.by_colour.values() if is_class(name)]
    return len(by_index) + len(by_colour) + len(names.in_order) or int(find_only_class(names) is not None)


def name_binary(names: Names, stored_as: int) -> dict[int, str]:
    """The names of 0 and 1, once masks whose object was `stored_as` this value are folded to them."""
    named = names.by_index
    if name := find_only_class(names):
        return {1: name} | ({0: named[0]} if named.get(0, name) != name else {})
    if stored_as == 0 and 0 in named and is_class(named[0]):
        return {1: named[0]}
    if 1 not in named and stored_as in named:
        return {1: named[stored_as]} | ({0: named[0]} if 0 in named else {})
    return dict(named)


def name_values(
    masks: MaskSet, named: Mapping[int, str], names: Names, options: LabelOptions, background: int
) -> Mapping[int, str]:
    """The name of each value. A plain list names indices from 0, unless it can only be meant in another way."""
    lines = [named[index] for index in range(len(named)) if index in named]
    if masks.in_colour or not lines or len(lines) < len(named):
        return named
    values = sorted(masks.found - {background, options.ignore_index})
    is_binary = masks.found <= {0, masks.white}
    if not is_binary and all(value == 0 or value >= max(SMALL_INDEX, len(lines)) for value in values):
        # Grey levels: the list names them from dark to light.
        classes = lines if is_class(lines[0]) else lines[1:]
        if len(values) == len(classes):
            return dict(zip(values, classes, strict=True))
        if len(masks.found) == len(lines):
            return dict(zip(sorted(masks.found), lines, strict=True))
    if options.background is not None and background == 0 and is_class(lines[0]):
        # With 0 as background, a list that is one name short starts at 1.
        return dict(enumerate(lines, start=1)) if len(lines) in values else dict(enumerate(lines[1:], start=1))
    return named
