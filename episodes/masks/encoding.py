"""The classes of a set of masks whose values are understood: their names, their order and their labels."""

from collections.abc import Sequence
from dataclasses import dataclass

from episodes.dataset import IGNORE
from episodes.errors import InputError
from episodes.masks.class_names import Names, is_class
from episodes.masks.colours import Colour, as_triple
from episodes.masks.lookup import Lookup
from episodes.masks.meaning import Meaning
from episodes.masks.naming import find_only_class
from episodes.masks.objects import MAX_CLASSES, suggest_objects
from episodes.masks.written import find_free_index
from episodes.option_names import spell_option

__all__ = ["MAX_CLASSES", "Colour", "Encoding", "check_class_count", "number_classes"]


@dataclass(frozen=True)
class Encoding:
    classes: tuple[str, ...]
    members: tuple[int, ...]
    """Each class's value in the understood masks."""
    values: tuple[int, ...]
    """What a predicted mask holds for each class."""
    background: int | None
    """What a predicted mask holds for the background. None if 0 is a class and the masks show no background."""
    colours: tuple[Colour, ...] | None
    lookups: Sequence[Lookup]
    """For each mask, how to read it as 0, 1..C and `IGNORE`."""
    notes: tuple[str, ...]


def number_classes(meaning: Meaning) -> Encoding:
    masks, names = meaning.masks, meaning.names
    members = meaning.members
    _check_members(members, meaning, names)
    classes = _name_classes(members, meaning, names)

    labels = dict.fromkeys(masks.found, 0) | dict.fromkeys(meaning.ignored, IGNORE)
    labels |= {member: label for label, member in enumerate(members, start=1)}
    backgrounds = sorted(value for value in masks.found if labels[value] == 0)
    values = _choose_values(members, meaning, has_background=bool(backgrounds))
    clear_label = 0
    if 0 in members and meaning.background == 0 and not masks.in_colour:
        # Where 0 is a class there is no background, and transparency says nothing of which class a pixel is.
        clear_label = labels[0] if meaning.binary else IGNORE
    colours = members if masks.in_colour else [meaning.palette.get(member, -1) for member in members]
    return Encoding(
        classes=classes,
        members=tuple(members),
        values=values,
        background=next((value for value in backgrounds if value > 0), None) if 0 in values else 0,
        colours=tuple(map(as_triple, colours)) if colours and -1 not in colours else None,
        lookups=meaning.make_lookups(labels, clear_label),
        notes=(*meaning.notes, *_describe_roles(meaning)),
    )


def check_class_count(count: int, where: object, fix: str = "Give all objects of a class one value") -> None:
    if count > MAX_CLASSES:
        raise InputError(
            f"There are {count} classes in {where}, over the limit of {MAX_CLASSES}. "
            f"{fix}, or use fewer classes at once."
        )


def _check_members(members: list[int], meaning: Meaning, names: Names) -> None:
    masks = meaning.masks
    if members and members[0] < 0:
        raise InputError(
            f"{masks.holder(members[0])} holds {members[0]}, which is no class index. "
            f"If it marks pixels to ignore, set the ignore index to {members[0]}."
        )
    if members:
        where = f"the masks, most of all in {masks.fullest().name}"
        check_class_count(len(members), where, suggest_objects().removesuffix("."))
    unnamed = [value for value in members if value not in meaning.named]
    if not meaning.named or not unnamed:
        return
    value, holder = unnamed[0], masks.holder(unnamed[0])
    if masks.in_colour:
        raise InputError(
            f"{holder} holds the colour {masks.spell(value)}, which {names.source} does not name. "
            f"Add a line for it, or pass it as {spell_option('background')}."
        )
    fix = "Add"
    if names.from_file and is_class(meaning.named.get(0, "background")):
        fix = (
            "Its first line names index 0: if that is background, start it with `background` or pass "
            f"{spell_option('background', 0)}. Otherwise add"
        )
    raise InputError(
        f"{holder} holds index {value}, which {names.source} does not name. {fix} the missing name, or make {value} "
        f"the ignore index ({spell_option('ignore_index', value)}). {suggest_objects()}"
    )


def _name_classes(members: list[int], meaning: Meaning, names: Names) -> tuple[str, ...]:
    classes = [
        _name_class(member, position, len(members), meaning, names) for position, member in enumerate(members, 1)
    ]
    if names.in_order and classes:
        if len(names.in_order) != len(classes):
            raise InputError(
                f"{names.source} lists {len(names.in_order)} classes, but the masks show {len(classes)}: "
                f"{', '.join(classes)}. Add a mask for each class, or give a dict from index to name. "
                f"{suggest_objects()}"
            )
        classes = list(names.in_order)
    if repeated := [name for name in classes if classes.count(name) > 1]:
        raise InputError(f"{names.source} calls two classes {repeated[0]!r}. Give each its own name.")
    return tuple(classes)


def _name_class(value: int, position: int, count: int, meaning: Meaning, names: Names) -> str:
    if value in meaning.named:
        return meaning.named[value]
    if not meaning.masks.in_colour:
        return "foreground" if meaning.binary else f"class {value}"
    if count == 1 and (name := find_only_class(names)):
        return name
    # The order of a file's lines says nothing about colours.
    by_position = {} if names.from_file else names.by_index
    return by_position.get(position, meaning.masks.spell(value))


def _choose_values(members: list[int], meaning: Meaning, has_background: bool) -> tuple[int, ...]:
    """Indices keep their values. Only a 0 that has no name moves to a free one, so that 0 can be the background."""
    masks = meaning.masks
    if masks.in_colour:
        return tuple(range(1, len(members) + 1))
    if 0 in meaning.named or not has_background:
        return tuple(members)
    free = find_free_index(masks.found)
    return tuple(free if member == 0 else member for member in members)


def _describe_roles(meaning: Meaning) -> list[str]:
    """Sentences on what is ignored, and on a background that is not 0."""
    masks = meaning.masks
    notes = [] if meaning.objects else masks.describe_ignored(meaning.ignored)
    if meaning.background != 0 and meaning.background in masks.found:
        notes.append(f"{masks.spell(meaning.background)} is the background.")
    elif 0 in meaning.members:
        fix = f"If it is background, pass {spell_option('background', 0)}."
        notes.append(f"{masks.spell(0)} is a class, not the background. {fix}")
    if not masks.in_colour and IGNORE in meaning.members[:-1] and IGNORE not in meaning.named:
        fix = f"If it marks pixels to ignore, pass {spell_option('ignore_index', IGNORE)}."
        notes.append(f"{IGNORE}, as in {masks.holder(IGNORE)}, is a class. {fix}")
    return notes
