"""Text and JSON files, whichever editor saved them."""

import json
from pathlib import Path
from typing import Any

from episodes.errors import InputError


def read_text(path: Path | str) -> str:
    """The text of a UTF-8 file, with or without a byte-order mark, and with every line end as a newline."""
    try:
        text = Path(path).read_text(encoding="utf-8-sig")
    except UnicodeDecodeError as error:
        raise InputError(f"{path} is not UTF-8 text (at byte {error.start}). Save it again as UTF-8.") from error
    except OSError as error:
        raise InputError(f"Cannot read {path}: {error.strerror}. Check the path.") from error
    if "\0" in text:
        raise InputError(f"{path} is not UTF-8 text (it holds zero bytes). Save it again as UTF-8.")
    return text


def read_lines(path: Path | str) -> list[str]:
    """The lines that are not empty, stripped."""
    return [line for raw in read_text(path).splitlines() if (line := raw.strip())]


def read_json(path: Path | str) -> Any:
    try:
        return json.loads(read_text(path))
    except json.JSONDecodeError as error:
        raise InputError(
            f"{path} is not valid JSON: {error.msg} (line {error.lineno}, column {error.colno}). "
            "Correct it or export it again."
        ) from error
