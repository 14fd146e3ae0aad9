"""Images with one binary mask each: matching them by name, and reading them."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from episodes.dataset import Sample, Skipped
from episodes.images import image_shape, read_image
from episodes.images.decoding import decode_unturned_jpeg, read_stored_jpeg_shape
from episodes.images.reading import render
from episodes.masks import check_same_shape, read_binary_mask, resize_labels

Shape = tuple[int, ...]


@dataclass(frozen=True)
class Pair:
    image: Path
    mask: Path


def match_pairs(
    root: Path, images: Iterable[Path], masks: Iterable[Path], key: Callable[[str], str]
) -> tuple[dict[str, Pair], list[Skipped]]:
    """Pair the files whose stems have the same `key`, and report the rest by their paths under `root`."""
    skipped: list[Skipped] = []

    def skip(path: Path, why: str) -> None:
        skipped.append(Skipped(path.relative_to(root).as_posix(), why))

    def by_key(paths: Iterable[Path]) -> dict[str, Path]:
        found: dict[str, Path] = {}
        for path in sorted(paths, key=lambda path: (len(path.parts), str(path))):
            if found.setdefault(key(path.stem), path) is not path:
                skip(path, "a second file for the same id")
        return found

    image_of, mask_of = by_key(images), by_key(masks)
    for name in sorted(image_of.keys() - mask_of.keys()):
        skip(image_of[name], "an image with no mask")
    for name in sorted(mask_of.keys() - image_of.keys()):
        skip(mask_of[name], "a mask with no image")
    return {name: Pair(image, mask_of[name]) for name, image in image_of.items() if name in mask_of}, skipped


def read_pair(
    pair: Pair, labels: np.ndarray, size: int | None, may_resize: Callable[[Shape, Shape], bool] | None = None
) -> tuple[np.ndarray, np.ndarray]:
    """The pair's image and its decoded `labels`, at one size. `may_resize(image, mask)` excuses unequal shapes."""
    shape = image_shape(pair.image)
    if (image := read_unturned(pair.image, labels.shape, size)) is not None:
        return image, labels if size is None else resize_labels(labels, size)
    if not (may_resize and may_resize(shape, labels.shape)):
        check_same_shape(shape, labels.shape, pair.image, pair.mask)
    return read_image(pair.image, size), resize_labels(labels, size or shape)


def read_unturned(path: Path, mask: Shape, size: int | None) -> np.ndarray | None:
    """A JPEG whose stored pixels fit the mask, whatever its EXIF tag says: the benchmark's scores ignore that tag."""
    return render(decode_unturned_jpeg(path), size) if read_stored_jpeg_shape(path) == mask else None


@dataclass(frozen=True, kw_only=True)
class BinarySample(Sample):
    pair: Pair
    may_resize: Callable[[Shape, Shape], bool] | None = None

    def read(self, size: int | None) -> tuple[np.ndarray, np.ndarray]:
        return read_pair(self.pair, read_binary_mask(self.pair.mask).astype(np.uint8), size, self.may_resize)
