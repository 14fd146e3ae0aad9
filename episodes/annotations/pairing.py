"""Which mask file belongs to which image, and which file names the classes."""

from collections import defaultdict
from pathlib import Path

from episodes.annotations.base import IMAGE_FOLDERS, folders_named, sample_id
from episodes.errors import InputError
from episodes.files.listing import IMAGE_SUFFIXES, files_ending, image_files, name_key

LAYOUT = "folders:  images/<name>.jpg and masks/<name>.png, with an optional classes.txt"
SPARE_MASK = "no image has this mask's name"

_MASK_FOLDERS = ("masks", "mask", "labels", "annotations")
_MASK_WORDS = ("mask", "masks", "segmentation", "seg", "label", "labels", "gt")
_MASK_ENDINGS = (*(gap + word for word in _MASK_WORDS for gap in "_-. "), *sorted(IMAGE_SUFFIXES))
_NAME_FILES = ("classes.txt", "class_names.txt")


def matches(path: Path) -> bool:
    return bool(folders_named(path, IMAGE_FOLDERS) and _mask_folder(path))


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
