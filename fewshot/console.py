"""Messages and progress go to standard error, which leaves standard output to results."""

import sys
from typing import Any

from tqdm import tqdm


def say(message: str) -> None:
    tqdm.write(message, file=sys.stderr)


def progress(description: str, total: int, unit: str, **options: Any) -> tqdm:
    """A bar that redraws rarely where it is being written to a file."""
    interval = 0.1 if sys.stderr.isatty() else 30
    return tqdm(desc=description, total=total, unit=unit, mininterval=interval, maxinterval=60, **options)
