"""Class lists that give each class its index or colour, as tools and spreadsheets write them."""

import csv
import re
from collections.abc import Collection, Sequence
from dataclasses import dataclass
from pathlib import Path

from episodes.errors import InputError
from episodes.files.listing import name_key

DELIMITERS = ("\t", ";", ",", "|")
# A title, a subtitle, a date and a header. Any more lines than that are more likely to be classes.
MAX_LINES_ABOVE = 4

_RGB = r"(?:rgb)?[(\[]?\s*(?P<r>\d{1,3})[\s,;:]+(?P<g>\d{1,3})[\s,;:]+(?P<b>\d{1,3})\s*[)\]]?"
COLOUR = rf"(?:(?:#|0x)(?P<hex>[0-9a-fA-F]{{6}})|{_RGB})"

# Headings in lower case and without punctuation. Where a table has several, an earlier group comes first.
_NAME_HEADINGS = (
    {"name", "names", "classname", "classnames", "labelname", "categoryname"},
    {"class", "classes", "label", "labels", "category"},
)
_INDEX_HEADINGS = (
    {"pixelvalue", "maskvalue", "labelvalue", "value", "pixel", "grey", "gray", "greylevel", "graylevel"},
    {"index", "idx", "id", "classindex", "classid", "labelindex", "labelid", "categoryid", "trainid"},
    {"label", "class", "code", "number"},
)
_COLOUR_HEADINGS = {"colour", "color", "rgb", "hex", "hexcolour", "hexcolor", "hexcode", "colorrgb", "colorhex"}
_CHANNEL_HEADINGS = ({"r", "red"}, {"g", "green"}, {"b", "blue"})


@dataclass(frozen=True)
class ClassEntry:
    name: str
    index: int | None = None
    colour: int | None = None
    """As 0xRRGGBB."""


def split_cells(lines: Sequence[str], delimiter: str, path: Path) -> list[list[str]]:
    """The stripped cells of each row that is not empty."""
    reader = csv.reader((f"{line}\n" for line in lines), delimiter=delimiter, skipinitialspace=True)
    try:
        rows = [[cell.replace("\n", " ").strip() for cell in row] for row in reader]
    except csv.Error as error:
        raise InputError(f"{path} is not a valid table: {error}. Save it again as CSV.") from error
    return [row for row in rows if any(row)]


def is_index_heading(text: str) -> bool:
    return any(_simplify_heading(text) in group for group in _INDEX_HEADINGS)


def is_name_heading(text: str) -> bool:
    return any(_simplify_heading(text) in group for group in _NAME_HEADINGS)


def pack_matched_colour(match: re.Match[str]) -> int | None:
    """0xRRGGBB for a match of `COLOUR`, or None if a channel is out of range."""
    if match["hex"]:
        return int(match["hex"], 16)
    red, green, blue = (int(match[channel]) for channel in "rgb")
    return red << 16 | green << 8 | blue if max(red, green, blue) <= 255 else None


def read_by_header(lines: Sequence[str], path: Path) -> list[ClassEntry] | None:
    """The rows under a header that has a column of names and one of indices or colours. None if there is none."""
    for delimiter in DELIMITERS:
        rows = split_cells(lines, delimiter, path)
        for position, row in enumerate(rows[:MAX_LINES_ABOVE]):
            if _is_header(row) and (body := rows[position + 1 :]):
                return _Table(path, row, body).entries()
    return None


def _simplify_heading(cell: str) -> str:
    return re.sub(r"[\W_]", "", name_key(cell))


def _is_header(row: list[str]) -> bool:
    known = _COLOUR_HEADINGS.union(*_NAME_HEADINGS, *_INDEX_HEADINGS, *_CHANNEL_HEADINGS)
    return any(map(is_name_heading, row)) and sum(_simplify_heading(cell) in known for cell in row) > 1


@dataclass(frozen=True)
class _Table:
    path: Path
    header: list[str]
    rows: list[list[str]]

    def entries(self) -> list[ClassEntry]:
        names, indices, colours = self._names(), self._indices(), self._colours()
        if indices is None and None in colours:
            raise self._bad_row(colours.index(None), "no index, and no colour such as #804080 or 128,64,128")
        if indices is None:
            return [ClassEntry(name, colour=colour) for name, colour in zip(names, colours, strict=True)]
        return [ClassEntry(*cells) for cells in zip(names, indices, colours, strict=True)]

    def _columns(self, headings: Collection[str]) -> list[list[str]]:
        places = [place for place, cell in enumerate(self.header) if _simplify_heading(cell) in headings]
        return [[row[place] if place < len(row) else "" for row in self.rows] for place in places]

    def _names(self) -> list[str]:
        columns = [column for group in _NAME_HEADINGS for column in self._columns(group)]
        # Under `label,class`, either column may be the one that holds the numbers.
        names = next((column for column in columns if not _are_numbers(column)), columns[0])
        if "" in names:
            raise self._bad_row(names.index(""), "no name")
        return names

    def _indices(self) -> list[int] | None:
        for group in _INDEX_HEADINGS:
            columns = [column for column in self._columns(group) if any(map(_is_whole_number, column))]
            if any(column != columns[0] for column in columns):
                both = " and ".join(repr(cell) for cell in self.header if _simplify_heading(cell) in group)
                raise InputError(f"{self.path} has the columns {both}. Keep only the one that the masks hold.")
            if columns:
                return [self._index(row, cell) for row, cell in enumerate(columns[0])]
        return None

    def _index(self, row: int, cell: str) -> int:
        if not _is_whole_number(cell):
            raise self._bad_row(row, "no whole number for its index")
        return int(float(cell))

    def _colours(self) -> list[int | None]:
        red, green, blue = (self._columns(headings) for headings in _CHANNEL_HEADINGS)
        if red and green and blue:
            return [_parse_colour(",".join(channels)) for channels in zip(red[0], green[0], blue[0], strict=True)]
        columns = self._columns(_COLOUR_HEADINGS)
        return [_parse_colour(cell) for cell in columns[0]] if columns else [None] * len(self.rows)

    def _bad_row(self, row: int, problem: str) -> InputError:
        return InputError(f"In {self.path}, the row {', '.join(self.rows[row])!r} has {problem}. Correct or delete it.")


def _are_numbers(column: list[str]) -> bool:
    return all(map(_is_whole_number, column))


def _is_whole_number(cell: str) -> bool:
    """Also as 3.0, or as 3.00e+00, which NumPy writes."""
    try:
        return float(cell).is_integer()
    except ValueError:
        return False


def _parse_colour(cell: str) -> int | None:
    cell = re.sub(r"\.0+\b", "", cell)  # A spreadsheet may write 255.0.
    match = re.fullmatch(COLOUR, cell) or re.fullmatch(COLOUR, f"#{cell}")
    return pack_matched_colour(match) if match else None
