"""What a data set's reader provides."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from pathlib import Path

from episodes.dataset import Dataset, Sample, Split
from episodes.errors import InputError
from episodes.files.locate import Listing

DEFAULT_FOLD = 4


class MissingSplitError(InputError):
    """This split is not there. Unlike a damaged file, that leaves the other splits fit for use."""


@dataclass(frozen=True, kw_only=True)
class Reader:
    """How to recognise one data set on disk, and how to list its samples."""

    layouts: tuple[str, ...]
    """Shown to someone whose folder holds none of them."""
    recognize: Callable[[Listing], str | None]
    """The name of the layout that this very folder has, if any. It is asked of many folders, so it is quick."""
    read: Callable[[Path, Split, int], Dataset]
    """Takes the recognised folder, a split and a fold."""
    splits: tuple[Split, ...] = ("test",)
    folds: tuple[int, ...] = (DEFAULT_FOLD,)


def sort_by_id(samples: Iterable[Sample]) -> tuple[Sample, ...]:
    return tuple(sorted(samples, key=lambda sample: sample.id))


def list_classes_shown(samples: Iterable[Sample], order: Sequence[str]) -> tuple[str, ...]:
    """Those of `order` that have a sample."""
    shown = {name for sample in samples for name in sample.classes}
    return tuple(name for name in order if name in shown)


def count_notes(found: int, official: int, things: str) -> tuple[str, ...]:
    """A note, unless the data set has its official size."""
    return () if found == official else (f"{found:,} {things}, where the benchmark has {official:,}",)
