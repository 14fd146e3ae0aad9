"""What a packed file holds.

Attributes: `format`, `version`, `benchmark`. Arrays, all uint8 and contiguous: `images` N×S×S×3, `labels` N×S×S, and
`index`, an `Index` as JSON. Version 1 has `ignore_index` in place of the index's `label_options`.
"""

import json
import zlib
from typing import Literal, TypedDict

import numpy as np

from episodes.dataset import IGNORE, Split
from episodes.files.schema import parsed, require
from episodes.label_options import LabelOptions

FORMAT = "fewshot-store"
VERSION = 2
SUFFIXES = (".h5", ".hdf5")
MAX_SIZE = 4096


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
    label_options: LabelOptions
    rows: list[Row]
    views: dict[str, View | str]
    """By `view_key`; a string says why that split could not be opened."""


def read_index(text: bytes, version: int) -> Index:
    """Anything but a whole index is a ValueError."""
    fields = json.loads(text)
    if version == 1:  # It holds every image that a COCO file lists.
        fields["label_options"] = {"ignore_index": fields["ignore_index"], "unannotated_as_background": True}
    index: Index = parsed(fields, Index, "index", {})
    rows, views = index["rows"], index["views"]
    keys = {view_key(split, fold) for split in set(index["splits"]) for fold in index["folds"]}
    require(keys and keys == views.keys(), "its views are not those of its splits and folds")
    require(len({row["id"] for row in rows}) == len(rows), "two images have one id")
    require(all(len(set(row["classes"])) == len(row["classes"]) < IGNORE for row in rows), "a row has too many classes")
    for view in (view for view in views.values() if not isinstance(view, str)):
        present = {row for row in view["rows"] if 0 <= row < len(rows)}
        require(len(present) == len(view["rows"]), "a view lists a row twice, or one that is not there")
    return index


def view_key(split: Split, fold: int) -> str:
    return f"{split}/{fold}"


def checksum(image: np.ndarray, labels: np.ndarray) -> int:
    return zlib.crc32(labels.tobytes(), zlib.crc32(np.ascontiguousarray(image).data))
