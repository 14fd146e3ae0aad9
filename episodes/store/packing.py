"""Writing a packed file."""

import shutil
import sys
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path

import numpy as np

from episodes.annotations.base import AnnotatedSample
from episodes.dataset import Dataset, Sample
from episodes.errors import InputError
from episodes.files.atomic import atomic_write
from episodes.files.threads import in_threads
from episodes.images import image_shape
from episodes.label_options import DEFAULT_LABEL_OPTIONS, LabelOptions
from episodes.option_names import spell_option
from episodes.readers.closed_set.folder import is_mask_folder, open_mask_folder
from episodes.readers.closed_set.table import ClassTable
from episodes.readers.custom import CUSTOM
from episodes.readers.folders import find_folder, not_found
from episodes.readers.source import Source, distinct_samples
from episodes.readers.streets.classes import STREET_CLASSES
from episodes.readers.streets.finding import explain_layouts, find_streets
from episodes.readers.streets.reading import open_street_source
from episodes.readers.streets.table import STREETS
from episodes.store.format import MAX_SIZE, STORE_FORMAT, SUFFIXES, Index, StoredImage, StoredSplit, checksum, view_key

# For the index and HDF5's own records, and so that the disk is not left quite full.
SPARE_BYTES = 16_000_000


def pack(
    benchmark: str,
    datapath: Path,
    out: Path,
    size: int = 400,
    overwrite: bool = False,
    options: LabelOptions = DEFAULT_LABEL_OPTIONS,
) -> None:
    """Write the data set's original files, decoded and resized to size×size, into the one file `out`."""
    datapath, out = Path(datapath).expanduser(), Path(out).expanduser()
    if not 1 <= size <= MAX_SIZE:
        raise InputError(f"The size must be from 1 to {MAX_SIZE} pixels, not {size}.")
    if out.suffix.lower() not in SUFFIXES or out.is_dir():
        raise InputError(f"{out} must be a file name that ends in .h5, such as {benchmark}.h5.")
    _require_free_name(out, overwrite)
    if datapath.suffix.lower() in SUFFIXES:
        raise InputError(
            f"{datapath} is packed already. Point {spell_option('datapath')} at the data set's original folder."
        )
    source = _find_originals(benchmark, datapath, options)
    opened = {view_key(split, fold): dataset for split, fold, dataset in source.open_all()}
    samples = distinct_samples(dataset for dataset in opened.values() if isinstance(dataset, Dataset))
    if not samples:
        raise InputError(str(opened[view_key("test", source.folds[-1])]))
    row_of = {sample.id: row for row, sample in enumerate(samples)}
    views = {
        key: _describe_split(view, row_of) if isinstance(view, Dataset) else str(view) for key, view in opened.items()
    }
    try:
        _require_room(out, len(samples), size)
        with atomic_write(out) as partial:
            _write(partial, source, samples, views, size, options)
            _require_free_name(out, overwrite)  # Another run may have taken it meanwhile.
    except OSError as error:
        raise InputError(
            f"{out} could not be written ({error}). Choose another place with {spell_option('out')}."
        ) from error


def _find_originals(benchmark: str, datapath: Path, options: LabelOptions) -> Source:
    if benchmark in STREETS:
        if streets := find_streets(datapath, benchmark):
            return open_street_source(*streets.popitem())
        raise explain_layouts(datapath, benchmark)
    if source := find_folder(benchmark, datapath, options):
        return source
    raise not_found([benchmark], datapath)


def _find_class_table(source: Source, options: LabelOptions) -> ClassTable | None:
    if source.name in STREETS:
        return STREET_CLASSES
    if source.name == CUSTOM and is_mask_folder(source.path):
        with suppress(InputError):  # Masks that suit no closed-set network still serve episodes.
            return open_mask_folder(source.path, "train", options, None).table
    return None


def _require_free_name(out: Path, overwrite: bool) -> None:
    if out.exists() and not overwrite:
        raise InputError(f"{out} exists. Choose another name, or pass {spell_option('overwrite', True)}.")


def _require_room(out: Path, count: int, size: int) -> None:
    needed = count * size * size * 4
    free = shutil.disk_usage(next(folder for folder in out.absolute().parents if folder.exists())).free
    cost = f"{count:,} images at {size}×{size} take {needed / 1e6:,.1f} MB"
    if needed + SPARE_BYTES > free:
        raise InputError(
            f"{cost}, but the disk of {out} has {free / 1e6:,.1f} MB free. Make room, or change "
            f"{spell_option('out')} or {spell_option('size')}."
        )
    print(f"Packing into {out}: {cost}.", file=sys.stderr)


def _describe_split(dataset: Dataset, row_of: dict[str, int]) -> StoredSplit:
    return StoredSplit(
        name=dataset.name,
        classes=list(dataset.classes),
        rows=[row_of[sample.id] for sample in dataset.samples],
        queries=dataset.queries,
        skipped=[(item.what, item.why) for item in dataset.skipped],
        notes=list(dataset.notes),
    )


def _write(
    path: Path,
    source: Source,
    samples: Sequence[Sample],
    views: dict[str, StoredSplit | str],
    size: int,
    options: LabelOptions,
) -> None:
    import h5py

    rows: list[StoredImage] = []
    with h5py.File(path, "w", locking=False) as file:
        file.attrs.update(STORE_FORMAT.header(), benchmark=source.name)
        all_images = file.create_dataset("images", (len(samples), size, size, 3), np.uint8)
        all_labels = file.create_dataset("labels", (len(samples), size, size), np.uint8)
        decoded = in_threads(lambda sample: sample.read(size), samples, f"Packing {source.name}")
        for row, (sample, (image, labels)) in enumerate(zip(samples, decoded, strict=True)):
            all_images[row], all_labels[row] = image, labels
            shape = image_shape(sample.image) if isinstance(sample, AnnotatedSample) else None
            rows.append(StoredImage(sample.id, list(sample.classes), checksum(image, labels), shape))
        index = Index(list(source.splits), list(source.folds), options, rows, views, _find_class_table(source, options))
        file["index"] = np.frombuffer(index.encode(), np.uint8)
