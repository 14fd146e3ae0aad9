"""The classes of a network, and how masks show them."""

import re
from typing import Annotated, Any

import msgspec

from episodes.dataset import IGNORE
from episodes.files.listing import name_key
from episodes.masks.class_names import is_background

MaskValue = Annotated[int, msgspec.Meta(ge=0, le=2**32 - 1)]
Channel = Annotated[int, msgspec.Meta(ge=0, le=255)]


class ClassTable(msgspec.Struct, frozen=True, forbid_unknown_fields=True):
    """Class i of a network is `names[i]`. Checkpoints and packed files hold it."""

    names: tuple[str, ...]
    values: tuple[MaskValue, ...]
    """What a mask of indices holds for each class: 0 and 1 for binary masks, and 0, 1, 2, … for colour masks."""
    colours: tuple[tuple[Channel, Channel, Channel], ...]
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
        count = len(self.names)
        sizes = {len(set(self.names)), len(self.values), len(set(self.values)), len(self.colours)}
        if not 0 < count <= IGNORE or sizes != {count}:
            raise ValueError(f"A class table has 1 to {IGNORE} classes, each with its own name, value and colour.")

    @classmethod
    def from_json(cls, fields: object) -> "ClassTable":
        return msgspec.convert(fields, cls)

    def to_json(self) -> dict[str, Any]:
        """Released tables lack the last two fields. They are left out unless set, so equal tables give equal JSON."""
        fields = msgspec.to_builtins(self)
        if self.background is None:
            del fields["background"]
        if not self.objects:
            del fields["objects"]
        return fields

    @property
    def background_label(self) -> int | None:
        return next((label for label, name in enumerate(self.names) if is_background(name)), None)


def class_key(name: str) -> str:
    """Equal for spellings of one name, such as `Traffic_light` and `traffic light`."""
    return "background" if is_background(name) else re.sub(r"[\s_-]+", "", name_key(name))


def is_made_up(name: str) -> bool:
    """Whether a reader gave the class this name, because the user gave it none."""
    return bool(re.fullmatch(r"class \d+|foreground|#[0-9a-f]{6}", name))
