"""What a packed file holds.

Attributes: `format`, `version`, `benchmark`. Arrays, all uint8 and contiguous: `images` N×S×S×3, `labels` N×S×S, and
`index`, an `Index` as JSON. Version 1 has `ignore_index` in place of the index's `label_options`.
"""

import json
import zlib
from typing import Annotated, Literal

import msgspec
import numpy as np

from episodes.dataset import IGNORE, Split
from episodes.files.headers import FileFormat
from episodes.label_options import LabelOptions
from episodes.readers.closed_set.table import ClassTable

STORE_FORMAT = FileFormat("fewshot-store", 2)
SUFFIXES = (".h5", ".hdf5")
# One image and its labels then take 64 MB, which bounds what a file can make a reader allocate.
MAX_SIZE = 4096

Side = Annotated[int, msgspec.Meta(ge=1)]


class StoredImage(msgspec.Struct):
    id: str
    classes: Annotated[list[str], msgspec.Meta(max_length=IGNORE - 1)]
    """What its labels count through: all that any split uses."""
    checksum: int
    shape: tuple[Side, Side] | None = None
    """Its height and width before it was packed. Only closed-set networks, which keep proportions, need them."""

    def __post_init__(self) -> None:
        if len(set(self.classes)) < len(self.classes):
            raise ValueError("an image lists a class twice")


class StoredSplit(msgspec.Struct):
    """One split of one fold. A sample serves those of its image's classes that the split has."""

    name: str
    classes: list[str]
    rows: list[int]
    queries: Literal["classes", "images"]
    skipped: list[tuple[str, str]]
    notes: list[str]


class Index(msgspec.Struct):
    splits: list[Split]
    folds: list[int]
    label_options: LabelOptions
    rows: list[StoredImage]
    views: dict[str, StoredSplit | str]
    """By `view_key`; a string says why that split could not be opened."""
    class_table: ClassTable | None = None
    """The classes that a closed-set network would find in the original masks."""

    def __post_init__(self) -> None:
        keys = {view_key(split, fold) for split in set(self.splits) for fold in self.folds}
        if not keys or keys != self.views.keys():
            raise ValueError("its views are not those of its splits and folds")
        if len({row.id for row in self.rows}) < len(self.rows):
            raise ValueError("two images have one id")
        for view in self.views.values():
            listed = [] if isinstance(view, str) else view.rows
            if len({row for row in listed if 0 <= row < len(self.rows)}) < len(listed):
                raise ValueError("a view lists a row twice, or one that is not there")

    @classmethod
    def decode(cls, text: bytes, version: int) -> "Index":
        fields = json.loads(text)  # Unlike msgspec's JSON, it takes names that are not UTF-8.
        if version == 1:  # It holds every image that a COCO file lists.
            fields["label_options"] = {"ignore_index": fields["ignore_index"], "unannotated_as_background": True}
        return msgspec.convert(fields, cls)

    def encode(self) -> bytes:
        return json.dumps(msgspec.to_builtins(self)).encode()


def view_key(split: Split, fold: int) -> str:
    return f"{split}/{fold}"


def checksum(image: np.ndarray, labels: np.ndarray) -> int:
    return zlib.crc32(labels.tobytes(), zlib.crc32(np.ascontiguousarray(image).data))
