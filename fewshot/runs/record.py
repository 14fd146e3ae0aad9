"""A run's record: a header line on how the run was started, then a line for each file that it wrote.

A file's line is written before the file, and the file appears whole. So however a run is killed, the record holds the
hash of all that the run wrote, and any other content is known to be a person's.
"""

import json
from collections.abc import Iterable
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import msgspec

from episodes.files.atomic import atomic_write
from episodes.files.headers import FileFormat

RECORD_FORMAT = FileFormat("fewshot run", 2)


@dataclass(frozen=True)
class RunHeader:
    command: str
    """Such as "closed-set train"."""
    flags: dict[str, Any] = field(default_factory=dict)
    """What `--resume` takes for the flags that are not typed again."""
    directory: str = "."
    """The folder that relative paths in `flags` start from."""
    made_with: dict[str, Any] = field(default_factory=dict)
    """All that decides the results, by the flag that sets it. A run is resumed only if these are the same."""
    decided: dict[str, Any] = field(default_factory=dict)
    """What the run worked out for itself, and must not work out differently when it is resumed."""


@dataclass(frozen=True)
class WrittenFile:
    file: str
    """Its path inside the run's folder, with forward slashes."""
    hash: str | None
    """None for a person's file that the run keeps track of."""
    about: dict[str, Any] = field(default_factory=dict)
    """Whatever the command wants to remember of it."""

    def __post_init__(self) -> None:
        path = Path(self.file)
        if path.anchor or ".." in path.parts or "\0" in self.file or not path.name:
            raise ValueError("it names a file outside its folder")


@dataclass(frozen=True)
class Record:
    header: RunHeader
    entries: list[WrittenFile]
    """In the order of writing. A file that was written several times has several."""

    @classmethod
    def from_lines(cls, lines: list[Any], path: Path) -> "Record":
        RECORD_FORMAT.read_version(lines[0], path)
        return cls(msgspec.convert(lines[0], RunHeader), msgspec.convert(lines[1:], list[WrittenFile]))

    def write(self, path: Path) -> None:
        with atomic_write(path) as partial:
            append_lines(partial, [RECORD_FORMAT.header() | vars(self.header), *map(vars, self.entries)])


def read_lines(path: Path) -> list[Any]:
    """The JSON on each line, of which there is at least one."""
    *whole_lines, _cut_short_by_a_kill = path.read_bytes().split(b"\n")
    if not whole_lines:
        raise ValueError("it is empty")
    return [json.loads(line) for line in whole_lines]


def append_lines(path: Path, lines: Iterable[object]) -> None:
    with path.open("a", encoding="ascii", newline="\n") as file:
        file.writelines(json.dumps(line) + "\n" for line in lines)
