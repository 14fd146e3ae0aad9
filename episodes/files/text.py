"""Text and JSON files, whichever editor saved them."""

import io
import json
import re
from pathlib import Path
from typing import Any

from episodes.errors import InputError

# Enough to tell that a huge file is no text, without reading it all.
_FIRST_CHARACTERS = 4096
# Not "#804080", which is a colour.
_COMMENT = re.compile(r"\s*#+(\s|$)")


def read_text(path: Path | str, errors: str = "strict") -> str:
    """The text of a UTF-8 or UTF-16 file, without its byte-order mark, and with every line end as a newline."""
    try:
        with Path(path).open("rb") as raw, io.TextIOWrapper(raw, json.detect_encoding(raw.peek()), errors) as file:
            text = file.read(_FIRST_CHARACTERS)
            text += "" if "\0" in text else file.read()
    except UnicodeError as error:
        raise InputError(f"{path} is not UTF-8 text. Save it again as UTF-8.") from error
    except OSError as error:
        raise InputError(f"Cannot read {path}: {error.strerror}. Check the path.") from error
    if "\0" in text:
        raise InputError(f"{path} is not UTF-8 text (it holds zero bytes). Save it again as UTF-8.")
    return text


def read_lines(path: Path | str, keep_tabs: bool = False) -> list[str]:
    """A list's lines, stripped, without empty ones and `# comments`. In a table, a tab at either end is a cell."""
    filled = [line for line in read_text(path).splitlines() if line.strip()]
    lines = [line.strip(" " if keep_tabs else None) for line in filled if not _COMMENT.match(line)]
    if not lines:
        raise InputError(f"{path} is empty. Write one name a line, or delete it.")
    return lines


def read_json(path: Path | str) -> Any:
    text = read_text(path)
    try:
        return json.loads(text)
    except (ValueError, RecursionError) as error:
        raise InputError(f"{path} is not valid JSON: {error}. Correct it or export it again.") from error
