"""Turning one mask into labels, once its set has been understood."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path

import numpy as np

from episodes.dataset import IGNORE
from episodes.errors import InputError
from episodes.images.decoding import ImageLike
from episodes.masks.arrays import map_blocks
from episodes.masks.paints import HardMask
from episodes.masks.pixels import read_mask_pixels
from episodes.masks.soft import harden, take_as_hard
from episodes.masks.specks import paint_over


@dataclass(frozen=True)
class Lookup:
    table: Mapping[int, int] = field(hash=False)
    """The label of each key."""
    strays: frozenset[int]
    soft: bool
    """Whether the mask has soft edges, which takes longer to find out than to decode it."""
    objects: bool

    def relabelled(self, labels: Mapping[int, int]) -> "Lookup":
        return replace(self, table={key: labels.get(label, label) for key, label in self.table.items()})

    def read_labels(self, path: Path) -> np.ndarray:
        return self.label(self.decode(path, str(path)))

    def decode(self, source: ImageLike, name: str) -> HardMask:
        pixels = read_mask_pixels(source, name)
        mask = harden(pixels, name) if self.soft else take_as_hard(pixels)
        # No-data pixels are filled with 0.
        expected = {*self.table, *self.strays, *([] if mask.no_data is None else [0])}
        if not mask.counts.keys() <= expected:
            raise InputError(f"{name} changed while it was in use. Run the command again.")
        return mask

    def label(self, mask: HardMask) -> np.ndarray:
        """H×W uint8."""
        labels = look_up(mask.keys, list(mask.counts), dict.fromkeys(mask.counts, IGNORE) | dict(self.table))
        if self.strays:
            paint_over(labels, mask.keys, self.strays)
        if mask.no_data is not None:
            labels[mask.no_data] = IGNORE
        return labels

    def number_objects(self, mask: HardMask) -> np.ndarray:
        """H×W whole numbers: 0, or an object's id. That is its own value, unless that is a colour or 0."""
        is_object = self.label(mask) == 1
        if mask.in_colour or self.table.get(0) == 1:
            ids = np.array(sorted(key for key, label in self.table.items() if label == 1))
            return map_blocks(lambda keys: np.searchsorted(ids, keys).astype(np.int32) + 1, mask.keys) * is_object
        return mask.keys * is_object


def look_up(keys: np.ndarray, present: Sequence[int], table: Mapping[int, int]) -> np.ndarray:
    """The uint8 label of each key, given the distinct keys in rising order."""
    labels = np.array([table[key] for key in present], np.uint8)
    if keys.dtype not in (np.uint8, np.uint16):
        return map_blocks(lambda block: labels[np.searchsorted(present, block)], keys)
    by_key = np.zeros(present[-1] + 1, np.uint8)
    by_key[list(present)] = labels
    return map_blocks(by_key.take, keys)
