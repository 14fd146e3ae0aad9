"""Messages and progress go to standard error, which leaves standard output to results. One process speaks."""

import os
import sys
from collections.abc import Sequence
from typing import Any

from tqdm import tqdm


def launched_rank() -> int | None:
    """This process's number, if torchrun started several."""
    together = int(os.environ.get("WORLD_SIZE", 1)) > 1 and "MASTER_ADDR" in os.environ
    return int(os.environ.get("RANK", 0)) if together else None


def say(message: str) -> None:
    if not launched_rank():
        tqdm.write(message, file=sys.stderr)


def progress(description: str, total: int, unit: str, **options: Any) -> tqdm:
    """A bar that, where it is being written to a file, redraws rarely and ends its line."""
    if not sys.stderr.isatty():
        options |= {"mininterval": 30, "maxinterval": 60, "leave": True}
    return tqdm(desc=description, total=total, unit=unit, disable=bool(launched_rank()), **options)


def align_columns(rows: Sequence[Sequence[str]]) -> list[str]:
    """A table's lines, with each column as wide as its widest cell."""
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    return ["  ".join(map(str.ljust, row, widths)).rstrip() for row in rows]
