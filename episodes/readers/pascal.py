"""PASCAL-5i: VOC 2012, with SBD's further masks where they are present."""

import functools
import re
from collections import defaultdict
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from episodes.dataset import Dataset, Sample, Skipped, Split
from episodes.errors import InputError
from episodes.files.locate import Listing
from episodes.files.threads import in_threads
from episodes.readers.labels import keep_classes
from episodes.readers.lists import OfficialList, read_entries
from episodes.readers.pairs import Pair, read_pair
from episodes.readers.pascal_files import CLASSES, find_sbd, locate_files, read_class_indices
from episodes.readers.reader import Reader, count_notes, list_classes_shown

CLASSES_PER_FOLD = 5
ALL_CLASSES_FOLD = 4
CHECKSUMS = {
    "trn/fold0": ("40fded8be6afbc4b70953277f2a178af8055cddd4e73fb4646b7bf19704b9da2", "56f1077d1a038706"),
    "trn/fold1": ("558167c3c6fea0cda1bb7c7a275e66d5de7bc13cbc97e00c5872ac84d5f0954e", "059e68b77ccb063d"),
    "trn/fold2": ("d07e35f4a4ae95774c619bafb57d65d682dbd5b9f33c7f71a4f5cef8e3f99609", "300737dd2f677e6e"),
    "trn/fold3": ("ffe09100c0c4d9c19d074a33b0f29fe5a89a730579ba39a9f9e908186298ac17", "6f3288999cc74c0b"),
    "val/fold0": ("748e2f4732ac502cb3aa1f3768936b394bd7ba4e611ac5bf959291a268e249df", "4cfffe61d9c781ab"),
    "val/fold1": ("afce1929e4dacbc13c07f9a26d4ce7738d415e1b18443fe173e58303836f5c14", "4dda1398785dab4c"),
    "val/fold2": ("50b1f5218e8f882ca65d85da5be230b978a70067e9b3e0e9fca1528f546bd7fb", "cc82bc070ced0231"),
    "val/fold3": ("c3825d7c52d1608d4c62c5b85d6ef3f74cf5898032bc068a94c971df17bdf71a", "d4409874270e3b68"),
}
PAIR_LISTS = {name: OfficialList(f"splits/pascal/{name}.txt", *sums) for name, sums in CHECKSUMS.items()}
VAL_IDS = Path("ImageSets/Segmentation/val.txt")

ClassesById = dict[str, set[str]]


@dataclass(frozen=True, kw_only=True)
class PascalSample(Sample):
    pair: Pair

    def read(self, size: int | None) -> tuple[np.ndarray, np.ndarray]:
        image, labels = read_pair(self.pair, read_class_indices(self.pair.mask), size)
        return image, keep_classes(labels, CLASSES, self.classes)


def recognize(listing: Listing) -> str | None:
    folders = set(listing.folders)
    if "JPEGImages" not in folders or re.fullmatch(r"VOC20(0\d|1[01])", listing.path.resolve().name):
        return None
    if "SegmentationClassAug" in folders:
        return "prepared, with SegmentationClassAug"
    if {"SegmentationClass", "ImageSets"} <= folders:
        return "download, with SBD" if find_sbd(listing.path) else "download, without SBD"
    return None


