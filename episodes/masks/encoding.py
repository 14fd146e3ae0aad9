"""What the values in a set of masks mean, decided over the whole set."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass

import numpy as np

from episodes.dataset import IGNORE
from episodes.errors import InputError
from episodes.masks.class_names import Names, is_background, is_class, is_ignored
from episodes.masks.paints import SAME_PAINT
from episodes.masks.pixels import unpack

MAX_CLASSES = 254

Colour = tuple[int, int, int]

_GREY = 0x010101
_WHITE = 0xFFFFFF
_PASCAL_VOID = 0xE0E0C0


@dataclass(frozen=True)
class Survey:
    """All that the decision needs to know of one mask; small enough to keep for every mask of a data set."""

    name: str
    keys: tuple[int, ...]
    in_colour: bool
    palette: Mapping[int, int] | None
    """The packed colour of each key."""
    pascal: bool
    estimated: bool
    binary: bool
    """Whether it only says "object" or "not", rather than showing white as a colour."""


@dataclass(frozen=True)
class Encoding:
    classes: tuple[str, ...]
    values: tuple[int, ...]
    colours: tuple[Colour, ...] | None
    tables: tuple[dict[int, int], ...]
    """For each mask, the label of each of its keys: 0, 1..C or IGNORE."""
    labels: Mapping[int, int]
    """The label of each index, or packed colour, that is shown or ignored."""


def decide_encoding(surveys: Sequence[Survey], ignore_index: int | None, names: Names, zero_is_class: bool) -> Encoding:
    palette = index_palette(surveys, names)
    if palette is None:
        return _by_colour(surveys, ignore_index, names)
    return _by_index(surveys, ignore_index, names, zero_is_class, palette)


def index_palette(surveys: Sequence[Survey], names: Names) -> dict[int, int] | None:
    """The packed colour of each index that has one, or None if the masks are to be read by colour."""
    palette: dict[int, int] = {}
    shown = [item for survey in surveys for item in (survey.palette or {}).items()]
    palettes_agree = all(palette.setdefault(index, colour) == colour for index, colour in shown)
    return None if names.by_colour or not palettes_agree or any(survey.in_colour for survey in surveys) else palette


def key_meanings(surveys: Sequence[Survey], known: Iterable[int], in_colour: bool) -> list[dict[int, int]]:
    """The index or packed colour of each key of each mask. An estimate that is near a `known` one becomes it."""
    meanings = [_colours_of(survey, surveys) if in_colour else {key: key for key in survey.keys} for survey in surveys]
    return _merged(surveys, meanings, set(known), in_colour)


def check_class_count(count: int, where: object) -> None:
    if count > MAX_CLASSES:
        raise InputError(
            f"There are {count} classes in {where}, over the limit of {MAX_CLASSES}. "
            "Give all objects of a class one value, or use fewer classes at once."
        )


def _by_index(
    surveys: Sequence[Survey], ignore_index: int | None, names: Names, zero_is_class: bool, palette: dict[int, int]
) -> Encoding:
    meanings = key_meanings(surveys, (), in_colour=False)
    named = dict(names.by_index)
    used = _all_values(meanings) - {0, ignore_index}
    white = 65535 if 65535 in used and 255 not in used else 255
    ignored = {ignore_index} | {index for index, name in named.items() if is_ignored(name)}
    several_named = sum(index > 0 and is_class(name) for index, name in named.items()) > 1
    binary = (
        used <= {1, white}
        and not any({1, white} <= set(meaning.values()) for meaning in meanings)
        and not (white in used and (white in ignored or several_named or any(survey.pascal for survey in surveys)))
        and 1 not in ignored
    )
    if binary:
        meanings = [{key: 1 if index in used else index for key, index in meaning.items()} for meaning in meanings]
        palette = {1: palette[white]} if white in used & palette.keys() else palette
        if 1 not in named and (name := named.get(white) or only_class(names)):
            named = {1: name}
    elif ignore_index is None and white not in named:
        ignored.add(white)

    found = sorted(_all_values(meanings) - ignored)
    if found and found[0] < 0:
        raise InputError(
            f"{_holder(found[0], surveys, meanings)} holds {found[0]}, which is no class index. "
            f"If it marks pixels to ignore, set the ignore index to {found[0]}."
        )
    has_zero_class = zero_is_class and 0 in named
    indices = [index for index in found if (index or has_zero_class) and not is_background(named.get(index, ""))]
    check_class_count(len(indices), _fullest(surveys))
    if named and (unnamed := [index for index in indices if index not in named]):
        fix = "Its first line names index 0: start it with `background`, add" if names.from_file else "Add"
        raise InputError(
            f"{_holder(unnamed[0], surveys, meanings)} holds index {unnamed[0]}, which {names.source} does not name. "
            f"{fix} the missing name, or make {unnamed[0]} the ignore index."
        )
    defaults = [named.get(index, "foreground" if binary else f"class {index}") for index in indices]
    colours = [palette[index] for index in indices] if indices and set(indices) <= set(palette) else None
    return _encoding(meanings, indices, ignored, _class_names(defaults, names), indices, colours)


def _by_colour(surveys: Sequence[Survey], ignore_index: int | None, names: Names) -> Encoding:
    meanings = _colour_meanings(surveys, names)
    found = sorted(_all_values(meanings))
    named = dict(names.by_colour)
    ignored = {colour for colour, name in named.items() if is_ignored(name)}
    if ignore_index in (None, IGNORE) and _PASCAL_VOID not in named:
        ignored.add(_PASCAL_VOID)
    on_white = 0 not in found and all(_WHITE in meaning.values() for meaning in meanings)
    named.setdefault(_WHITE if on_white else 0, "background")
    colours = [colour for colour in found if colour not in ignored and not is_background(named.get(colour, ""))]
    check_class_count(len(colours), _fullest(surveys))
    if names.by_colour and (unnamed := [colour for colour in colours if colour not in named]):
        raise InputError(
            f"{_holder(unnamed[0], surveys, meanings)} holds the colour #{unnamed[0]:06x}, which {names.source} "
            "does not name. Add a line for it."
        )
    values = list(range(1, len(colours) + 1))
    defaults = [named.get(colour, f"#{colour:06x}") for colour in colours]
    if len(colours) == 1 and (name := only_class(names)):
        defaults = [name]
    elif not names.from_file:  # The order of a file's lines says nothing about colours.
        defaults = [names.by_index.get(value, default) for value, default in zip(values, defaults, strict=True)]
    return _encoding(meanings, colours, ignored, _class_names(defaults, names), values, colours)


def _colour_meanings(surveys: Sequence[Survey], names: Names) -> list[dict[int, int]]:
    """The colour of each key of each mask. Beside masks of just one colour, binary masks show that colour too."""

    def read(chosen: Sequence[Survey]) -> list[dict[int, int]]:
        return key_meanings(chosen, {*names.by_colour, _PASCAL_VOID}, in_colour=True)

    painted = read([survey for survey in surveys if not survey.binary])
    colours = _all_values(painted) - {0}
    if len(colours) != 1 or _WHITE in names.by_colour:
        return read(surveys)
    (colour,), rest = colours, iter(painted)
    return [{key: colour if key else 0 for key in survey.keys} if survey.binary else next(rest) for survey in surveys]


def _colours_of(survey: Survey, surveys: Sequence[Survey]) -> dict[int, int]:
    if survey.palette is not None:
        return dict(survey.palette)
    if survey.in_colour:
        return {key: key for key in survey.keys}
    if any(key and not 32 <= key <= 255 for key in survey.keys):
        coloured = next((other.name for other in surveys if other.in_colour or other.palette), "the list of classes")
        raise InputError(
            f"{survey.name} holds class indices, but {coloured} holds colours, and the two cannot be matched. "
            "Save all masks in one way."
        )
    return {key: key * _GREY for key in survey.keys}


def _merged(
    surveys: Sequence[Survey], meanings: list[dict[int, int]], known: set[int], in_colour: bool
) -> list[dict[int, int]]:
    """JPEG gives one paint a slightly different value in each file: move estimates to the nearest surer value."""
    claims = [
        (survey.estimated, value, mask, key)
        for mask, (survey, meaning) in enumerate(zip(surveys, meanings, strict=True))
        for key, value in meaning.items()
    ]
    for estimated, value, mask, key in sorted(claims):
        if estimated and known and value not in known:
            others = np.array(sorted(known))
            distances = np.abs(unpack(others) - unpack(value)).max(axis=1) if in_colour else np.abs(others - value)
            if distances.min() <= SAME_PAINT:
                value = meanings[mask][key] = int(others[distances.argmin()])
        known.add(value)
    return meanings


def only_class(names: Names) -> str | None:
    classes = [name for name in names.by_index.values() if is_class(name)]
    return classes[0] if len(classes) == 1 else None


def _class_names(defaults: list[str], names: Names) -> tuple[str, ...]:
    if names.in_order and defaults and len(names.in_order) != len(defaults):
        raise InputError(
            f"{names.source} lists {len(names.in_order)} classes, but the masks show {len(defaults)}: "
            f"{', '.join(defaults)}. Add a mask for each class, or give a dict from index to name."
        )
    classes = tuple(names.in_order if names.in_order and defaults else defaults)
    if repeated := [name for name in classes if classes.count(name) > 1]:
        raise InputError(f"{names.source} calls two classes {repeated[0]!r}. Give each its own name.")
    return classes


def _encoding(
    meanings: list[dict[int, int]],
    members: list[int],
    ignored: Iterable[int | None],
    classes: tuple[str, ...],
    values: list[int],
    colours: list[int] | None,
) -> Encoding:
    labels = dict.fromkeys(_all_values(meanings), 0) | {value: IGNORE for value in ignored if value is not None}
    labels |= {member: label for label, member in enumerate(members, 1)}
    tables = tuple({key: labels[value] for key, value in meaning.items()} for meaning in meanings)
    triples = tuple(tuple(unpack(colour).tolist()) for colour in colours) if colours else None
    return Encoding(classes, tuple(values), triples, tables, labels)


def _all_values(meanings: list[dict[int, int]]) -> set[int]:
    return {value for meaning in meanings for value in meaning.values()}


def _holder(value: int, surveys: Sequence[Survey], meanings: list[dict[int, int]]) -> str:
    return next(survey.name for survey, meaning in zip(surveys, meanings, strict=True) if value in meaning.values())


def _fullest(surveys: Sequence[Survey]) -> str:
    fullest = max(surveys, key=lambda survey: len(survey.keys), default=None)
    return f"the masks, most of all in {fullest.name}" if fullest else "the masks"
