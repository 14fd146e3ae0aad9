"""Writing a packed file."""

import json
import shutil
import sys
from collections.abc import Sequence
from dataclasses import asdict
from pathlib import Path

import numpy as np

from episodes.dataset import Dataset, Sample
from episodes.errors import InputError
from episodes.files.atomic import atomic_write
from episodes.files.threads import in_threads
from episodes.label_options import DEFAULT_LABEL_OPTIONS, LabelOptions
from episodes.readers.folders import find_folder, not_found
from episodes.readers.source import Source, distinct_samples
from episodes.store.format import (
    FORMAT,
    MAX_SIZE,
    SUFFIXES,
    VERSION,
    Index,
    Row,
    View,
    checksum,
    view_key,
)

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
        raise InputError(f"{datapath} is packed already. Point --datapath at the data set's original folder.")
    source = find_folder(benchmark, datapath, options)
    if source is None:
        raise not_found([benchmark], datapath)
    opened = {view_key(split, fold): dataset for split, fold, dataset in source.open_all()}
    samples = distinct_samples(dataset for dataset in opened.values() if isinstance(dataset, Dataset))
    if not samples:
        raise InputError(str(opened[view_key("test", source.folds[-1])]))
    row_of = {sample.id: row for row, sample in enumerate(samples)}
    views = {key: _view(view, row_of) if isinstance(view, Dataset) else str(view) for key, view in opened.items()}
    try:
        _require_room(out, len(samples), size)
        with atomic_write(out) as partial:
            _write(partial, source, samples, views, size, options)
            _require_free_name(out, overwrite)  # Another run may have taken it meanwhile.
    except OSError as error:
        raise InputError(f"{out} could not be written ({error}). Choose another place with --out.") from error


def _require_free_name(out: Path, overwrite: bool) -> None:
    if out.exists() and not overwrite:
        raise InputError(f"{out} exists. Choose another name, or pass --overwrite.")


def _require_room(out: Path, count: int, size: int) -> None:
    needed = count * size * size * 4
    free = shutil.disk_usage(next(folder for folder in out.absolute().parents if folder.exists())).free
    cost = f"{count:,} images at {size}×{size} take {needed / 1e6:,.1f} MB"
    if needed + SPARE_BYTES > free:
        raise InputError(
            f"{cost}, but the disk of {out} has {free / 1e6:,.1f} MB free. Make room, or change --out or --size."
        )
    print(f"Packing into {out}: {cost}.", file=sys.stderr)


def _view(dataset: Dataset, row_of: dict[str, int]) -> View:
    return View(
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
    views: dict[str, View | str],
    size: int,
    options: LabelOptions,
) -> None:
    import h5py

    rows: list[Row] = []
    with h5py.File(path, "w", locking=False) as file:
        file.attrs.update(format=FORMAT, version=VERSION, benchmark=source.name)
        all_images = file.create_dataset("images", (len(samples), size, size, 3), np.uint8)
        all_labels = file.create_dataset("labels", (len(samples), size, size), np.uint8)
        decoded = in_threads(lambda sample: sample.read(size), samples, f"Packing {source.name}")
        for row, (sample, (image, labels)) in enumerate(zip(samples, decoded, strict=True)):
            all_images[row], all_labels[row] = image, labels
            rows.append(Row(id=sample.id, classes=list(sample.classes), checksum=checksum(image, labels)))
        index = Index(
            splits=list(source.splits), folds=list(source.folds), label_options=options, rows=rows, views=views
        )
        file["index"] = np.frombuffer(json.dumps(index, default=asdict).encode(), np.uint8)
