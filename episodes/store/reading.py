"""Reading a packed file.

h5py only finds the arrays. Pixels are then plain reads at known offsets, so no handle or lock is shared between
threads, forked workers or runs.
"""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, fields
from pathlib import Path
from typing import TYPE_CHECKING

import msgspec
import numpy as np

from episodes.dataset import Dataset, Sample, Skipped
from episodes.errors import InputError
from episodes.files.locate import list_folder
from episodes.images import resize_image
from episodes.label_options import DEFAULT_LABEL_OPTIONS, LabelOptions
from episodes.masks import resize_labels
from episodes.readers.custom import CUSTOM
from episodes.readers.folders import NAMES
from episodes.readers.labels import keep_classes
from episodes.readers.reader import MissingSplitError
from episodes.readers.source import Source
from episodes.readers.streets.table import STREETS
from episodes.store.format import MAX_SIZE, STORE_FORMAT, SUFFIXES, Index, StoredImage, checksum, view_key

if TYPE_CHECKING:
    import h5py

PACK_AGAIN = "Make it again with `fewshot data pack`."
MAX_INDEX_BYTES = 1 << 30  # Some ten million images.


@dataclass(frozen=True)
class Arrays:
    path: Path
    size: int
    images_offset: int
    labels_offset: int

    def read(self, row: int) -> tuple[np.ndarray, np.ndarray]:
        image, labels = np.zeros((self.size, self.size, 3), np.uint8), np.zeros((self.size, self.size), np.uint8)
        with _refusing_damage(self.path), self.path.open("rb") as file:
            for array, offset in ((image, self.images_offset), (labels, self.labels_offset)):
                file.seek(offset + row * array.nbytes)
                file.readinto(array.data)
        return image, labels


@dataclass(frozen=True, kw_only=True)
class StoredSample(Sample):
    arrays: Arrays
    row: int
    stored_classes: tuple[str, ...]
    checksum: int
    original_shape: tuple[int, int] | None

    def read_stored(self) -> tuple[np.ndarray, np.ndarray]:
        image, labels = self.arrays.read(self.row)
        if checksum(image, labels) != self.checksum:
            raise InputError(f"{self.arrays.path} is damaged at {self.id}, or was replaced while in use. {PACK_AGAIN}")
        return image, labels

    def read(self, size: int | None) -> tuple[np.ndarray, np.ndarray]:
        image, labels = self.read_stored()
        if self.classes != self.stored_classes:
            labels = keep_classes(labels, self.stored_classes, self.classes)
        if size is None or size == self.arrays.size:
            return image, labels
        return resize_image(image, size), resize_labels(labels, size)


@dataclass(frozen=True, kw_only=True)
class Store(Source):
    index: Index


def is_packed_name(path: Path) -> bool:
    return path.suffix.lower() in SUFFIXES and not path.is_dir()


def list_packed_files(folder: Path) -> dict[Path, str | InputError]:
    """Each HDF5 file directly in `folder`, with the benchmark that it holds or why it is of no use."""
    found: dict[Path, str | InputError] = {}
    for path in filter(is_packed_name, (folder / name for name in list_folder(folder).files)):
        try:
            with _open(path) as file:
                found[path] = str(file.attrs["benchmark"])
        except InputError as error:
            found[path] = error
    return found


def open_store(path: Path, options: LabelOptions = DEFAULT_LABEL_OPTIONS) -> Store:
    with _open(path) as file:
        name = str(file.attrs["benchmark"])
        images, labels, text = (_find_plain_array(file, array) for array in ("images", "labels", "index"))
        if text.size > MAX_INDEX_BYTES:
            raise ValueError("its index is too large")
        index = Index.decode(text[()].tobytes(), int(file.attrs["version"]))
        count, size = len(index.rows), labels.shape[-1]
        if size > MAX_SIZE:
            raise ValueError(f"its images are over {MAX_SIZE} pixels a side")
        if (images.shape, labels.shape) != ((count, size, size, 3), (count, size, size)):
            raise ValueError("its arrays are not RGB images and labels that match its index")
        arrays = Arrays(path.absolute(), size, images.id.get_offset(), labels.id.get_offset())
    if name == CUSTOM:
        _require_packed_with(options, index.label_options, path)
    return Store(
        name=name,
        path=path,
        layout=f"packed at {size}×{size}",
        splits=tuple(index.splits),
        folds=tuple(index.folds),
        read=lambda split, fold: _open_split(arrays, index, view_key(split, fold)),
        index=index,
    )


def _require_packed_with(options: LabelOptions, packed_with: LabelOptions, path: Path) -> None:
    """The labels in the file are read already. An option that is left at its default asks for nothing."""
    for option in fields(LabelOptions):
        asked, packed = getattr(options, option.name), getattr(packed_with, option.name)
        if asked not in (option.default, packed):
            raise InputError(f"{path} was packed with {option.name} {packed}, not {asked}. {PACK_AGAIN}")


def _open_split(arrays: Arrays, index: Index, key: str) -> Dataset:
    view = index.views[key]
    if isinstance(view, str):
        raise MissingSplitError(f"{arrays.path} lacks this split, because when it was packed: {view}")
    wanted = set(view.classes)

    def make_sample(number: int, row: StoredImage) -> StoredSample:
        stored = tuple(row.classes)
        classes = tuple(name for name in stored if name in wanted)
        return StoredSample(
            id=row.id,
            classes=classes,
            arrays=arrays,
            row=number,
            stored_classes=stored,
            checksum=row.checksum,
            original_shape=row.shape,
        )

    return Dataset(
        name=view.name,
        classes=tuple(view.classes),
        samples=tuple(make_sample(number, index.rows[number]) for number in view.rows),
        queries=view.queries,
        skipped=tuple(Skipped(what, why) for what, why in view.skipped),
        notes=tuple(view.notes),
        stored_size=arrays.size,
    )


@contextmanager
def _open(path: Path) -> Iterator["h5py.File"]:
    import h5py

    if not path.is_file():
        raise InputError(f"{path} does not exist. Make it with `fewshot data pack`.")
    # Files are replaced whole, never changed, so HDF5's locks would add nothing but failures on network disks.
    with _refusing_damage(path), h5py.File(path, "r", locking=False) as file:
        if str(file.attrs.get("format")) != STORE_FORMAT.name:
            raise InputError(f"{path} is an HDF5 file, but not one that `fewshot data pack` wrote.")
        STORE_FORMAT.read_version({"format": STORE_FORMAT.name, "version": int(file.attrs["version"])}, path)
        if str(file.attrs["benchmark"]) not in (*NAMES, *STREETS):
            raise ValueError("its benchmark is unknown")
        yield file


@contextmanager
def _refusing_damage(path: Path) -> Iterator[None]:
    try:
        yield
    except InputError:
        raise
    except (OSError, LookupError, TypeError, ValueError, OverflowError, RuntimeError, msgspec.ValidationError) as error:
        raise InputError(f"{path} is truncated, damaged or not a packed data set ({error}). {PACK_AGAIN}") from error


def _find_plain_array(file: "h5py.File", name: str) -> "h5py.Dataset":
    """The array, if its bytes lie in one piece in this very file. HDF5 can also point into other files."""
    import h5py

    array = file[name] if isinstance(file.get(name, getlink=True), h5py.HardLink) else None
    if not isinstance(array, h5py.Dataset) or array.is_virtual or array.external:
        raise ValueError(f"{name} is missing or links elsewhere")
    offset = array.id.get_offset()
    if array.dtype != np.uint8 or offset is None or offset + array.size > file.id.get_filesize():
        raise ValueError(f"{name} is not a contiguous array of bytes")
    return array
