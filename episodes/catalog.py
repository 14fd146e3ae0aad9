"""Opening a data set by name, from its folder, a folder above it, or a packed file."""

from pathlib import Path

from episodes.dataset import Dataset, Split
from episodes.errors import InputError
from episodes.label_options import DEFAULT_LABEL_OPTIONS, LabelOptions
from episodes.readers.custom import CUSTOM
from episodes.readers.folders import NAMES, benchmark_folders, find_folder, not_found, require_known
from episodes.readers.reader import DEFAULT_FOLD
from episodes.readers.source import Source
from episodes.readers.table import READERS
from episodes.store import is_packed_name, open_store, packed_files

CDFSS = ("deepglobe", "isic", "lung", "fss")


def open_dataset(
    benchmark: str,
    datapath: Path,
    split: Split = "test",
    fold: int = DEFAULT_FOLD,
    options: LabelOptions = DEFAULT_LABEL_OPTIONS,
) -> Dataset:
    """One split of a data set, never empty. Only `pascal` has folds, and only `custom` heeds `options`."""
    return find_source(benchmark, datapath, options).open(split, fold)


def find_benchmarks(datapath: Path) -> list[str]:
    """The benchmarks under `datapath`; failing those, `custom` if it is annotated data itself."""
    datapath = Path(datapath).expanduser()
    if is_packed_name(datapath):
        return [open_store(datapath).name]
    found = {*packed_files(datapath).values(), *benchmark_folders(datapath, list(READERS))}
    if benchmarks := [name for name in READERS if name in found]:
        return benchmarks
    return [CUSTOM] if CUSTOM in found or find_folder(CUSTOM, datapath) else []


def find_source(benchmark: str, datapath: Path, options: LabelOptions = DEFAULT_LABEL_OPTIONS) -> Source:
    """The original files come first. A packed file is read if `datapath` names it, or holds nothing else."""
    require_known(benchmark)
    datapath = Path(datapath).expanduser()
    if is_packed_name(datapath):
        store = open_store(datapath, options)
        if store.name != benchmark:
            raise InputError(f"{datapath} holds {store.name}, not {benchmark}. Pass --benchmark {store.name}.")
        return store
    if originals := find_folder(benchmark, datapath, options):
        return originals
    packed = [path for path, holds in packed_files(datapath).items() if holds == benchmark]
    if len(packed) > 1:
        raise InputError(f"{' and '.join(map(str, packed))} each hold {benchmark}. Point --datapath at one of them.")
    if not packed:
        raise nothing_found(datapath, benchmark)
    return open_store(packed[0], options)


def pack_notice(dataset: Dataset, datapath: Path) -> str:
    """What a run says when its data set comes from a packed file."""
    where = datapath if is_packed_name(datapath) else f"in {datapath}"
    return f"{dataset.name}: reading the pack {where}, whose images were resized to {dataset.stored_size} px."


def nothing_found(datapath: Path, benchmark: str | None = None) -> InputError:
    """The error for a folder without `benchmark`, or without any data set: expected layouts, and unusable files."""
    refused = [str(holds) for holds in packed_files(datapath).values() if isinstance(holds, InputError)]
    return InputError("\n".join([str(not_found([benchmark] if benchmark else NAMES, datapath)), *refused[:3]]))
