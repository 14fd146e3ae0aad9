"""Labelled images, and sets of them."""

from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass, field
from pathlib import Path

import numpy as np

from episodes.dataset import Skipped
from episodes.errors import InputError
from episodes.files.threads import in_threads
from episodes.images import IntensityScale, image_shape, read_image
from episodes.masks import check_same_shape
from episodes.readers.pairs import Pair, read_pair, read_unturned
from episodes.scenes.class_table import ClassTable

OTHER_SIZE = "its label has another size"


@dataclass(frozen=True)
class Scene:
    id: str
    image: Path
    mask: Path
    read_labels: Callable[[Path], np.ndarray] = field(compare=False, repr=False)
    as_stored: bool = False
    """Whether a JPEG that fits its mask as stored is left so, whatever its EXIF tag says, as in benchmarks."""
    scale: IntensityScale | None = None
    """The scale of its folder's deep images, if they are one series."""

    def read(self) -> tuple[np.ndarray, np.ndarray]:
        """The H×W×3 uint8 image, and H×W uint8 labels: 0..C-1, or `IGNORE`."""
        if self.as_stored:
            return read_pair(Pair(self.image, self.mask), self.read_labels(self.mask), None)
        image, labels = read_image(self.image, scale=self.scale), self.read_labels(self.mask)
        check_same_shape(image.shape, labels.shape, self.image, self.mask)
        return image, labels


@dataclass(frozen=True, kw_only=True)
class SceneSet:
    name: str
    classes: ClassTable
    scenes: tuple[Scene, ...]
    """Sorted by id. Empty only as the val split of a folder with too few images to spare any."""
    scored: tuple[int, ...]
    """The classes that count in a mean, for a network that was trained on this set."""
    skipped: tuple[Skipped, ...] = ()
    notes: tuple[str, ...] = ()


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


def size_notes(skipped: Iterable[Skipped]) -> tuple[str, ...]:
    count = sum(item.why == OTHER_SIZE for item in skipped)
    return (f"images left out because their label has another size: {count:,}",) if count else ()


def _has_one_size(pair: Pair, as_stored: bool) -> bool:
    shape = image_shape(pair.mask)
    return image_shape(pair.image) == shape or (as_stored and read_unturned(pair.image, shape, None) is not None)