def fold_classes(split: Split, fold: int) -> tuple[str, ...]:
    """Validation uses the training classes, so that choosing a checkpoint never touches the test classes."""
    if fold == ALL_CLASSES_FOLD:
        return CLASSES
    return tuple(name for i, name in enumerate(CLASSES) if (i // CLASSES_PER_FOLD == fold) == (split == "test"))


def read(folder: Path, split: Split, fold: int) -> Dataset:
    images, masks = locate_files(folder)
    wanted = fold_classes(split, fold)
    classes_of, notes = _read_listed_pairs(folder, split) or _derive_pairs(folder, split, masks)
    samples: list[Sample] = []
    skipped: list[Skipped] = []
    for image, shown in sorted(classes_of.items()):
        if not (classes := tuple(name for name in wanted if name in shown)):
            continue
        if image not in images:
            skipped.append(Skipped(image, "no image file"))
        elif image not in masks:
            skipped.append(Skipped(image, "an image with no mask (most training masks are SBD's)"))
        else:
            pair = Pair(Path(*images[image]), Path(*masks[image]))
            samples.append(PascalSample(id=image, classes=classes, pair=pair))
    return Dataset(
        name="pascal",
        classes=list_classes_shown(samples, wanted),
        samples=tuple(samples),
        queries="images",
        skipped=tuple(skipped),
        notes=count_notes(len(samples), len(samples) + len(skipped), f"{split} images") + notes,
    )


def _read_listed_pairs(folder: Path, split: Split) -> tuple[ClassesById, tuple[str, ...]] | None:
    """The classes for which the lists name each of the split's images, or None if a list cannot be had."""
    parts: dict[str, ClassesById] = {"trn": defaultdict(set), "val": defaultdict(set)}
    notes: tuple[str, ...] = ()
    needed = "trn" if split == "train" else "val"
    for name, official in PAIR_LISTS.items():
        part = name.partition("/")[0]
        if part not in (needed, "val"):
            continue
        if (path := official.find(folder)) is None:
            return None
        entries = read_entries(path)
        notes += official.notes(entries) if part == needed else ()
        for entry in entries:
            image, _, number = entry.rpartition("__")
            if not (image and number.isdecimal() and 1 <= int(number) <= len(CLASSES)):
                raise InputError(f"{path} has the line {entry!r}. Each must read <image id>__<class from 1 to 20>.")
            parts[part][image].add(CLASSES[int(number) - 1])
    if split != "train":
        return parts["val"], notes
    held_out = {*parts["val"], *(read_entries(folder / VAL_IDS) if (folder / VAL_IDS).is_file() else ())}
    return {image: classes for image, classes in parts["trn"].items() if image not in held_out}, notes


def _derive_pairs(
    folder: Path, split: Split, masks: dict[str, tuple[Path, str]]
) -> tuple[ClassesById, tuple[str, ...]]:
    """The classes that each mask shows. SBD's own lists are not used: its training half holds VOC's val images."""
    advice = PAIR_LISTS["trn/fold0"].advice(folder) + ", and likewise fold0 to fold3 of both trn and val"
    if not (folder / VAL_IDS).is_file():
        raise InputError(
            f"{folder / VAL_IDS} is missing and PASCAL-5i's lists could not be downloaded, so the held-out images "
            f"are unknown. Restore that file from the VOC download, or {advice}."
        )
    held_out = set(read_entries(folder / VAL_IDS))
    ids = sorted(masks.keys() - held_out if split == "train" else held_out & masks.keys())
    note = f"pairs are derived from the masks, small objects included, as the official lists could not be had; {advice}"
    paths = [Path(*masks[image]) for image in ids]
    shown = in_threads(lambda path: _read_classes(path, path.stat().st_mtime_ns), paths, "Reading PASCAL's masks")
    return dict(zip(ids, map(set, shown), strict=True)), (note,)


@functools.cache  # Every split and fold asks about the same masks.
def _read_classes(mask: Path, modified: int) -> tuple[str, ...]:
    counts = np.bincount(read_class_indices(mask).ravel(), minlength=len(CLASSES) + 1)
    return tuple(name for name, count in zip(CLASSES, counts[1:], strict=False) if count)


READER = Reader(
    layouts=(
        "VOCdevkit/VOC2012/{JPEGImages,SegmentationClass,ImageSets}, and for SBD benchmark_RELEASE/dataset/{img,cls}",
        "VOCdevkit/VOC2012/{JPEGImages,SegmentationClassAug}",
    ),
    recognize=recognize,
    read=read,
    splits=("train", "val", "test"),
    folds=(0, 1, 2, 3, ALL_CLASSES_FOLD),
)
