"""A user's own annotated data, divided into splits."""

import functools
import hashlib
from collections import Counter
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass, replace
from pathlib import Path

from episodes import annotations
from episodes.annotations import Annotated, is_annotated, pairing, read_annotated, yolo
from episodes.annotations.intensity_scales import apply_joint_scale
from episodes.annotations.splits import find_coco_splits, find_yolo_splits, split_folders
from episodes.dataset import Dataset, Sample, Split
from episodes.errors import InputError
from episodes.label_options import LabelOptions
from episodes.option_names import spell_option
from episodes.readers.reader import DEFAULT_FOLD, MissingSplitError, list_classes_shown
from episodes.readers.source import Source

CUSTOM = "custom"
LAYOUTS = (*annotations.LAYOUTS, "or train/, val/ and test/, each holding one of those")
VAL_SHARE = 0.2
# A query and one support.
EPISODE_IMAGES = 2


@dataclass(frozen=True, kw_only=True)
class CustomSource(Source):
    reading_notes: Callable[[], list[str]]
    """What was decided while reading the labels."""


def find_custom_source(path: Path, options: LabelOptions) -> Source | None:
    """The annotated data at `path` itself, if there is any."""
    path = yolo.find_export_folder(path)
    parts = _find_parts(path)
    if not parts and not is_annotated(path):
        return None

    @functools.cache
    def read_part(part: Path) -> Annotated:
        return read_annotated(part, options)

    def readable_parts() -> list[Annotated]:
        found = []
        for part in parts.values() or [path]:
            with suppress(InputError):  # A fault in one split is reported when that split is opened.
                found.append(read_part(part))
        return found

    @functools.cache
    def whole(part: Path) -> Dataset:
        annotated = read_part(part)
        if annotated.scale and len(parts) > 1:
            annotated = apply_joint_scale(annotated, readable_parts())
        # train/1.png and test/1.png are different images.
        return _as_custom(annotated.dataset, prefix="" if part == path else f"{part.name}/")

    def read(split: Split, fold: int) -> Dataset:
        part, is_divided = folder_of(split, path, parts)
        return divide(whole(part))[split] if is_divided else whole(part)

    names = [part.name if part.is_file() else f"{part.name}/" for part in parts.values()]
    return CustomSource(
        name=CUSTOM,
        path=path,
        layout=f"your own data, in {', '.join(names) or 'one piece'}",
        splits=("train", "val", "test"),
        folds=(DEFAULT_FOLD,),
        read=read,
        reading_notes=lambda: [note for annotated in readable_parts() for note in annotated.notes],
    )


def _as_custom(dataset: Dataset, prefix: str) -> Dataset:
    samples = tuple(replace(sample, id=prefix + sample.id) for sample in dataset.samples)
    # Not the folder's name: a user's "isic" folder must not pass for the benchmark.
    return replace(dataset, name=CUSTOM, samples=samples, classes=list_classes_shown(samples, dataset.classes))


def _find_parts(path: Path) -> dict[Split, Path]:
    """The folder or file of each split, if the data is divided already."""
    if parts := split_folders(path, is_annotated):
        return parts
    if pairing.matches(path):  # Masks come before any other labels beside them.
        return {}
    return find_coco_splits(path) or find_yolo_splits(path)


def folder_of(split: Split, path: Path, folders: dict[Split, Path]) -> tuple[Path, bool]:
    """The folder that holds a split, and whether train and val share it."""
    if not folders:
        return path, split != "test"
    if split != "test" and "train" in folders and "val" not in folders:
        return folders["train"], True
    if split not in folders:
        raise MissingSplitError(
            f"{path} has no {split} folder with annotations. Add one, or point {spell_option('datapath')} at "
            f"one of its parts, such as {next(iter(folders.values()))}, to use all of that."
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
        return replace(dataset, samples=samples, classes=list_classes_shown(samples, dataset.classes))

    return {"train": part(False), "val": part(True)}
