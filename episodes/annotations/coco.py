"""COCO: one JSON file of polygons and run-length masks for all images."""

from collections import defaultdict
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import numpy as np
from pycocotools import mask as rle

from episodes.annotations.base import (
    IMAGE_FOLDERS,
    Annotated,
    AnnotatedSample,
    ImageFinder,
    Options,
    build_dataset,
    folders_named,
    json_files,
    mentions,
    reporting_malformed,
)
from episodes.errors import InputError
from episodes.files.listing import composed, name_key
from episodes.files.text import read_json
from episodes.images import image_shape
from episodes.masks import check_same_shape
from episodes.masks.class_names import is_class
from episodes.masks.encoding import MAX_CLASSES, check_class_count

LAYOUT = "COCO:     one JSON file, with the images beside it or in images/"

_IGNORED = "ignore"


@dataclass(frozen=True, kw_only=True)
class CocoSample(AnnotatedSample):
    file: Path
    shape: tuple[int, int]
    regions: tuple[tuple[str, bytes], ...] = field(repr=False)
    """Class names and compressed run lengths, in the order in which they are painted."""

    def read_labels(self) -> np.ndarray:
        labels = np.zeros(self.shape, np.uint8, order="F")  # As pycocotools decodes.
        with reporting_malformed(self.file, "COCO"):
            for name, counts in self.regions:
                region = {"size": list(self.shape), "counts": counts}
                inside = rle.decode(region) != 0
                # Where run lengths fall short, pycocotools leaves the rest of its buffer uninitialised.
                if np.count_nonzero(inside) != rle.area(region):
                    raise ValueError(f"the run lengths of a mask do not add up to the pixels of {self.image.name}")
                labels[inside] = self.label_of(name)
        return np.ascontiguousarray(labels)


def matches(path: Path) -> bool:
    return bool(_coco_files(path))


def read(path: Path, options: Options) -> Annotated:
    file, *others = _coco_files(path)
    if others:
        raise InputError(f"{path} holds several COCO files, {file.name} and {others[0].name}. Name the file to read.")
    content = read_json(file)
    with reporting_malformed(file, "COCO"):
        names = {
            int(entry["id"]): _IGNORED if int(entry["id"]) == options.labels.ignore_index else _name(entry)
            for entry in sorted(content["categories"], key=lambda entry: int(entry["id"]))
        }
        options.check_count(len(content["images"]), file)
        samples = _samples(content, names, file)

    shown = {name for sample in samples for name in sample.classes}
    ids = {name: number for number, name in reversed(names.items()) if name in shown}
    classes = sorted(ids, key=ids.__getitem__)
    check_class_count(len(classes), file)
    own_ids_fit = all(1 <= number <= MAX_CLASSES for number in ids.values())
    values = tuple(ids[name] if own_ids_fit else label for label, name in enumerate(classes, 1))
    files = (file, *(sample.image for sample in samples))
    return Annotated(build_dataset(path, classes, samples, ()), values, None, files)


def _coco_files(path: Path) -> list[Path]:
    return [file for file in json_files(path) if mentions(file, "images", "annotations")]


def _name(category: dict[str, Any]) -> str:
    if name := composed(category["name"] or "").strip():
        return name
    raise ValueError(f"category {category['id']} has no name")


