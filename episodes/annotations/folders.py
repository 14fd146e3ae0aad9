"""An `images/` folder beside a `masks/` folder."""

from collections import defaultdict
from collections.abc import Mapping
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, field
from pathlib import Path

import numpy as np
from tqdm import tqdm

from episodes.annotations.base import (
    IMAGE_FOLDERS,
    Annotated,
    AnnotatedSample,
    Options,
    build_dataset,
    folders_named,
    sample_id,
)
from episodes.dataset import IGNORE, Skipped
from episodes.errors import InputError
from episodes.files.listing import IMAGE_SUFFIXES, files_ending, image_files, name_key
from episodes.images import image_shape
from episodes.masks import check_same_shape
from episodes.masks.class_names import Names, is_class, read_names
from episodes.masks.encoding import Survey, decide_encoding
from episodes.masks.label_maps import read_keys, relabel

LAYOUT = "folders:  images/<name>.jpg and masks/<name>.png, with an optional classes.txt"
SPARE_MASK = "no image has this mask's name"

_MASK_FOLDERS = ("masks", "mask", "labels", "annotations")
_MASK_WORDS = ("mask", "masks", "segmentation", "seg", "label", "labels", "gt")
_MASK_ENDINGS = (*(gap + word for word in _MASK_WORDS for gap in "_-. "), *sorted(IMAGE_SUFFIXES))
_NAME_FILES = ("classes.txt", "class_names.txt")
_THREADS = 4


@dataclass(frozen=True, kw_only=True)
class MaskSample(AnnotatedSample):
    mask: Path
    table: Mapping[int, int] = field(hash=False)

    def read_labels(self) -> np.ndarray:
        return relabel(*read_keys(self.mask, str(self.mask)), self.table)


def matches(path: Path) -> bool:
    return bool(folders_named(path, IMAGE_FOLDERS) and _mask_folder(path))


def read(path: Path, options: Options) -> Annotated:
    image_folder, pairs, spare_masks = list_pairs(path)
    options.check_count(len(pairs), path)
    names_file = find_names_file(path)
    names = read_names(names_file) if names_file else Names()
    with ThreadPoolExecutor(_THREADS) as pool:
        surveyed = pool.map(_survey, pairs.keys(), pairs.values())
        surveys = list(tqdm(surveyed, "Checking masks", len(pairs), leave=False, delay=2, disable=None))
    encoding = decide_encoding(surveys, options.labels.ignore_index, names, options.zero_is_class)

    samples = []
    for (image, mask), table in zip(pairs.items(), encoding.tables, strict=True):
        shown = sorted(set(table.values()) - {0, IGNORE})
        own = {key: shown.index(label) + 1 if label in shown else label for key, label in table.items()}
        classes = tuple(encoding.classes[label - 1] for label in shown)
        samples.append(
            MaskSample(id=sample_id(image, image_folder), classes=classes, image=image, mask=mask, table=own)
        )
    skipped = [Skipped(str(mask), SPARE_MASK) for mask in spare_masks]
    files = (*pairs, *pairs.values(), *spare_masks, *([names_file] if names_file else []))
    dataset = build_dataset(path, encoding.classes, samples, skipped)
    return Annotated(dataset, encoding.values, encoding.colours, files, _unshown(names, dataset.classes, options))


def _unshown(names: Names, classes: tuple[str, ...], options: Options) -> tuple[str, ...]:
    by_index = [name for index, name in names.by_index.items() if index not in (0, options.labels.ignore_index)]
    named = [*by_index, *names.by_colour.values()]
    if set(named).isdisjoint(classes):  # Plain names were not matched to colours, so nothing is known of them.
        return ()
    return tuple(name for name in dict.fromkeys(named) if is_class(name) and name not in classes)


def list_pairs(path: Path) -> tuple[Path, dict[Path, Path], list[Path]]:
    """The folder of images, each image's mask, and the masks that are left over."""
    image_folder = folders_named(path, IMAGE_FOLDERS)[0]
    return image_folder, *_pair(image_folder, _mask_folder(path) or path)


def _mask_folder(path: Path) -> Path | None:
    return next((folder for folder in folders_named(path, _MASK_FOLDERS) if image_files(folder, recursive=True)), None)


def find_names_file(path: Path) -> Path | None:
    for folder in (path, path.resolve().parent):
        for file in files_ending(folder, (".txt",)):
            if name_key(file.name) in _NAME_FILES:
                return file
    return None


def _pair(image_folder: Path, mask_folder: Path) -> tuple[dict[Path, Path], list[Path]]:
    images: dict[str, Path] = {}
    for image in image_files(image_folder, recursive=True):
        if (twin := images.setdefault(name_key(sample_id(image, image_folder)), image)) != image:
            raise InputError(f"{twin} and {image} have the same name, so they would share a mask. Rename one.")
    if not images:
        raise InputError(f"{image_folder} holds no images. Put an image there for each mask in {mask_folder}.")

    masks: dict[str | None, list[Path]] = defaultdict(list)
    for mask in image_files(mask_folder, recursive=True):
        key = name_key(sample_id(mask, mask_folder))
        stems = (key.removesuffix(ending) for ending in ("", *_MASK_ENDINGS))
        masks[next((stem for stem in stems if stem in images), None)].append(mask)
    for key, image in images.items():
        if not masks[key]:
            raise InputError(
                f"{image} has no mask. Add {mask_folder / sample_id(image, image_folder)}.png "
                "(all black if the image shows no class), or move the image away."
            )
        if len(masks[key]) > 1:
            raise InputError(f"{image} has two masks, {masks[key][0]} and {masks[key][1]}. Keep one.")
    return {image: masks[key][0] for key, image in images.items()}, masks[None]


def _survey(image: Path, mask: Path) -> Survey:
    check_same_shape(image_shape(image), image_shape(mask), image, mask)
    return read_keys(mask, str(mask))[1]
