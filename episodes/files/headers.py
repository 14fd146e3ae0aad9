"""The header that starts each of our files: the name of its format, and a version."""

from dataclasses import dataclass
from pathlib import Path
from typing import Any

from episodes.errors import InputError


@dataclass(frozen=True)
class FileFormat:
    name: str
    version: int
    """The one that is written. Every earlier one is read too."""

    def header(self) -> dict[str, Any]:
        return {"format": self.name, "version": self.version}

    def is_named_by(self, header: object) -> bool:
        return isinstance(header, dict) and header.get("format") == self.name

    def read_version(self, header: Any, path: Path) -> int:
        """The file's version. A newer one is an InputError; another format, or no version, is a plain ValueError."""
        if not self.is_named_by(header):
            raise ValueError("it is another kind of file")
        version = header.get("version")
        if type(version) is not int or version < 1:
            raise ValueError("its version must be a whole number from 1")
        if version > self.version:
            raise InputError(f"{path} was written by a newer fewshot. Upgrade fewshot to open it.")
        return version
