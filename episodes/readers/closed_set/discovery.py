"""The table of classes for a network, from the understood masks of its training folder."""

from pathlib import Path

from episodes.errors import InputError
from episodes.label_options import LabelOptions
from episodes.masks.background import NO_VALUE, parse_background
from episodes.masks.class_names import is_ignored
from episodes.masks.colours import Colour, as_triple, default_colours
from episodes.masks.encoding import check_class_count, number_classes
from episodes.masks.meaning import Meaning
from episodes.readers.closed_set.table import ClassTable


def discover_classes(meaning: Meaning, options: LabelOptions, folder: Path) -> ClassTable:
    """The classes that the masks show, the background among them, and those that only `classes.txt` lists."""
    in_colour, source = meaning.masks.in_colour, meaning.names.source
    found = _name_shown(meaning)
    if len(found) < 2:
        raise InputError(f"The masks in {folder} show fewer than two classes. Label at least one object.")
    painted = {value: value for value in [*found, *meaning.named]} if in_colour else meaning.palette
    own_colours = painted.keys() >= found.keys()
    for value, name in meaning.named.items():
        if value not in meaning.ignored and not is_ignored(name) and name not in found.values():
            found.setdefault(value, name)
    check_class_count(len(found) - 1, source)
    if len(set(found.values())) < len(found):
        raise InputError(f"{source} gives two classes of {folder} one name. Give each its own name.")

    order = sorted(found, key=lambda value: (in_colour and value != meaning.background, value))
    colours: list[Colour] = list(default_colours(len(order)))
    for position, value in enumerate(order):
        if own_colours and value in painted and value != NO_VALUE:
            colours[position] = as_triple(painted[value])
    # Another ignore index replaces this one, so it is kept apart.
    replaceable = set() if in_colour or options.ignore_index in meaning.named else {options.ignore_index}
    return ClassTable(
        names=tuple(found[value] for value in order),
        values=tuple(range(len(order)) if in_colour else order),
        colours=tuple(colours),
        ignore_index=options.ignore_index,
        ignored=() if meaning.objects else tuple(sorted(meaning.ignored - replaceable)),
        by_colour=in_colour,
        own_colours=own_colours,
        background=None if options.background is None else parse_background(options.background).text,
        objects=meaning.objects,
    )


def _name_shown(meaning: Meaning) -> dict[int, str]:
    masks, encoding = meaning.masks, number_classes(meaning)
    found = dict(zip(encoding.members, encoding.classes, strict=True))
    shown = masks.found - meaning.ignored
    if any(survey.clear_pixels for survey in masks.surveys):
        shown.add(meaning.background if masks.in_colour else max(meaning.background, 0))
    for value in shown - found.keys():
        # Among indices, 0 is often a class that has no name.
        is_background = masks.in_colour or meaning.binary or value != 0
        found[value] = meaning.named.get(value, "background" if is_background else f"class {value}")
    return found
