"""Telling whether a file has changed."""

import hashlib
from pathlib import Path

BLOCK_BYTES = 1 << 20


def hash_file(path: Path) -> str | None:
    """The SHA-256 of its content, or None if it is no file that can be read."""
    hashed = hashlib.sha256()
    try:
        if not path.is_file():
            return None
        with path.open("rb") as file:
            while block := file.read(BLOCK_BYTES):
                hashed.update(block)
    except OSError:
        return None
    return hashed.hexdigest()
