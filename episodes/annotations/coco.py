"""COCO: one JSON file of polygons and run-length masks for all images."""

import re
from collections import defaultdict
from pathlib import Path
from typing import Any

from episodes.annotations.base import (
    IGNORED_SHAPE,
    IMAGE_FOLDERS,
    Annotated,
    ImageFinder,
    ReadingOptions,
    build_dataset,
    choose_values,
    find_subfolders,
    has_keys,
    list_json_files,
    reporting_malformed,
    skip_unannotated,
)
from episodes.annotations.regions import (
    Region,
    RegionSample,
    Shape,
    list_classes_among,
    make_box_region,
    make_polygon_region,
    make_run_length_region,
)
from episodes.errors import InputError
from episodes.files.listing import compose_accents, name_key, real_path
from episodes.files.text import read_json
from episodes.images import image_shape
from episodes.masks import check_same_shape

LAYOUTS = ("COCO:     one JSON file, with the images beside it or in images/",)

JsonObject = dict[str, Any]


def matches(path: Path) -> bool:
    return bool(list_coco_files(path))


def list_coco_files(path: Path) -> list[Path]:
    return [file for file in list_json_files(path) if has_keys(file, "images", "annotations")]


def guess_subset_names(file: Path) -> list[str]:
    """What the file's name may call its images: `instances_batch_1.json` gives `batch_1` and `1`, longest first."""
    stem = name_key(file.stem)
    return [stem, *(stem[gap.end() :] for gap in re.finditer("_", stem))]


def read(path: Path, options: ReadingOptions) -> Annotated:
    file, *others = list_coco_files(path)
    if others:
        raise InputError(f"{path} holds several COCO files, {file.name} and {others[0].name}. Name the file to read.")
    content = read_json(file)
    with reporting_malformed(file, "COCO"):
        names = _name_categories(content["categories"], options.labels.ignore_index)
        annotations = _group_annotations(content, names, file)
        taught: list[JsonObject] = []
        left_out: list[JsonObject] = []
        for entry in content["images"]:
            is_taught = str(entry["id"]) in annotations or options.labels.unannotated_as_background
            (taught if is_taught else left_out).append(entry)
        options.check_count(len(taught), file)

        finder, folders = ImageFinder(), _list_image_folders(file)
        samples: dict[Path, RegionSample] = {}
        for entry in taught:
            image = finder.find(entry["file_name"], folders)
            if image is None:
                raise InputError(f"{file} labels {entry['file_name']}, which was not found. Put it in {file.parent}.")
            if image in samples:
                raise InputError(f"{file} lists two images that are both {image}. Give each its own file name.")
            samples[image] = _make_sample(entry, annotations.get(str(entry["id"]), []), names, image, file)
        skipped = [skip_unannotated(entry["file_name"]) for entry in left_out]
        unused_images = [image for item in skipped if (image := finder.find(item.what, folders))]

    # Roboflow lists an unused parent category, often under the name of one that is used.
    used = {int(annotation["category_id"]) for group in annotations.values() for annotation in group}
    values = choose_values({number: names[number] for number in used}, samples.values(), file)
    dataset = build_dataset(path, list(values), samples.values(), skipped)
    return Annotated(dataset, tuple(values.values()), None, (file, *samples, *unused_images))


def _name_categories(categories: list[JsonObject], ignore_index: int | None) -> dict[int, str]:
    names = {}
    for category in sorted(categories, key=lambda category: int(category["id"])):
        number, name = int(category["id"]), compose_accents(str(category["name"] or "")).strip()
        if not name:
            raise ValueError(f"category {number} has no name")
        names[number] = IGNORED_SHAPE if number == ignore_index else name
    return names


def _group_annotations(content: JsonObject, names: dict[int, str], file: Path) -> dict[str, list[JsonObject]]:
    """The annotations that mark some part of an image. Images that have none are absent."""
    if any("segments_info" in annotation for annotation in content["annotations"]):
        raise InputError(f"{file} is panoptic COCO, which is not read. Export COCO instances, or segmentation masks.")
    drawn = [entry for entry in content["annotations"] if entry.get("segmentation") or entry.get("bbox")]
    if drawn and not any(annotation.get("segmentation") for annotation in drawn):
        raise InputError(f"{file} holds only boxes. Export it with polygons or masks (COCO segmentation).")
    image_ids = {str(entry["id"]) for entry in content["images"]}
    if len(image_ids) < len(content["images"]):
        raise InputError(f"{file} gives two images the same id. Number them afresh.")

    by_image = defaultdict(list)
    for annotation in drawn:
        image_id, category = str(annotation["image_id"]), annotation.get("category_id")
        if image_id not in image_ids:
            raise InputError(f"{file} annotates image {image_id}, which is not among its images. Export it again.")
        if category in (None, ""):
            raise InputError(f"In {file}, an annotation of image {image_id} has no category_id. Give it a class.")
        if int(category) not in names:
            raise InputError(f"{file} uses category {category}, which is not among its categories. Add it there.")
        by_image[image_id].append(annotation)
    return dict(by_image)


def _list_image_folders(file: Path) -> list[Path]:
    """Beside the file first; then where `annotations/instances_val2017.json` keeps them, in `val2017/`."""
    folders = []
    for root in (file.parent, real_path(file.parent).parent):
        for base in (root, *find_subfolders(root, (*IMAGE_FOLDERS, "data"))):
            folders += [*find_subfolders(base, guess_subset_names(file)), base]
    return folders


def _make_sample(
    entry: JsonObject, annotations: list[JsonObject], names: dict[int, str], image: Path, file: Path
) -> RegionSample:
    shape = image_shape(image)
    if entry.get("height") and entry.get("width"):
        check_same_shape(shape, (int(entry["height"]), int(entry["width"])), image, f"The labelling in {file}")
    found = (_make_region(each, names[int(each["category_id"])], shape, image, file) for each in annotations)
    regions = tuple(region for region in found if region)
    return RegionSample(
        id=compose_accents(entry["file_name"]).replace("\\", "/"),
        classes=list_classes_among(regions, names.values()),
        image=image,
        file=file,
        shape=shape,
        regions=regions,
    )


def _make_region(annotation: JsonObject, name: str, shape: Shape, image: Path, file: Path) -> Region | None:
    segmentation, region = annotation.get("segmentation"), None
    if segmentation and isinstance(segmentation, dict):
        check_same_shape(shape, tuple(map(int, segmentation["size"])), image, f"A mask in {file}")
        return make_run_length_region(name, segmentation["counts"], shape, image)
    if segmentation:
        outlines = segmentation if isinstance(segmentation[0], list) else [segmentation]
        region = make_polygon_region(name, outlines, shape, image)
    if region is None and annotation.get("bbox"):
        return make_box_region(annotation["bbox"], shape, image)
    return region
