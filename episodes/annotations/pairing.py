"""Which mask file belongs to which image, and which file names the classes."""

from collections import defaultdict
from collections.abc import Container
from dataclasses import dataclass
from pathlib import Path

from episodes.annotations.base import IMAGE_FOLDERS, find_subfolders, has_keys, index_images, list_json_files, sample_id
from episodes.errors import InputError
from episodes.files.listing import IMAGE_SUFFIXES, files_ending, image_files, name_key, real_path

LAYOUT = "folders:  images/<name>.jpg and masks/<name>.png, with an optional classes.txt"
SPARE_MASK = "no image has this mask's name"

_MASK_FOLDERS = ("masks", "mask", "labels", "annotations")
# LabelMe's converter has kept arrays in the first, and pictures in the second.
_VOC_MASK_FOLDERS = ("segmentationclass", "segmentationclasspng")
_MASK_WORDS = ("mask", "masks", "segmentation", "seg", "label", "labels", "gt")
_MASK_ENDINGS = tuple(gap + word for word in _MASK_WORDS for gap in "_-. ")
# The first of these that a folder holds is read.
_NAME_FILES = ("classes.txt", "class_names.txt", "labelmap.txt", "_classes.csv", "classes.csv", "classes.tsv")


@dataclass(frozen=True)
class _Layout:
    images: Path
    masks: Path
    is_export: bool
    """A tool exports the images that nobody has labelled too, so there an image with no mask is no mistake."""


@dataclass(frozen=True)
class Pairing:
    image_folder: Path
    pairs: dict[Path, Path]
    """Each image's mask."""
    spare_masks: list[Path]
    unannotated: list[Path]
    """The images of an export that have no mask."""


def matches(path: Path) -> bool:
    return _find_layout(path) is not None


def pair_files(path: Path) -> Pairing:
    layout = _find_layout(path)
    if layout is None:
        raise InputError(f"{path} holds no images with masks. Expected {LAYOUT}.")
    pictures, mask_files = _list_files(layout)
    images = index_images(layout.images, pictures)
    if not images:
        raise InputError(f"{layout.images} holds no images. Put an image there for each mask in {layout.masks}.")

    masks: dict[str | None, list[Path]] = defaultdict(list)
    for mask in mask_files:
        key = name_key(sample_id(mask, layout.masks))
        endings = _MASK_ENDINGS if layout.masks == layout.images else ("", *_MASK_ENDINGS, *sorted(IMAGE_SUFFIXES))
        masks[_find_image_key(key, endings, images)].append(mask)
    pairs, unannotated = {}, []
    for key, image in images.items():
        if len(masks[key]) > 1:
            raise InputError(f"{image} has two masks, {masks[key][0]} and {masks[key][1]}. Keep one.")
        if masks[key]:
            pairs[image] = masks[key][0]
        else:
            unannotated.append(image)
    if unannotated and not (layout.is_export and pairs):
        raise _missing_mask_error(unannotated[0], layout, masks[None])
    return Pairing(layout.images, pairs, masks[None], unannotated)


def find_names_file(path: Path) -> Path | None:
    for folder in (path, real_path(path).parent):
        present = {name_key(file.name): file for file in files_ending(folder, (".txt", ".csv", ".tsv"))}
        for name in _NAME_FILES:
            if name in present:
                return present[name]
    return None


def _find_layout(path: Path) -> _Layout | None:
    if not path.is_dir():
        return None
    if (images := find_subfolders(path, IMAGE_FOLDERS)) and (masks := _find_mask_folder(path, _MASK_FOLDERS)):
        return _Layout(images[0], masks, is_export=False)
    if masks := _find_mask_folder(path, _VOC_MASK_FOLDERS):
        images = find_subfolders(path, ("jpegimages", *IMAGE_FOLDERS))
        return _Layout(images[0] if images else path / "JPEGImages", masks, is_export=True)
    # Beside LabelMe or COCO files, masks are copies that were made from those.
    if _list_masks_beside_images(path) and not any(map(_has_outlines, list_json_files(path))):
        return _Layout(path, path, is_export=True)
    return None


def _has_outlines(file: Path) -> bool:
    return has_keys(file, "shapes") or has_keys(file, "annotations")


def _find_mask_folder(path: Path, names: tuple[str, ...]) -> Path | None:
    for folder in find_subfolders(path, names):
        if image_files(folder, recursive=True) and not _is_panoptic(folder):
            return folder
    return None


def _is_panoptic(folder: Path) -> bool:
    """The pictures of panoptic COCO look like masks, but their colours stand for objects, not for classes."""
    return any(has_keys(file, "segments_info") for file in files_ending(folder, (".json",)))


def _list_masks_beside_images(folder: Path) -> list[Path]:
    """The files named like another and then `_mask` or the like."""
    files = image_files(folder)
    stems = {name_key(file.stem) for file in files}
    return [file for file in files if _find_image_key(name_key(file.stem), _MASK_ENDINGS, stems)]


def _list_files(layout: _Layout) -> tuple[list[Path], list[Path]]:
    """The images and the masks."""
    if layout.images != layout.masks:
        images = image_files(layout.images, recursive=True) if layout.images.is_dir() else []
        return images, image_files(layout.masks, recursive=True)
    files = image_files(layout.images)
    paired = set(_list_masks_beside_images(layout.images))
    masks = {file for file in files if file in paired or name_key(file.stem).endswith("_mask")}
    return [file for file in files if file not in masks], [file for file in files if file in masks]


def _find_image_key(mask_key: str, endings: tuple[str, ...], images: Container[str]) -> str | None:
    stems = (mask_key.removesuffix(ending) for ending in endings if mask_key.endswith(ending))
    return next((stem for stem in stems if stem in images), None)


def _missing_mask_error(image: Path, layout: _Layout, spare_masks: list[Path]) -> InputError:
    wanted = f"{layout.masks / sample_id(image, layout.images)}.png"
    if spare_masks:
        return InputError(
            f"{image} has no mask, and no image has the name of the mask {spare_masks[0]}. "
            f"Name each mask after its image, such as {wanted}, with all of the image's classes in that one file."
        )
    return InputError(
        f"{image} has no mask. Add {wanted} (all black if the image shows no class), or move the image away."
    )
