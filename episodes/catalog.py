"""Opening a data set by name, from its folder, a folder above it, or a packed file."""

import os
from collections.abc import Sequence
from pathlib import Path

from episodes.dataset import Dataset, Split
from episodes.errors import InputError
from episodes.label_options import DEFAULT_LABEL_OPTIONS, LabelOptions
from episodes.option_names import spell_option
from episodes.readers.closed_set.dataset import ClosedSet
from episodes.readers.closed_set.folder import find_mask_folders, open_mask_folder
from episodes.readers.closed_set.table import ClassTable
from episodes.readers.custom import CUSTOM
from episodes.readers.folders import NAMES, benchmark_folders, find_folder, not_found, require_known
from episodes.readers.reader import DEFAULT_FOLD
from episodes.readers.source import Source, require_split
from episodes.readers.streets.classes import STREET_CLASSES
from episodes.readers.streets.finding import CLOSED_SETS, explain_layouts, find_streets
from episodes.readers.streets.reading import open_street
from episodes.readers.streets.table import STREETS
from episodes.readers.table import READERS
from episodes.store import Store, is_packed_name, list_packed_files, open_store
from episodes.store.closed_set import open_packed_set

CDFSS = ("deepglobe", "isic", "lung", "fss")
# Enough of them to act on, and few enough to read.
FOLDERS_LISTED, REFUSALS_LISTED = 10, 3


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
    found = {*list_packed_files(datapath).values(), *benchmark_folders(datapath, list(READERS))}
    if benchmarks := [name for name in READERS if name in found]:
        return benchmarks
    return [CUSTOM] if CUSTOM in found or find_folder(CUSTOM, datapath) else []


def find_source(benchmark: str, datapath: Path, options: LabelOptions = DEFAULT_LABEL_OPTIONS) -> Source:
    """The original files come first. A packed file is read if `datapath` names it, or holds nothing else."""
    if benchmark in STREETS:
        raise InputError(f"{benchmark} is data for closed-set networks. Use it with `fewshot closed-set`.")
    require_known(benchmark)
    datapath = Path(datapath).expanduser()
    originals = None if is_packed_name(datapath) else find_folder(benchmark, datapath, options)
    if source := originals or find_store(benchmark, datapath, options):
        return source
    raise nothing_found(datapath, benchmark)


def find_store(benchmark: str, datapath: Path, options: LabelOptions) -> Store | None:
    """The packed file that `datapath` is, or else the one of `benchmark` that it holds."""
    if is_packed_name(datapath):
        store = open_store(datapath, options)
        if store.name != benchmark:
            fix = spell_option("benchmark", store.name)
            raise InputError(f"{datapath} holds {store.name}, not {benchmark}. Pass {fix}.")
        return store
    packed = [path for path, holds in list_packed_files(datapath).items() if holds == benchmark]
    if len(packed) > 1:
        listed = " and ".join(map(str, packed))
        raise InputError(f"{listed} each hold {benchmark}. Point {spell_option('datapath')} at one of them.")
    return open_store(packed[0], options) if packed else None


def choose_benchmarks(names: Sequence[str], datapath: Path) -> list[str]:
    """`names` with cdfss spelled out, or else all that `datapath` holds."""
    chosen = [each for name in names for each in (CDFSS if name.lower() == "cdfss" else [name.lower()])]
    chosen = chosen or find_benchmarks(datapath)
    if not chosen:
        raise nothing_found(datapath)
    return list(dict.fromkeys(chosen))


def choose_one_benchmark(datapath: Path, preferred: str | None = None) -> str:
    found = choose_benchmarks((), datapath)
    if preferred and preferred in found:
        return preferred
    if len(found) > 1:
        raise InputError(f"{datapath} holds {', '.join(found)}. Choose one with {spell_option('benchmark')}.")
    return found[0]


def open_closed_set(
    datapath: str | os.PathLike,
    split: Split,
    benchmark: str | None = None,
    options: LabelOptions = DEFAULT_LABEL_OPTIONS,
    table: ClassTable | None = None,
) -> ClosedSet:
    """One split for a closed-set network, labelled by its `table` if it has one. Only `custom` heeds `options`."""
    require_split(split)
    if benchmark not in (None, *CLOSED_SETS):
        raise InputError(f"There is no benchmark {benchmark!r}. Choose one of {', '.join(CLOSED_SETS)}.")
    path = Path(datapath).expanduser()
    if streets := find_streets(path, benchmark):
        name = _require_one(list(streets), path)
        return open_street(name, streets[name], split, table or STREET_CLASSES)
    folders = find_mask_folders(path) if benchmark in (None, CUSTOM) else []
    if len(folders) > 1:
        heading = f"{path} holds {len(folders)} labelled folders. Point {spell_option('datapath')} at one:"
        raise InputError("\n  ".join([heading, *map(str, folders[:FOLDERS_LISTED])]))
    if folders:
        return open_mask_folder(folders[0], split, options, table)
    packed = [benchmark] if benchmark else _find_packed_sets(path)
    if packed and (store := find_store(_require_one(packed, path), path, options)):
        return open_packed_set(store, split, table)
    raise explain_layouts(path, benchmark)


def find_closed_sets(datapath: str | os.PathLike) -> list[str]:
    """The street benchmarks under `datapath`; failing those, `custom` for images with masks; failing that, packs."""
    path = Path(datapath).expanduser()
    if streets := find_streets(path):
        return list(streets)
    return [CUSTOM] if find_mask_folders(path) else _find_packed_sets(path)


def _find_packed_sets(path: Path) -> list[str]:
    if is_packed_name(path):
        return [open_store(path).name]
    held = list_packed_files(path).values()
    return [name for name in CLOSED_SETS if name in held]


def _require_one(names: list[str], path: Path) -> str:
    if len(names) > 1:
        choice = f"Choose one with {spell_option('benchmark')}: {', '.join(names)}"
        raise InputError(f"{path} holds several data sets. {choice}.")
    return names[0]


def pack_notice(dataset: Dataset, datapath: Path) -> str:
    """What a run says when its data set comes from a packed file."""
    where = datapath if is_packed_name(datapath) else f"in {datapath}"
    return f"{dataset.name}: reading the pack {where}, whose images were resized to {dataset.stored_size} px."


def nothing_found(datapath: Path, benchmark: str | None = None) -> InputError:
    """The error for a folder without `benchmark`, or without any data set: expected layouts, and unusable files."""
    refused = [str(holds) for holds in list_packed_files(datapath).values() if isinstance(holds, InputError)]
    return InputError(
        "\n".join([str(not_found([benchmark] if benchmark else NAMES, datapath)), *refused[:REFUSALS_LISTED]])
    )
