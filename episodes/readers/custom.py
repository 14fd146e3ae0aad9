"""A user's own annotated data, divided into splits."""

import functools
import hashlib
from collections import Counter
from collections.abc import Callable
from dataclasses import replace
from pathlib import Path

from episodes.annotations import FORMATS, is_annotated, read_annotated
from episodes.dataset import Dataset, Sample, Split
from episodes.files.locate import list_folder
from episodes.label_options import LabelOptions
from episodes.readers.reader import DEFAULT_FOLD, MissingSplitError, classes_shown
from episodes.readers.source import Source

CUSTOM = "custom"
LAYOUTS = (*(layout.LAYOUT for layout in FORMATS), "or train/, val/ and test/, each holding one of those")
SPLIT_OF_FOLDER: dict[str, Split] = {
    "train": "train",
    "val": "val",
    "valid": "val",
    "validation": "val",
    "test": "test",
}
VAL_SHARE = 0.2
# A query and one support.
EPISODE_IMAGES = 2


def custom_source(path: Path, options: LabelOptions) -> Source | None:
    """The annotated data at `path` itself, if there is any."""
    folders = split_folders(path, is_annotated)
    if not folders and not is_annotated(path):
        return None

    @functools.cache
    def whole(folder: Path) -> Dataset:
        dataset = read_annotated(folder, options).dataset
        prefix = "" if folder == path else f"{folder.name}/"  # train/1.png and test/1.png are different images.
        samples = tuple(replace(sample, id=prefix + sample.id) for sample in dataset.samples)
        # Not the folder's name: a user's "isic" folder must not pass for the benchmark.
        return replace(dataset, name=CUSTOM, samples=samples, classes=classes_shown(samples, dataset.classes))

    def read(split: Split, fold: int) -> Dataset:
        folder, is_divided = folder_of(split, path, folders)
        return divide(whole(folder))[split] if is_divided else whole(folder)

    layout = f"your own data, in {', '.join(f'{folder.name}/' for folder in folders.values()) or 'one piece'}"
    return Source(
        name=CUSTOM, path=path, layout=layout, splits=("train", "val", "test"), folds=(DEFAULT_FOLD,), read=read
    )


def split_folders(path: Path, holds_data: Callable[[Path], bool]) -> dict[Split, Path]:
    return {
        SPLIT_OF_FOLDER[name.lower()]: path / name
        for name in list_folder(path).folders
        if name.lower() in SPLIT_OF_FOLDER and holds_data(path / name)
    }


def folder_of(split: Split, path: Path, folders: dict[Split, Path]) -> tuple[Path, bool]:
    """The folder that holds a split, and whether train and val share it."""
    if not folders:
        return path, split != "test"
    if split != "test" and "train" in folders and "val" not in folders:
        return folders["train"], True
    if split not in folders:
        raise MissingSplitError(
            f"{path} has no {split} folder with annotations. Add one, or point --datapath at one of its "
            f"subfolders, such as {next(iter(folders.values()))}, to use all of that."
        )
    return folders[split], False


def divide(dataset: Dataset) -> dict[Split, Dataset]:
    """About 80% train and 20% val, by a hash of the ids.

    A class gets at least an episode's worth of val images if that leaves every class as many for training.
    """
    shuffled = sorted(dataset.samples, key=lambda sample: hashlib.sha256(sample.id.encode(errors="replace")).digest())
    total = Counter(name for sample in shuffled for name in sample.classes)
    in_val: Counter[str] = Counter()
    val_ids: set[str] = set()

    def can_spare(sample: Sample) -> bool:
        return all(total[name] - in_val[name] > EPISODE_IMAGES for name in sample.classes)

    for name in sorted(total, key=lambda name: (total[name], name)):
        wanted = max(EPISODE_IMAGES, round(VAL_SHARE * total[name])) if total[name] >= 2 * EPISODE_IMAGES else 0
        for sample in shuffled:
            if in_val[name] >= wanted:
                break
            if name in sample.classes and sample.id not in val_ids and can_spare(sample):
                val_ids.add(sample.id)
                in_val.update(sample.classes)

    def part(is_val: bool) -> Dataset:
        samples = tuple(sample for sample in dataset.samples if (sample.id in val_ids) == is_val)
        return replace(dataset, samples=samples, classes=classes_shown(samples, dataset.classes))

    return {"train": part(False), "val": part(True)}
