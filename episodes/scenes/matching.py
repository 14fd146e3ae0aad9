"""Reading a folder's masks by a table of classes, which may come from another folder."""

import re
from collections.abc import Sequence
from pathlib import Path

import numpy as np

from episodes.dataset import IGNORE
from episodes.errors import InputError
from episodes.masks.class_names import Names, is_ignored
from episodes.masks.encoding import Survey, index_palette, key_meanings, only_class
from episodes.masks.pixels import pack
from episodes.scenes.class_table import ClassTable, class_key

_MADE_UP_NAME = re.compile(r"class \d+|foreground|#[0-9a-f]{6}")
_WHITES = {255, 65535}
_MOST_LISTED = 8


def match_masks(
    surveys: Sequence[Survey], table: ClassTable, ignore_index: int | None, names: Names, folder: Path
) -> tuple[list[dict[int, int]], list[str]]:
    """For each mask, the label of each of its keys; and notes on all that is not read as the table has it."""
    colours: list[int] = pack(np.array(table.colours)).tolist()
    in_colour = _is_read_by_colour(surveys, table, names, colours)
    known = (colours if table.own_colours else []) if in_colour else list(table.values)
    void = set(table.ignored) if in_colour == table.by_colour else set()
    if ignore_index is None and table.ignore_index is not None and not in_colour:
        void.add(table.ignore_index)
    unwanted = None if in_colour else ignore_index
    named = dict(names.by_colour if in_colour else names.by_index)

    if table.values != (0, 1):
        meanings = key_meanings(surveys, [*known, *void, *named], in_colour)
    else:
        meanings, known = _two_class_meanings(surveys, known, {*void, unwanted}, in_colour)
        if not in_colour and 1 not in named and (name := named.get(255) or only_class(names)):
            named = {1: name}

    holders = {
        value: survey.name for survey, meaning in zip(surveys, meanings, strict=True) for value in meaning.values()
    }
    by_name = {class_key(name): label for label, name in enumerate(table.names)}
    spell = "#{:06x}".format if in_colour else str
    labels, renumbered = {}, False
    for value in holders:
        name = named.get(value, "")
        label = known.index(value) if value in known else None
        if value == unwanted or is_ignored(name):
            labels[value] = IGNORE
        elif class_key(name) in by_name:
            labels[value] = by_name[class_key(name)]
            renumbered |= labels[value] != label
        elif value in void:
            labels[value] = IGNORE
        elif label is not None:
            if name and not _MADE_UP_NAME.fullmatch(table.names[label]):
                raise InputError(
                    f"{names.source} calls {spell(value)} {name!r}, but to the model it is {table.names[label]!r}, and "
                    f"no class is {name!r}. Use the model's names there, or `void`: {', '.join(table.names)}."
                )
            labels[value] = label

    notes = [f"classes are matched by name, as {names.source} gives them other values"] if renumbered else []
    if unknown := sorted(holders.keys() - labels.keys()):
        listed = ", ".join(map(spell, unknown[:_MOST_LISTED])) + (", …" if len(unknown) > _MOST_LISTED else "")
        problem = f"the model has no class for {listed}, as in {holders[unknown[0]]}"
        # Nearly every mask holds 0 or black, so that alone is no match.
        if not any(value and label != IGNORE for value, label in labels.items()):
            expected = ", ".join(
                f"{spell(value)} {name}"
                for value, name in zip(known if in_colour else table.values, table.names, strict=False)
            )
            raise InputError(
                f"The masks in {folder} do not show the model's classes: {problem}. "
                f"Save them as the training masks were saved: {expected or 'as indices'}."
            )
        notes.append(f"{problem}: those pixels are ignored")
    if in_colour and ignore_index not in (None, IGNORE):
        notes.append("the masks hold colours, so the ignore index is not used: name a colour `void` in classes.txt")
    return [{key: labels.get(value, IGNORE) for key, value in meaning.items()} for meaning in meanings], notes


def _is_read_by_colour(surveys: Sequence[Survey], table: ClassTable, names: Names, colours: list[int]) -> bool:
    """Palette files are read by index, unless they give the table's colours to other indices."""
    palette = index_palette(surveys, names)
    if palette is None or table.by_colour:
        return True
    value_of = dict(zip(colours, table.values, strict=True)) if table.own_colours and not names.by_index else {}
    return any(value_of.get(colour, index) != index for index, colour in palette.items())


def _two_class_meanings(
    surveys: Sequence[Survey], known: list[int], void: set[int | None], in_colour: bool
) -> tuple[list[dict[int, int]], list[int]]:
    """The meanings of keys and the two classes' values, given that binary masks are saved in many ways."""
    if not in_colour:
        meanings = key_meanings(surveys, [*known, *_WHITES], in_colour)
        is_binary = not any(1 in survey.keys and _WHITES & set(survey.keys) for survey in surveys)
        whites = _WHITES - void if is_binary else set()
        return [{key: 1 if value in whites else value for key, value in each.items()} for each in meanings], known
    painted = key_meanings([survey for survey in surveys if not survey.binary], known, in_colour)
    paints = {value for meaning in painted for value in meaning.values()} - {0} - void
    known = known or [0, *(paints if len(paints) == 1 else ())]
    if len(known) < 2 or known[0] != 0:
        return key_meanings(surveys, known, in_colour), known
    rest = iter(painted)
    return [
        {key: known[bool(key)] for key in survey.keys} if survey.binary else next(rest) for survey in surveys
    ], known
