"""What every reader returns: a list of labelled images that are decoded on demand."""

from abc import ABC, abstractmethod
from dataclasses import dataclass
from typing import Literal

import numpy as np

IGNORE = 255

Split = Literal["train", "val", "test"]


@dataclass(frozen=True, kw_only=True)
class Sample(ABC):
    """One labelled image. Subclasses know where its pixels are, and are safe to read from several threads."""

    id: str
    """Unique in its data set, and the same in every layout of it, so that episode lists can be replayed."""
    classes: tuple[str, ...]
    """The classes for which it can be a query or a support."""

    @abstractmethod
    def read(self, size: int | None) -> tuple[np.ndarray, np.ndarray]:
        """The H×W×3 uint8 image and its H×W uint8 labels, at size×size or, for None, as they are stored.

        Label i is `classes[i - 1]`, 0 is everything else and `IGNORE` is void.
        """


@dataclass(frozen=True)
class Skipped:
    """Something that a reader found and left out."""

    what: str
    why: str


@dataclass(frozen=True, kw_only=True)
class Dataset:
    """One split of a data set."""

    name: str
    classes: tuple[str, ...]
    samples: tuple[Sample, ...]
    """Sorted by id."""
    queries: Literal["classes", "images"] = "classes"
    """Whether classes take turns with queries drawn at random, or every image is a query in turn."""
    skipped: tuple[Skipped, ...] = ()
    notes: tuple[str, ...] = ()
    """Why scores on this data cannot be compared with published ones; empty if they can."""
    stored_size: int | None = None
    """The side to which a packed file's images were resized; None where the original files are read."""
