"""`areas.csv`: a row for each image and class."""

import csv
from collections.abc import Iterable, Sequence
from pathlib import Path

from fewshot.inference.prediction import Prediction

AREAS = "areas.csv"
COLUMNS = ("image", "mask", "class", "value", "pixels", "fraction", "confidence")


def measured(prediction: Prediction) -> list[list[str]]:
    """Each class's cells, from `class` on."""
    areas, confidence = prediction.areas, prediction.confidence
    return [
        [
            name,
            str(value),
            str(areas[name]),
            f"{areas[name] / prediction.mask.size:.6f}",
            "" if confidence[name] is None else f"{confidence[name]:.3f}",
        ]
        for value, name in prediction.classes.items()
    ]


def append_rows(path: Path, rows: Iterable[Sequence[str]]) -> None:
    with path.open("a", newline="", encoding="utf-8", errors="backslashreplace") as file:
        csv.writer(file).writerows(map(as_text, row) for row in rows)


def as_text(cell: str) -> str:
    """Keep a spreadsheet from running a name as a formula."""
    return f"'{cell}" if cell.lstrip().startswith(("=", "+", "-", "@")) or cell.startswith(("\t", "\r")) else cell
