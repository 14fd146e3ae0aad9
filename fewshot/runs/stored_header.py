"""Our header in a safetensors file. `safe_open` would read it too, but only from a path that is UTF-8."""

import json
from typing import Any, BinaryIO

HEADER_KEY = "fewshot"
# The format's own limit.
MAX_HEADER_BYTES = 100_000_000


def read_stored_header(file: BinaryIO) -> Any:
    """None if it has none. A file of another format is a ValueError."""
    length = int.from_bytes(file.read(8), "little")
    contents = json.loads(file.read(min(length, MAX_HEADER_BYTES)))
    metadata = contents.get("__metadata__") if isinstance(contents, dict) else None
    header = metadata.get(HEADER_KEY) if isinstance(metadata, dict) else None
    return json.loads(header) if isinstance(header, str) else None
