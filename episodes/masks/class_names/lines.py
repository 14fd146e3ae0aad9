"""Class lists with no header: `3 road`, `road #804080`, CVAT's `road:128,64,128::`, or one name a line."""

import re
from collections.abc import Sequence
from pathlib import Path

from episodes.errors import InputError
from episodes.masks.class_names.reserved import is_background, is_class
from episodes.masks.class_names.tables import (
    COLOUR,
    DELIMITERS,
    MAX_LINES_ABOVE,
    ClassEntry,
    is_index_heading,
    is_name_heading,
    pack_matched_colour,
    split_cells,
)

INDEX = r"(?P<index>-?\d{1,10})(?:\.0*)?"
# The patterns see a line's cells joined by tabs, so a name without a tab is one cell.
_NAME = r"(?P<name>[^\t]*?[^\s,;:=])"
_GAP = r"(?: [-\u2013] |[\s:=]+)"
_LABELMAP = re.compile(rf"{_NAME}\s*:\s*{COLOUR}?\s*:[^:]*:[^:]*")
# After the colour come its opacity, and whether the label and its mesh are shown.
_ITK_SNAP = re.compile(rf'{INDEX}\s+{COLOUR}\s+[\d.]+\s+[01]\s+[01]\s+"?(?P<name>[^"\t]+)"?')
_INDEX_FIRST = re.compile(INDEX + _GAP + _NAME)
_INDEX_LAST = re.compile(_NAME + _GAP + INDEX)
_PATTERNS = (
    _LABELMAP,
    _ITK_SNAP,
    re.compile(INDEX + _GAP + _NAME + _GAP + COLOUR),
    re.compile(INDEX + _GAP + COLOUR + _GAP + _NAME),
    re.compile(COLOUR + _GAP + _NAME),
    re.compile(_NAME + _GAP + COLOUR),
    _INDEX_FIRST,
    _INDEX_LAST,
)
# A comma and a space may be part of a name, as in "chair, armchair". These are not.
_SIGN_OF_COLUMNS = re.compile(rf"[\t;|]|,(?! )|,\s*\d+$|^\d+\s*,|{COLOUR}")


def read_by_pattern(lines: Sequence[str], path: Path) -> list[ClassEntry] | None:
    """The entries, if every line below the title gives its index or colour in the same way."""
    for delimiter in DELIMITERS:
        rows = ["\t".join(filter(None, row)) for row in split_cells(lines, delimiter, path)]
        body = _drop_title(rows)
        for pattern in _PATTERNS:
            matches = [match for row in body if (match := pattern.fullmatch(row))]
            if body and len(matches) == len(body) and not _are_plain_names(matches, has_title=body != rows):
                return [_make_entry(match, line, path) for line, match in enumerate(matches)]
    return None


def read_plain_names(lines: Sequence[str], path: Path) -> list[str]:
    """One name a line. Anything that looks like a table is refused, since its names would be shifted or wrong."""
    # A spreadsheet pads its rows with empty cells.
    lines = [bare for line in lines if (bare := line.strip().strip("\t ,;"))]
    if not lines:
        raise InputError(f"{path} names no class. Write one name a line, or delete it.")
    if len(lines) > 1 and is_name_heading(lines[0]):
        lines = lines[1:]
    elif len(lines) > 1 and is_index_heading(lines[0]) and all(re.fullmatch(INDEX, line) for line in lines[1:]):
        raise InputError(f"{path} has the column {lines[0]!r}, but no names. Add a column headed `name`.")
    if doubtful := _find_table_line([line for line in lines if not _is_quoted(line)]):
        raise InputError(
            f"{path} looks like a table, but the columns of {doubtful!r} are not understood. "
            "Give it a header such as `id,name` or `name,r,g,b`, or write one name a line."
        )
    names = [split_cells([line], ",", path)[0][0] if _is_quoted(line) else line for line in lines]
    if names[:2] == ["__ignore__", "_background_"]:  # LabelMe's lists start at index -1.
        return names[1:]
    if len(names) > 2 and " " in names[0] and is_background(names[1]):
        raise InputError(
            f"In {path}, {names[0]!r} could be a title or the name of index 0. "
            "Start a title with `# `, or put each name's index before it."
        )
    return names


def _drop_title(rows: list[str]) -> list[str]:
    for start, row in enumerate(rows[: MAX_LINES_ABOVE + 1]):
        # A title may well end in a number, such as a year, but then the number is not a cell of its own.
        is_title = start == 0 and "\t" not in row and _is_only_index_last(row) and not _are_all_index_last(rows)
        if not is_title and any(pattern.fullmatch(row) for pattern in _PATTERNS):
            return rows[start:]
        if not is_class(row):
            break
    return []


def _is_only_index_last(row: str) -> bool:
    return [pattern for pattern in _PATTERNS if pattern.fullmatch(row)] == [_INDEX_LAST]


def _are_all_index_last(rows: list[str]) -> bool:
    return all(_INDEX_LAST.fullmatch(row) and "\t" not in row for row in rows)


def _are_plain_names(matches: list[re.Match[str]], has_title: bool) -> bool:
    """Whether the numbers are only parts of names, as in `grade 1`, `grade 2`."""
    if matches[0].re is not _INDEX_LAST or re.search(r"[\t:=]", matches[0].string):
        return False
    names = [match["name"] for match in matches]
    return len(names) == 1 or len(set(names)) < len(names) or (has_title and not any(map(is_background, names)))


def _make_entry(match: re.Match[str], line: int, path: Path) -> ClassEntry:
    found = match.groupdict()
    colour = None
    if found.get("hex") or found.get("r"):
        colour = pack_matched_colour(match)
        if colour is None:
            raise InputError(f"In {path}, the colour of {match['name']!r} is not three numbers from 0 to 255.")
    if match.re is _LABELMAP:  # Masks of one channel hold the number of the line.
        return ClassEntry(match["name"], line, colour)
    return ClassEntry(match["name"], int(match["index"]) if "index" in found else None, colour)


def _is_quoted(line: str) -> bool:
    return bool(re.fullmatch(r'"(?:[^"]|"")*\w(?:[^"]|"")*"', line))


def _find_table_line(lines: list[str]) -> str | None:
    if len(lines) > 1 and all("," in line for line in lines):
        return lines[0]
    numbered = [line for line in lines if _INDEX_FIRST.fullmatch(line)]
    if len(numbered) > len(lines) / 2 and is_class(lines[0]):
        return next((line for line in lines if line not in numbered), lines[0])
    return next((line for line in lines if _SIGN_OF_COLUMNS.search(line)), None)
