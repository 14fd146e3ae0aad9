"""YOLO segmentation: a text file for each image, with a class number and an outline on each line."""

from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import yaml

from episodes.annotations.base import (
    IGNORED_SHAPE,
    IMAGE_FOLDERS,
    Annotated,
    ReadingOptions,
    build_dataset,
    choose_values,
    find_subfolders,
    index_images,
    reporting_malformed,
    sample_id,
    skip_unannotated,
)
from episodes.annotations.regions import (
    Region,
    RegionSample,
    Shape,
    list_classes_among,
    make_box_region,
    make_polygon_region,
)
from episodes.dataset import Skipped
from episodes.errors import InputError
from episodes.files.listing import compose_accents, files_ending, image_files, list_subfolders, name_key
from episodes.files.locate import list_folders_above
from episodes.files.text import read_text
from episodes.images import image_shape
from episodes.masks.class_names import read_names

LAYOUTS = ("YOLO:     images/<name>.jpg and labels/<name>.txt of polygons, with data.yaml",)

_YAML = (".yaml", ".yml")
_NAME_LISTS = ("classes.txt", "obj.names", "_darknet.labels")
_BOX_NUMBERS = 4
# Coordinates are shares of the image's sides. An outline may overhang the image, but not by this much.
_LARGEST_COORDINATE = 3


@dataclass(frozen=True)
class _Folders:
    root: Path
    """The class names are here, or in the folder above."""
    images: Path
    labels: Path


@dataclass(frozen=True)
class _Line:
    number: int
    """Of its class."""
    coordinates: list[float]


def matches(path: Path) -> bool:
    return _find_folders(path) is not None


def read(path: Path, options: ReadingOptions) -> Annotated:
    folders = _find_folders(path)
    assert folders is not None
    images = index_images(
        folders.images, image_files(folders.images, recursive=True) if folders.images.is_dir() else []
    )
    if not images:
        raise InputError(f"{folders.images} holds no images for {folders.labels}. Export again, with the images.")
    label_files = {name_key(sample_id(file, folders.labels)): file for file in _list_label_files(folders.labels)}
    names_file = _find_names_file(folders)
    listed = _read_class_names(names_file) if names_file else None

    lines: dict[str, list[_Line]] = {}
    skipped = [Skipped(str(file), "no image has its name") for key, file in label_files.items() if key not in images]
    for key, image in images.items():
        own = _read_lines(label_files[key]) if key in label_files else []
        if own or options.labels.unannotated_as_background:
            lines[key] = own
            options.check_count(len(lines), path)
        else:
            skipped.append(skip_unannotated(image))
    lengths = {len(line.coordinates) for own in lines.values() for line in own}
    if lengths == {_BOX_NUMBERS}:
        raise InputError(f"{folders.labels} holds only boxes. Export it with polygons (YOLO segmentation).")

    names: dict[int, str] = {}
    for key, own in lines.items():
        for number in {line.number for line in own}:
            if listed is not None and number not in listed:
                raise InputError(f"{label_files[key]} uses class {number}, which {names_file} does not name. Add it.")
            name = f"class {number}" if listed is None else listed[number]
            names[number] = IGNORED_SHAPE if number == options.labels.ignore_index else name
    names = dict(sorted(names.items()))
    samples = [_make_sample(images[key], label_files.get(key), own, names, folders) for key, own in lines.items()]

    # In a mask 0 is the background, so YOLO's class 0 is 1 there.
    values = choose_values({number + 1: name for number, name in names.items()}, samples, path)
    files = (*images.values(), *label_files.values(), *([names_file] if names_file else []))
    return Annotated(build_dataset(path, list(values), samples, skipped), tuple(values.values()), None, files)


def find_export_folder(path: Path) -> Path:
    """YOLO's own tools are given data.yaml, which here stands for its folder."""
    return path.parent if path.suffix.lower() in _YAML and path.is_file() else path


def _find_folders(path: Path) -> _Folders | None:
    path = find_export_folder(path)
    if not path.is_dir():
        return None
    for folders in _list_candidates(path):
        if folders.labels.is_dir() and _list_label_files(folders.labels):
            return folders
    return _find_darknet_folders(path)


