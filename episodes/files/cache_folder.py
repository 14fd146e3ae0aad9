"""Where downloads and computed files are kept between runs."""

import os
from pathlib import Path


def cache_folder() -> Path:
    """`FEWSHOT_CACHE`, or ~/.cache/fewshot. It may not exist yet."""
    return Path(os.environ.get("FEWSHOT_CACHE") or "~/.cache/fewshot").expanduser()