def _samples(content: dict[str, Any], names: dict[int, str], file: Path) -> list[CocoSample]:
    annotations = defaultdict(list)
    for annotation in content["annotations"]:
        annotations[str(annotation["image_id"])].append(annotation)
    if annotations and not any(annotation.get("segmentation") for annotation in content["annotations"]):
        raise InputError(f"{file} holds only boxes. Export it with polygons or masks (COCO segmentation).")
    image_ids = {str(entry["id"]) for entry in content["images"]}
    if len(image_ids) < len(content["images"]):
        raise InputError(f"{file} gives two images the same id. Number them afresh.")
    if strays := sorted(annotations.keys() - image_ids):
        raise InputError(f"{file} annotates image {strays[0]}, which is not among its images. Export it again.")

    finder, folders = ImageFinder(), _image_folders(file)
    samples: dict[Path, CocoSample] = {}
    for entry in content["images"]:
        image = finder.find(entry["file_name"], folders)
        if image is None:
            raise InputError(f"{file} labels {entry['file_name']}, which was not found. Put it in {file.parent}.")
        if image in samples:
            raise InputError(f"{file} lists two images that are both {image}. Give each its own file name.")
        shape = image_shape(image)
        if entry.get("height") and entry.get("width"):
            check_same_shape(shape, (int(entry["height"]), int(entry["width"])), image, f"The labelling in {file}")
        regions = _regions(annotations[str(entry["id"])], names, shape, image, file)
        shown = {name for name, _ in regions if is_class(name)}
        samples[image] = CocoSample(
            id=composed(entry["file_name"]).replace("\\", "/"),
            classes=tuple(dict.fromkeys(name for name in names.values() if name in shown)),
            image=image,
            file=file,
            shape=shape,
            regions=regions,
        )
    return list(samples.values())


def _image_folders(file: Path) -> list[Path]:
    """Beside the file first; then where `annotations/instances_val2017.json` keeps them, in `val2017/`."""
    split = name_key(file.stem).rpartition("_")[2]
    folders = []
    for root in (file.parent, file.parent.resolve().parent):
        for base in (root, *folders_named(root, (*IMAGE_FOLDERS, "data"))):
            folders += [*folders_named(base, (split,)), base]
    return folders


def _regions(
    annotations: list[dict[str, Any]], names: dict[int, str], shape: tuple[int, int], image: Path, file: Path
) -> tuple[tuple[str, bytes], ...]:
    """Boxes go underneath; then large before small, so that a small object on a large one stays visible."""
    layers = []
    for annotation in annotations:
        category = int(annotation["category_id"])
        if category not in names:
            raise InputError(f"{file} uses category {category}, which is not among its categories. Add it there.")
        if region := _encoded(annotation.get("segmentation"), shape, image, file):
            if area := int(rle.area(region)):
                layers.append((-area, names[category], region["counts"]))
        elif annotation.get("bbox"):
            # The object is somewhere in its box, so those pixels are not background.
            box = rle.frPyObjects(np.array([annotation["bbox"]], float), *shape)[0]
            layers.append((-shape[0] * shape[1] - 1, _IGNORED, box["counts"]))
    return tuple((name, counts) for _, name, counts in sorted(layers, key=lambda layer: layer[0]))


def _encoded(segmentation: Any, shape: tuple[int, int], image: Path, file: Path) -> Any:
    """Polygons or either form of run lengths, as compressed run lengths; None if there is nothing to paint."""
    if not segmentation:
        return None
    if isinstance(segmentation, dict):
        check_same_shape(shape, tuple(map(int, segmentation["size"])), image, f"A mask in {file}")
        counts = segmentation["counts"]
        if isinstance(counts, str):
            return {"size": list(shape), "counts": counts.encode()}
        runs = [int(run) for run in counts]
        if sum(runs) != shape[0] * shape[1] or min(runs) < 0:
            raise ValueError(f"the run lengths of a mask do not add up to the pixels of {image.name}")
        return rle.frPyObjects({"size": list(shape), "counts": runs}, *shape)
    outlines = segmentation if isinstance(segmentation[0], list) else [segmentation]
    # pycocotools takes four numbers for a box, and allocates by the length of each edge.
    polygons = [points for outline in outlines if len(points := np.ravel(np.array(outline, float))) >= 6]
    if not all(len(points) % 2 == 0 and np.abs(points).max() < 10 * max(shape) for points in polygons):
        raise ValueError(f"a polygon of {image.name} is not a list of x, y inside the image")
    return rle.merge(rle.frPyObjects([points.tolist() for points in polygons], *shape)) if polygons else None
