"""Names for the classes of a set of masks, from Python or from `classes.txt`."""

import re
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path

from episodes.errors import InputError
from episodes.files.listing import composed, name_key
from episodes.files.text import read_lines

_BACKGROUND_NAMES = frozenset({"background", "bg"})
_IGNORED_NAMES = frozenset({"void", "ignore", "ignored", "unlabelled", "unlabeled"})

_GAP = r"[\s,;:=]+"
_COLOUR = rf"(?:#(?P<hex>[0-9a-fA-F]{{6}})|(?P<r>\d{{1,3}}){_GAP}(?P<g>\d{{1,3}}){_GAP}(?P<b>\d{{1,3}}))"
_NAME = r"(?P<name>.+?)"
_COLOUR_LINES = (re.compile(_COLOUR + _GAP + _NAME), re.compile(_NAME + _GAP + _COLOUR))
_NUMBERED_LINE = re.compile(rf"(?P<index>\d+)\.?{_GAP}{_NAME}")
_COLUMN = r"(?:id|index|value|class|label|name|colou?r|[rgb])"
_HEADER = re.compile(rf"{_COLUMN}(?:{_GAP}{_COLUMN})+", re.IGNORECASE)


@dataclass(frozen=True)
class Names:
    """At most one of the three ways to name classes is used."""

    source: str = "`names`"
    by_index: Mapping[int, str] = field(default_factory=dict)
    by_colour: Mapping[int, str] = field(default_factory=dict)
    """Keyed by 0xRRGGBB."""
    in_order: Sequence[str] = ()
    from_file: bool = False


def is_background(name: str) -> bool:
    return name_key(name).strip("_ ") in _BACKGROUND_NAMES


def is_ignored(name: str) -> bool:
    return name_key(name).strip("_ ") in _IGNORED_NAMES


def is_class(name: str) -> bool:
    return not is_background(name) and not is_ignored(name)


def given_names(names: Mapping[int, str] | Sequence[str] | None) -> Names:
    """A list names the classes in order, unless it starts with the background: then item i names index i."""
    if isinstance(names, Mapping):
        return Names(by_index={int(index): name for index, name in names.items()})
    listed = [names] if isinstance(names, str) else list(() if names is None else names)
    if listed and not is_class(listed[0]):
        return Names(by_index=dict(enumerate(listed)))
    return Names(in_order=listed)


def read_names(path: Path) -> Names:
    """Line i names index i, unless every line gives its own index or colour."""
    lines = [composed(line) for line in read_lines(path)]
    if len(lines) > 1 and _HEADER.fullmatch(lines[0]):
        lines = lines[1:]
    for pattern in _COLOUR_LINES:
        if len(matches := _matching(pattern, lines)) == len(lines):
            return Names(str(path), by_colour=_named(matches, _colour, path), from_file=True)
    if len(matches := _matching(_NUMBERED_LINE, lines)) == len(lines):
        return Names(str(path), by_index=_named(matches, lambda match: int(match["index"]), path), from_file=True)
    if lines[:2] == ["__ignore__", "_background_"]:  # LabelMe's lists start at index -1.
        lines = lines[1:]
    return Names(str(path), by_index=dict(enumerate(lines)), from_file=True)


def _matching(pattern: re.Pattern[str], lines: list[str]) -> list[re.Match[str]]:
    return [match for line in lines if (match := pattern.fullmatch(line))]


def _named(matches: list[re.Match[str]], key: Callable[[re.Match[str]], int], path: Path) -> dict[int, str]:
    named: dict[int, str] = {}
    for match in matches:
        if (other := named.setdefault(key(match), match["name"])) != match["name"]:
            raise InputError(f"{path} gives {other!r} and {match['name']!r} one index or colour. Give each its own.")
    return named


def _colour(match: re.Match[str]) -> int:
    return int(match["hex"], 16) if match["hex"] else int(match["r"]) << 16 | int(match["g"]) << 8 | int(match["b"])
