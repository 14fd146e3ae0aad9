"""The classes of a network, and how masks show them."""

import re
from dataclasses import dataclass
from typing import Any

from episodes.dataset import IGNORE
from episodes.files.listing import name_key
from episodes.masks.class_names import is_background
from episodes.masks.colours import Colour


@dataclass(frozen=True)
class ClassTable:
    """Class i of a network is `names[i]`. Checkpoints hold it, as `dataclasses.asdict` gives it."""

    names: tuple[str, ...]
    values: tuple[int, ...]
    """What a mask of indices holds for each class: 0 and 1 for binary masks, and 0, 1, 2, … for colour masks."""
    colours: tuple[Colour, ...]
    ignore_index: int | None = None
    ignored: tuple[int, ...] = ()
    """Other values that mark void pixels: as 0xRRGGBB if `by_colour`."""
    by_colour: bool = False
    """Whether the masks had only colours, so that indices mean nothing."""
    own_colours: bool = False
    """Whether `colours` are the masks' own, rather than chosen for display."""
    background: str | None = None
    """The background that the user named for the training masks."""
    objects: bool = False
    """Whether the training masks numbered each object."""

    def __post_init__(self) -> None:
        channels = [channel for colour in self.colours for channel in colour]
        numbers = [*self.values, *self.ignored, *channels, 0 if self.ignore_index is None else self.ignore_index]
        texts = [*self.names, "" if self.background is None else self.background]
        kinds = ((str, texts), (int, numbers), (bool, (self.by_colour, self.own_colours, self.objects)))
        if any(type(item) is not kind for kind, items in kinds for item in items):
            raise TypeError("A class table holds names as text, values and colours as whole numbers, and three flags.")
        count = len(self.names)
        sizes = {len(set(self.names)), len(self.values), len(set(self.values)), len(self.colours)}
        if not 0 < count <= IGNORE or sizes != {count} or min(self.values) < 0:
            raise ValueError(f"A class table has 1 to {IGNORE} classes, each with its own name, value and colour.")
        if any(len(colour) != 3 for colour in self.colours) or not all(0 <= channel <= 255 for channel in channels):
            raise ValueError("A colour in a class table is three numbers from 0 to 255.")

    @classmethod
    def from_json(cls, fields: dict[str, Any]) -> "ClassTable":
        """The inverse of `dataclasses.asdict`, also after JSON. Anything else is a TypeError or ValueError."""
        if not isinstance(fields, dict):
            raise TypeError("A class table is a JSON object.")
        lists = ("names", "values", "colours", "ignored")
        converted: dict[str, Any] = {key: _tuples(fields[key]) for key in lists if key in fields}
        if not all(isinstance(value, tuple) for value in converted.values()):
            raise TypeError(f"In a class table, {', '.join(lists)} are lists.")
        return cls(**fields | converted)


def class_key(name: str) -> str:
    """Equal for spellings of one name, such as `Traffic_light` and `traffic light`."""
    return "background" if is_background(name) else re.sub(r"[\s_-]+", "", name_key(name))


def _tuples(value: object) -> object:
    return tuple(map(_tuples, value)) if isinstance(value, list | tuple) else value
