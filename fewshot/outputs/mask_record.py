"""The record beside a folder's masks: a line on what made them, then a line for each image.

An image's line is written before its files, which appear whole. So whenever a run is killed, the record lists every
file that the run wrote, and a listed file that is there is complete.
"""

import hashlib
import json
from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from episodes.errors import InputError
from episodes.files.schema import parsed, require
from fewshot.settings import flag

RECORD = ".record.jsonl"
FORMAT, VERSION = "fewshot masks", 1
# Flags that name files. They are compared by a hash of what was read, so the files may move.
HASHED = ("load", "backbone_weights", "support")
START_AGAIN = "choose another --out, or replace the run with --overwrite"


@dataclass(frozen=True)
class Entry:
    stem: str
    image: str
    """As it was named."""
    source: str
    """Its absolute path."""
    image_hash: str | None
    mask_hash: str
    areas: list[list[str]]


@dataclass(frozen=True)
class Record:
    made_with: dict[str, Any]
    """All that decides a mask but its image, by the flag that sets it."""
    entries: list[Entry]

    @classmethod
    def read(cls, path: Path) -> "Record":
        try:
            # What follows the last line end was cut short by a kill.
            first, *lines = map(json.loads, path.read_bytes().split(b"\n")[:-1])
            header = parsed(first, dict[str, Any], "header", {})
            require((header.get("format"), header.get("version")) == (FORMAT, VERSION), "another format or version")
            entries = parsed(lines, list[Entry], "images", {})
            require(not any(leaves_folder(entry.stem) for entry in entries), "it names files outside its folder")
            return cls(parsed(header.get("made_with"), dict[str, Any], "made_with", {}), entries)
        except (OSError, ValueError, RecursionError) as error:
            raise InputError(
                f"The run in {path.parent} cannot be resumed: its {path.name} is missing, damaged or from a newer "
                f"fewshot. Restore that, {START_AGAIN}."
            ) from error

    def write(self, path: Path) -> None:
        append_lines(path, [{"format": FORMAT, "version": VERSION, "made_with": self.made_with}])
        append_lines(path, map(vars, self.entries))

    def refuse_changes(self, made_with: dict[str, Any], folder: Path) -> None:
        """Name the first that differs, as later ones may only follow from it."""
        for name in made_with | self.made_with:
            then, now = self.made_with.get(name), made_with.get(name)
            if then != now:
                change = f"another {flag(name)}" if name in HASHED else f"{flag(name)} {typed(then)}, not {typed(now)}"
                raise InputError(f"The run in {folder} began with {change}. Resume it unchanged, {START_AGAIN}.")


def append_lines(path: Path, lines: Iterable[object]) -> None:
    with path.open("a", encoding="ascii", newline="\n") as file:
        file.writelines(json.dumps(line) + "\n" for line in lines)


def leaves_folder(stem: str) -> bool:
    name = Path(f"{stem}.png")
    return bool(name.anchor) or ".." in name.parts or "\0" in stem


def typed(value: object) -> str:
    return "unset" if value is None else " ".join(map(str, value)) if isinstance(value, list) else str(value)


def file_hash(path: Path) -> str | None:
    """None for a file that cannot be read."""
    hashed = hashlib.sha256()
    try:
        if not path.is_file():
            return None
        with path.open("rb") as file:
            while block := file.read(1 << 20):
                hashed.update(block)
    except OSError:
        return None
    return hashed.hexdigest()
