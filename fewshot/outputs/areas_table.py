"""`areas.csv`: a row for each image and class."""

import csv
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path

AREAS = "areas.csv"
COLUMNS = ("image", "mask", "class", "value", "pixels", "fraction", "confidence")


def area_cells(
    classes: Mapping[int, str], areas: Mapping[str, int], pixels: int, confidence: Mapping[str, float | None]
) -> list[list[str]]:
    """Each class's cells, from the `class` column on, for a mask of so many `pixels`."""
    rows = []
    for value, name in classes.items():
        sureness = confidence.get(name)
        shown = "" if sureness is None else f"{sureness:.3f}"
        rows.append([name, str(value), str(areas[name]), f"{areas[name] / pixels:.6f}", shown])
    return rows


def classes_in(cells: Sequence[Sequence[str]]) -> dict[int, str]:
    """The `classes` that `area_cells` was given."""
    return {int(value): name for name, value, *_ in cells}


def without_measures(cells: Sequence[Sequence[str]]) -> list[list[str]]:
    """For a mask that cannot be measured."""
    return [[name, value, "", "", ""] for name, value, *_ in cells]


def write_table(path: Path, rows: Iterable[Sequence[str]]) -> None:
    with path.open("w", newline="", encoding="utf-8", errors="backslashreplace") as file:
        writer = csv.writer(file)
        writer.writerow(COLUMNS)
        writer.writerows(map(as_text, row) for row in rows)


def as_text(cell: str) -> str:
    """Keep a spreadsheet from running a name as a formula."""
    return f"'{cell}" if cell.lstrip().startswith(("=", "+", "-", "@")) or cell.startswith(("\t", "\r")) else cell
