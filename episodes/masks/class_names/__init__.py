"""Names for the classes of a set of masks, from Python or from a class list such as `classes.txt`."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path

from episodes.errors import InputError
from episodes.files.listing import compose_accents
from episodes.files.text import read_lines
from episodes.masks.class_names.lines import read_by_pattern, read_plain_names
from episodes.masks.class_names.reserved import is_background, is_class, is_ignored
from episodes.masks.class_names.tables import ClassEntry, read_by_header

__all__ = ["Names", "convert_names", "is_background", "is_class", "is_ignored", "read_names"]


@dataclass(frozen=True)
class Names:
    """At most one of the three ways to name classes is used."""

    source: str = "`names`"
    by_index: Mapping[int, str] = field(default_factory=dict)
    by_colour: Mapping[int, str] = field(default_factory=dict)
    """Keyed by 0xRRGGBB."""
    in_order: Sequence[str] = ()
    from_file: bool = False
    if_masks_hold_indices: Mapping[int, str] = field(default_factory=dict)
    """Of a table that gives each class both a colour and an index: the names by index."""

    def for_indices(self) -> "Names":
        """The names to use for masks that hold indices, and no colours."""
        if not self.if_masks_hold_indices:
            return self
        return replace(self, by_index=self.if_masks_hold_indices, by_colour={})


def convert_names(names: Mapping[int, str] | Sequence[str] | None) -> Names:
    """A list names the classes in order, unless it starts with the background: then item i names index i."""
    if isinstance(names, Mapping):
        return Names(by_index={int(index): name for index, name in names.items()})
    listed = [names] if isinstance(names, str) else list(() if names is None else names)
    if listed and not is_class(listed[0]):
        return Names(by_index=dict(enumerate(listed)))
    return Names(in_order=listed)


def read_names(path: Path) -> Names:
    """Line i names index i, unless the file is a table that gives each class its index or colour."""
    lines = [compose_accents(line) for line in read_lines(path, keep_tabs=True)]
    entries = read_by_header(lines, path) or read_by_pattern(lines, path)
    if not entries:
        return Names(str(path), by_index=dict(enumerate(read_plain_names(lines, path))), from_file=True)
    by_index = _key_names(((entry.index, entry.name) for entry in entries), path)
    if by_index and not _have_own_colours(entries):
        return Names(str(path), by_index=by_index, from_file=True)
    by_colour = _key_names(((entry.colour, entry.name) for entry in entries), path)
    return Names(str(path), by_colour=by_colour, from_file=True, if_masks_hold_indices=by_index)


def _have_own_colours(entries: list[ClassEntry]) -> bool:
    return len({entry.colour for entry in entries} - {None}) == len(entries)


def _key_names(pairs: Iterable[tuple[int | None, str]], path: Path) -> dict[int, str]:
    named: dict[int, str] = {}
    for key, name in pairs:
        if key is not None and named.setdefault(key, name) != name:
            raise InputError(f"{path} gives {named[key]!r} and {name!r} one index or colour. Give each its own.")
    return named
