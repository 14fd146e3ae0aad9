"""Renumbering labels for a sample that serves only some of the classes in its mask."""

from collections.abc import Sequence

import numpy as np

from episodes.dataset import IGNORE


def keep_classes(labels: np.ndarray, named: Sequence[str], kept: Sequence[str]) -> np.ndarray:
    """Turn labels that count through `named` into labels that count through `kept`; the rest becomes background."""
    table = np.zeros(256, np.uint8)
    table[IGNORE] = IGNORE
    for label, name in enumerate(kept, start=1):
        table[named.index(name) + 1] = label
    return table.take(labels)
