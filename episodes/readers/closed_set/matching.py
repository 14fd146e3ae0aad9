"""Matching the understood masks of a folder to a network's table of classes, which may come from another folder."""

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

import numpy as np

from episodes.dataset import IGNORE
from episodes.errors import InputError
from episodes.label_options import LabelOptions
from episodes.masks.colours import pack
from episodes.masks.lookup import Lookup
from episodes.masks.meaning import Known, Meaning
from episodes.masks.survey import Survey
from episodes.masks.values import find_palette
from episodes.readers.closed_set.table import ClassTable, class_key, is_made_up

# Enough of the unknown values to recognise them by.
_MOST_LISTED = 8


def inherit_options(options: LabelOptions, table: ClassTable) -> LabelOptions:
    """The options of the training masks, where the user gives none. `expect` passes on the ignore index."""
    return replace(
        options,
        background=table.background if options.background is None else options.background,
        mask_values=options.mask_values or ("objects" if table.objects else None),
    )


def expect(table: ClassTable, surveys: Sequence[Survey], options: LabelOptions, has_index_names: bool) -> Known:
    """What the table says of these masks. Palette files are read by index, unless they give its colours to others."""
    colours = _own_colours(table)
    palette = find_palette([survey.without(survey.specks) for survey in surveys])
    value_of = {} if has_index_names else dict(zip(colours, table.values, strict=False))
    is_reordered = any(value_of.get(colour, index) != index for index, colour in (palette or {}).items())
    in_colour = palette is None or table.by_colour or is_reordered
    ignored = set(table.ignored) if in_colour == table.by_colour else set()
    if options.ignore_index is None and table.ignore_index is not None and not in_colour:
        ignored.add(table.ignore_index)
    return Known(
        in_colour=in_colour,
        values=frozenset(colours if in_colour else table.values),
        ignored=frozenset(ignored),
        two_classes=table.values == (0, 1),
    )


def match_masks(
    meaning: Meaning, table: ClassTable, known: Known, options: LabelOptions, folder: Path
) -> tuple[list[Lookup], list[str]]:
    """How to read each mask as the table's labels, and notes on all that is not read as the table has it."""
    masks, notes = meaning.masks, list(meaning.notes)
    by_value = _label_values(meaning, table)
    by_name = {class_key(name): label for label, name in enumerate(table.names)}
    labels = {}
    for value in masks.found:
        name = meaning.named.get(value, "")
        if value in meaning.ignored:
            labels[value] = IGNORE
        elif class_key(name) in by_name:
            labels[value] = by_name[class_key(name)]
        elif value in known.ignored and not meaning.objects:
            labels[value] = IGNORE
        elif value in by_value:
            _check_name(meaning, value, table.names[by_value[value]], table)
            labels[value] = by_value[value]

    if any(label not in (IGNORE, by_value.get(value)) for value, label in labels.items()):
        notes.append(f"classes are matched by name, as {meaning.names.source} gives them other values")
    if unknown := sorted(masks.found - labels.keys()):
        listed = ", ".join(map(masks.spell, unknown[:_MOST_LISTED])) + (", …" if len(unknown) > _MOST_LISTED else "")
        problem = f"the model has no class for {listed}, as in {masks.holder(unknown[0])}"
        # Nearly every mask holds 0 or black, so that alone is no match.
        if not any(value and label != IGNORE for value, label in labels.items()):
            expected = [f"{masks.spell(value)} {table.names[label]}" for value, label in by_value.items()]
            raise InputError(
                f"The masks in {folder} do not show the model's classes: {problem}. "
                f"Save them as the training masks were saved: {', '.join(expected) or 'as indices'}."
            )
        notes.append(f"{problem}: those pixels are ignored")
    if masks.in_colour and options.ignore_index not in (None, IGNORE):
        notes.append("the masks hold colours, so the ignore index is not used: name a colour `void` in classes.txt")
    return meaning.make_lookups(dict.fromkeys(unknown, IGNORE) | labels, label_blank(meaning, table)), notes


def _own_colours(table: ClassTable) -> list[int]:
    return pack(np.array(table.colours)).tolist() if table.own_colours else []


def _label_values(meaning: Meaning, table: ClassTable) -> dict[int, int]:
    """The table's label for each value, names apart."""
    masks = meaning.masks
    values = _own_colours(table) if masks.in_colour else list(table.values)
    if masks.in_colour and not values and table.values == (0, 1):
        # A network that learnt from binary masks takes any one paint as its object.
        paints = masks.found - meaning.ignored - {meaning.background}
        values = [meaning.background, *(paints if len(paints) == 1 else ())]
    labels = {value: label for label, value in enumerate(values)}
    background = table.background_label
    if background is not None and meaning.background in masks.found - {0}:
        labels.setdefault(meaning.background, background)
    if table.values == (0, 1) and not masks.in_colour and not any({1, masks.white} <= held for held in masks.held()):
        labels.setdefault(masks.white, 1)
    return labels


def label_blank(meaning: Meaning, table: ClassTable) -> int:
    """The label of what is transparent or unannotated: background, and never a class that has a name of its own."""
    background = table.background_label
    if background is not None:
        return background
    is_first = table.names[0] == "class 0" or (meaning.binary and table.values[0] == 0)
    return 0 if is_first else IGNORE


def _check_name(meaning: Meaning, value: int, model_name: str, table: ClassTable) -> None:
    name = meaning.named.get(value)
    if name and not is_made_up(model_name):
        raise InputError(
            f"{meaning.names.source} calls {meaning.masks.spell(value)} {name!r}, but to the model it is "
            f"{model_name!r}, and no class is {name!r}. Use the model's names there, or `void`: "
            f"{', '.join(table.names)}."
        )
