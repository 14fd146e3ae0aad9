"""Finding the classes of a folder from its masks."""

from collections.abc import Sequence
from pathlib import Path

from episodes.dataset import IGNORE
from episodes.errors import InputError
from episodes.masks.class_names import Names, is_ignored
from episodes.masks.colours import default_colours
from episodes.masks.encoding import Survey, check_class_count, decide_encoding, index_palette
from episodes.masks.pixels import unpack
from episodes.scenes.class_table import ClassTable


def discover_classes(surveys: Sequence[Survey], ignore_index: int | None, names: Names, folder: Path) -> ClassTable:
    """The classes that the masks show, the background among them, and those that only `classes.txt` lists."""
    encoding = decide_encoding(surveys, ignore_index, names, zero_is_class=True)
    palette = index_palette(surveys, names)
    shown = {value: label for value, label in encoding.labels.items() if label != IGNORE}
    if len(shown) < 2:
        raise InputError(f"The masks in {folder} show fewer than two classes. Label at least one object.")
    ignored = sorted(encoding.labels.keys() - shown.keys())
    is_binary = shown.keys() == {0, 1} and IGNORE not in ignored
    listed = names.by_colour if palette is None else names.by_index

    found = {value: encoding.classes[label - 1] for value, label in shown.items() if label}
    for value in shown.keys() - found.keys():
        usual = "background" if palette is None or is_binary else f"class {value}"
        # A list of a single name names the foreground, though its line is that of index 0.
        found[value] = listed[value] if value in listed and listed[value] not in found.values() else usual
    for value, name in listed.items():
        if value not in ignored and not is_ignored(name) and name not in found.values():
            found.setdefault(value, name)
    check_class_count(len(found) - 1, names.source)
    if len(set(found.values())) < len(found):
        raise InputError(f"{names.source} gives two classes of {folder} one name. Give each its own name.")

    order = sorted(found, key=lambda value: (palette is None and shown.get(value) != 0, value))
    painted = {value: value for value in order} if palette is None else palette
    own_colours = painted.keys() >= shown.keys()
    return ClassTable(
        names=tuple(found[value] for value in order),
        values=tuple(range(len(order)) if palette is None else order),
        colours=tuple(
            tuple(unpack(painted[value]).tolist()) if own_colours and value in painted else colour
            for value, colour in zip(order, default_colours(len(order)), strict=True)
        ),
        ignore_index=ignore_index,
        ignored=tuple(value for value in ignored if palette is None or value != ignore_index or value in listed),
        by_colour=palette is None,
        own_colours=own_colours,
    )
