"""Writing files so that a reader, a second writer or a kill never meets half of one."""

import json
import re
import uuid
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

PARTIAL_SUFFIX = ".partial"


@contextmanager
def atomic_write(path: Path) -> Iterator[Path]:
    """Yield a hidden neighbour of `path` to write to, which replaces `path` if the block ends well."""
    path.parent.mkdir(parents=True, exist_ok=True)
    partial = path.with_name(f".{uuid.uuid4().hex}{PARTIAL_SUFFIX}")
    try:
        yield partial
        partial.replace(path)
    finally:
        partial.unlink(missing_ok=True)


def is_partial_file(path: Path) -> bool:
    """Whether it is what `atomic_write` leaves when it is killed."""
    return re.fullmatch(rf"\.[0-9a-f]{{32}}{re.escape(PARTIAL_SUFFIX)}", path.name) is not None


def remove_partial_files(folder: Path) -> None:
    """No one else may be writing in the folder."""
    for partial in filter(is_partial_file, folder.glob(f".*{PARTIAL_SUFFIX}")):
        partial.unlink(missing_ok=True)


def write_json(path: Path, content: object) -> None:
    with atomic_write(path) as partial:
        partial.write_text(json.dumps(content, indent=2) + "\n")
