"""What a packed file holds.

Attributes: `format`, `version`, `benchmark`. Arrays, all uint8 and contiguous: `images` N×S×S×3, `labels` N×S×S, and
`index`, an `Index` as JSON.
"""

import zlib
from typing import Literal, TypedDict

import numpy as np

from episodes.dataset import Split

FORMAT = "fewshot-store"
VERSION = 1
SUFFIXES = (".h5", ".hdf5")


class Row(TypedDict):
    id: str
    classes: list[str]
    """What the row's labels count through: all that any split uses."""
    checksum: int


class View(TypedDict):
    """One split of one fold. A sample serves those of its row's classes that the view has."""

    name: str
    classes: list[str]
    rows: list[int]
    queries: Literal["classes", "images"]
    skipped: list[tuple[str, str]]
    notes: list[str]


class Index(TypedDict):
    splits: list[Split]
    folds: list[int]
    ignore_index: int | None
    rows: list[Row]
    views: dict[str, View | str]
    """By `view_key`; a string says why that split could not be opened."""


def view_key(split: Split, fold: int) -> str:
    return f"{split}/{fold}"


def checksum(image: np.ndarray, labels: np.ndarray) -> int:
    return zlib.crc32(labels.tobytes(), zlib.crc32(np.ascontiguousarray(image).data))