def _list_candidates(path: Path) -> list[_Folders]:
    """`path` may hold images/ and labels/, or be one subset of them, such as images/train."""
    candidates = []
    for labels in find_subfolders(path, ("labels",)):
        images = next(iter(find_subfolders(path, IMAGE_FOLDERS)), path / "images")
        candidates.append(_Folders(path, images, labels))
    subset = list_folders_above(path, 0)[0]
    if name_key(subset.parent.name) in IMAGE_FOLDERS:
        root = subset.parent.parent
        candidates += [_Folders(root, path, labels / subset.name) for labels in find_subfolders(root, ("labels",))]
    return candidates


def _find_darknet_folders(path: Path) -> _Folders | None:
    """Each text file lies beside its image. Only a list of names tells such files from captions."""
    if not _find_name_lists(path):
        return None
    for folder in (path, *(each for each in list_subfolders(path) if each.name.startswith("obj_"))):
        stems = {file.stem for file in files_ending(folder, (".txt",))}
        if any(image.stem in stems for image in image_files(folder)):
            return _Folders(path, folder, folder)
    return None


def _list_label_files(folder: Path) -> list[Path]:
    return [file for file in files_ending(folder, (".txt",), recursive=True) if name_key(file.name) not in _NAME_LISTS]


def _find_name_lists(folder: Path) -> list[Path]:
    return [file for file in files_ending(folder, (".txt", ".names", ".labels")) if name_key(file.name) in _NAME_LISTS]


def _find_names_file(folders: _Folders) -> Path | None:
    for folder in (folders.labels, *list_folders_above(folders.root, 1)):
        settings = [file for file in files_ending(folder, _YAML) if "names" in read_text(file, errors="replace")]
        settings = [file for file in settings if name_key(file.stem) == "data"] or settings
        if len(settings) > 1:
            raise InputError(f"{settings[0]} and {settings[1]} both name classes. Rename the right one to data.yaml.")
        if found := settings or _find_name_lists(folder):
            return found[0]
    return None


def _read_class_names(file: Path) -> dict[int, str]:
    if file.suffix.lower() not in _YAML:
        return dict(read_names(file).for_indices().by_index)
    try:
        # This loader makes nothing but text, lists and mappings, so a class called `no` or `01` keeps its name.
        settings: Any = yaml.load(read_text(file), yaml.BaseLoader)
    except (yaml.YAMLError, RecursionError) as error:
        raise InputError(f"{file} is not valid YAML: {' '.join(str(error).split())}. Correct it.") from error
    with reporting_malformed(file, "YOLO"):
        if "kpt_shape" in settings:
            raise InputError(f"{file} is for key points, not outlines. Export it as YOLO segmentation.")
        listed = settings["names"]
        numbered = enumerate(listed) if isinstance(listed, list) else listed.items()
        names = {int(number): compose_accents(name).strip() for number, name in numbered}
        if "" in names.values():
            raise ValueError("a class has no name")
    return names


def _read_lines(file: Path) -> list[_Line]:
    lines = []
    for position, text in enumerate(read_text(file).splitlines(), start=1):
        if text.strip():
            line = _parse_line(text)
            if line is None:
                raise InputError(
                    f"Line {position} of {file} is not a class number and then x y x y …, each from 0 to 1. "
                    "Export it again as YOLO segmentation."
                )
            lines.append(line)
    return lines


def _parse_line(text: str) -> _Line | None:
    try:
        number, *coordinates = map(float, text.split())
    except ValueError:
        return None
    is_class_number = number.is_integer() and number >= 0
    is_shape = len(coordinates) >= _BOX_NUMBERS and len(coordinates) % 2 == 0
    is_scaled = all(abs(coordinate) <= _LARGEST_COORDINATE for coordinate in coordinates)
    return _Line(int(number), coordinates) if is_class_number and is_shape and is_scaled else None


def _make_sample(
    image: Path, file: Path | None, lines: list[_Line], names: dict[int, str], folders: _Folders
) -> RegionSample:
    shape = image_shape(image)
    found = (_make_region(line, names[line.number], shape, image) for line in lines)
    regions = tuple(region for region in found if region)
    return RegionSample(
        id=sample_id(image, folders.images),
        classes=list_classes_among(regions, names.values()),
        image=image,
        file=file or image,
        shape=shape,
        regions=regions,
    )


def _make_region(line: _Line, name: str, shape: Shape, image: Path) -> Region | None:
    points = np.reshape(line.coordinates, (-1, 2)) * shape[::-1]
    if len(line.coordinates) > _BOX_NUMBERS:
        return make_polygon_region(name, [points.ravel().tolist()], shape, image)
    centre, sides = points
    return make_box_region([*(centre - sides / 2), *sides], shape, image)
