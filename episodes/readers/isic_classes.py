"""ISIC's `class_id.csv`, however a spreadsheet saved it.

Ids and class names are known by sight, so delimiters, quotes, titles, headers and the order of columns do not matter.
"""

import re
import unicodedata
from pathlib import Path

from episodes.errors import InputError
from episodes.files.text import read_text

CLASSES = ("nevus", "melanoma", "seborrheic_keratosis")


def read_class_table(path: Path) -> dict[str, str]:
    """The class of each image id, by the id in capitals."""
    classes: dict[str, str] = {}
    # Only ASCII matters here, so a title in Windows' own encoding does no harm.
    text = unicodedata.normalize("NFKC", read_text(path, errors="replace"))
    for number, line in enumerate(text.splitlines(), start=1):
        cells = [re.sub(r"[\s_-]+", "_", cell.strip()).strip("'.").lower() for cell in re.split(r'[,;\t|"]', line)]
        images = {match[1].upper() for cell in cells if (match := re.fullmatch(r"(isic_\d+)(\.jpg)?", cell))}
        names = {cell for cell in cells if cell in CLASSES}
        if not images:
            continue
        if len(images) > 1 or len(names) != 1:
            raise InputError(
                f"{path}, line {number}: {min(images)} needs exactly one of {', '.join(CLASSES)}, on a line of its "
                f"own, but the line reads {line[:100]!r}. Correct or remove it."
            )
        (image,), (name,) = images, names
        if classes.setdefault(image, name) != name:
            raise InputError(f"{path}, line {number}: {image} is both {classes[image]} and {name}. Remove one row.")
    if not classes:
        raise InputError(f"{path} names no image. Its rows must read like ISIC_0000000,nevus.")
    return classes
