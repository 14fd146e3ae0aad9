"""Messages and progress go to standard error, which leaves standard output to results."""

import sys
from typing import Any

from tqdm import tqdm


def say(message: str) -> None:
    tqdm.write(message, file=sys.stderr)


def progress(description: str, total: int, unit: str, **options: Any) -> tqdm:
    """A bar that, where it is being written to a file, redraws rarely and ends its line."""
    if not sys.stderr.isatty():
        options |= {"mininterval": 30, "maxinterval": 60, "leave": True}
    return tqdm(desc=description, total=total, unit=unit, **options)
