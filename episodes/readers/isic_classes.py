"""ISIC's `class_id.csv`, however a spreadsheet saved it."""

import csv
import io
import re
from pathlib import Path

from episodes.errors import InputError
from episodes.text import read_text

CLASSES = ("nevus", "melanoma", "seborrheic_keratosis")


def read_class_table(path: Path) -> dict[str, str]:
    """The class of each image id, by the id in capitals."""
    classes: dict[str, str] = {}
    for line, image, written in _rows(path):
        if not image.startswith("ISIC_") and not written:
            continue  # An empty row, or a remark under the table.
        name = re.sub(r"[\s_-]+", "_", written.lower())
        if not image or name not in CLASSES:
            raise InputError(
                f"{path}, line {line}: {image!r} has the class {written!r}. "
                f"Each row needs an image id and one of {', '.join(CLASSES)}."
            )
        if classes.setdefault(image, name) != name:
            raise InputError(f"{path}, line {line}: {image} is both {classes[image]} and {name}. Remove one row.")
    return classes


def _rows(path: Path) -> list[tuple[int, str, str]]:
    """Line number, id and class of each row under the header; the delimiter is the one that reveals the header."""
    text = read_text(path)
    for delimiter in ",;\t|":
        reader = csv.reader(io.StringIO(text, newline=None), delimiter=delimiter, skipinitialspace=True)
        try:
            for row in reader:
                header = [cell.strip().lower() for cell in row]
                if "id" in header and "class" in header:
                    image, name = header.index("id"), header.index("class")
                    padded = ((reader.line_num, [*row, *[""] * len(header)]) for row in reader)
                    return [(line, row[image].strip().upper(), row[name].strip()) for line, row in padded]
        except csv.Error as error:
            raise InputError(f"{path}, line {reader.line_num}: {error}. Save it again as CSV.") from error
    raise InputError(f"{path} has no header row with the columns ID and Class. Add the line 'ID,Class' at its top.")
