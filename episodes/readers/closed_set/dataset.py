"""What a closed-set reader returns."""

from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass, field
from pathlib import Path

import numpy as np

from episodes.annotations.base import AnnotatedSample
from episodes.dataset import Dataset, Skipped
from episodes.errors import InputError
from episodes.files.threads import in_threads
from episodes.images import image_shape
from episodes.masks import check_same_shape
from episodes.readers.closed_set.table import ClassTable
from episodes.readers.pairs import Pair, read_pair, read_unturned

OTHER_SIZE = "its label has another size"


@dataclass(frozen=True, kw_only=True)
class ClosedSet(Dataset):
    """A data set in which label 0 is a class too: the first of `table`, whose others are `classes`.

    So its samples' labels are a network's. It is empty only as the val split of data with no images to spare.
    """

    table: ClassTable
    scored: tuple[int, ...]
    """The labels that count in a mean, for a network that was trained on this set."""


@dataclass(frozen=True, kw_only=True)
class ClosedSample(AnnotatedSample):
    mask: Path
    read_mask: Callable[[Path], np.ndarray] = field(compare=False, repr=False)
    as_stored: bool = False
    """Whether a JPEG that fits its mask as stored is left so, whatever its EXIF tag says, as in benchmarks."""

    def read_labels(self) -> np.ndarray:
        return self.read_mask(self.mask)

    def read(self, size: int | None) -> tuple[np.ndarray, np.ndarray]:
        if self.as_stored:
            return read_pair(Pair(self.image, self.mask), self.read_labels(), size)
        image, labels = super().read(size)
        check_same_shape(image.shape, labels.shape, self.image, self.mask)
        return image, labels


def drop_other_sizes(pairs: Mapping[str, Pair], as_stored: bool = False) -> tuple[dict[str, Pair], list[Skipped]]:
    """The pairs whose image and mask have one size, sorted by id, and the rest. Only headers are read."""
    ids = sorted(pairs)
    fits = list(
        in_threads(lambda pair: _has_one_size(pair, as_stored), [pairs[name] for name in ids], "Checking sizes")
    )
    if ids and not any(fits):
        first = pairs[ids[0]]
        try:
            check_same_shape(image_shape(first.image), image_shape(first.mask), first.image, first.mask)
        except InputError as error:
            raise InputError(f"No mask has the size of its image. {error}") from None
    kept = {name: pairs[name] for name, fit in zip(ids, fits, strict=True) if fit}
    return kept, [Skipped(str(pairs[name].image), OTHER_SIZE) for name in ids if name not in kept]


def note_other_sizes(skipped: Iterable[Skipped]) -> tuple[str, ...]:
    count = sum(item.why == OTHER_SIZE for item in skipped)
    return (f"images left out because their label has another size: {count:,}",) if count else ()


def _has_one_size(pair: Pair, as_stored: bool) -> bool:
    shape = image_shape(pair.mask)
    return image_shape(pair.image) == shape or (as_stored and read_unturned(pair.image, shape, None) is not None)
