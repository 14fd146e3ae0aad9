"""LabelMe: one JSON file of shapes for each image."""

import base64
import io
import math
from dataclasses import dataclass
from pathlib import Path, PureWindowsPath
from typing import Any

import numpy as np
from PIL import Image, ImageDraw

from episodes.annotations.base import (
    IMAGE_FOLDERS,
    Annotated,
    AnnotatedSample,
    ImageFinder,
    ReadingOptions,
    build_dataset,
    find_subfolders,
    has_keys,
    is_object,
    list_json_files,
    reporting_malformed,
    sample_id,
)
from episodes.dataset import Skipped
from episodes.errors import InputError
from episodes.files.listing import compose_accents, image_files, name_key, natural
from episodes.files.text import read_json
from episodes.images import image_shape, read_image
from episodes.images.decoding import reporting_damage
from episodes.masks import check_same_shape, read_binary_mask
from episodes.masks.encoding import check_class_count

LAYOUTS = ("LabelMe:  <name>.json beside each <name>.jpg",)

# The sizes with which LabelMe itself exports lines and points.
_LINE_WIDTH = 10
_POINT_RADIUS = 5
_FEWEST_POINTS = {
    **dict.fromkeys(("point", "points"), 1),
    **dict.fromkeys(("rectangle", "circle", "line", "linestrip", "mask"), 2),
    **dict.fromkeys(("polygon", "quadrilateral", "oriented_rectangle", "rotation"), 3),
}


@dataclass(frozen=True)
class _DrawnShape:
    name: str
    kind: str
    points: list[tuple[float, float]]
    mask: str | None
    group: str | None
    """Shapes of one class and group are parts of one object."""


@dataclass(frozen=True, kw_only=True)
class LabelMeSample(AnnotatedSample):
    """`image` is `file` where the picture is embedded. The file is parsed again at each read, to keep memory flat."""

    file: Path
    shape: tuple[int, int]

    def read_picture(self, size: int | None) -> np.ndarray:
        if self.image != self.file:
            return super().read_picture(size)
        return read_image(_decode_embedded(read_json(self.file)["imageData"], self.file), size, self.scale)

    def read_labels(self) -> np.ndarray:
        shapes = self._read_shapes()
        return self._paint(shapes, [self.label_of(shape.name) for shape in shapes], "L")

    def read_objects(self) -> np.ndarray:
        shapes = self._read_shapes()
        return self._paint(shapes, _number_objects(shapes), "I")

    def _read_shapes(self) -> list[_DrawnShape]:
        with reporting_malformed(self.file, "LabelMe"):
            return _parse_shapes(read_json(self.file), self.file)

    def _paint(self, shapes: list[_DrawnShape], values: list[int], mode: str) -> np.ndarray:
        canvas = Image.new(mode, self.shape[::-1])
        with reporting_malformed(self.file, "LabelMe"):
            for shape, value in zip(shapes, values, strict=True):
                _draw(canvas, shape, value, self.file)
        return np.array(canvas)


def matches(path: Path) -> bool:
    return any(
        has_keys(file, "shapes") and not has_keys(file, "images", "annotations") for file in list_json_files(path)
    )


def read(path: Path, options: ReadingOptions) -> Annotated:
    root = path if path.is_dir() else path.parent
    image_folders = [root, *find_subfolders(root, IMAGE_FOLDERS)]
    pictures = [image for folder in image_folders for image in image_files(folder)]
    by_stem = {name_key(image.stem): image for image in pictures}
    finder, samples, skipped = ImageFinder(), list[LabelMeSample](), []
    for file in list_json_files(path):
        content = read_json(file)
        if not isinstance(content, dict) or "shapes" not in content:
            skipped.append(Skipped(str(file), "it is no LabelMe file"))
            continue
        options.check_count(len(samples) + 1, path)
        with reporting_malformed(file, "LabelMe"):
            names = {shape.name for shape in _parse_shapes(content, file) if is_object(shape.name)}
            named = finder.find(content.get("imagePath") or "", [file.parent, *image_folders])
            image, shape = _find_picture(content, file, named, by_stem.get(name_key(file.stem)))
        classes = tuple(sorted(names, key=_name_order))
        samples.append(LabelMeSample(id=sample_id(file, root), classes=classes, image=image, file=file, shape=shape))

    used = {sample.image for sample in samples} | {sample.file for sample in samples}
    if path.is_dir():
        stems = {name_key(file.stem) for file in used}
        skipped += [
            Skipped(str(image), "it has no JSON file") for image in pictures if name_key(image.stem) not in stems
        ]
    classes = tuple(sorted({name for sample in samples for name in sample.classes}, key=_name_order))
    check_class_count(len(classes), path)
    files = tuple(sorted(used | set(pictures)))
    return Annotated(build_dataset(path, classes, samples, skipped), tuple(range(1, len(classes) + 1)), None, files)


def _name_order(name: str) -> tuple[list[str | int], str]:
    return natural(name), name


def _find_picture(
    content: dict[str, Any], file: Path, named: Path | None, namesake: Path | None
) -> tuple[Path, tuple[int, int]]:
    """The file that holds the picture, and its shape.

    Renaming files leaves `imagePath` pointing at nothing or at another picture, so then the embedded copy or the
    image with the JSON file's own name is the one that was labelled.
    """
    if named and named.suffix.lower() == ".json":  # Some tools write the JSON file's own name as `imagePath`.
        named = namesake = None if content.get("imageData") else namesake
    stated = content.get("imageHeight"), content.get("imageWidth")
    renamed = name_key(PureWindowsPath(content.get("imagePath") or "").stem) != name_key(file.stem)
    image = (namesake or named) if renamed else (named or namesake)
    if content.get("imageData") and (renamed or image is None or image_shape(image) != stated):
        image, shape = file, read_image(_decode_embedded(content["imageData"], file)).shape[:2]
    elif image is None:
        raise InputError(f"{file} labels {content.get('imagePath')}, which was not found. Put the image beside it.")
    else:
        shape = image_shape(image)
    if stated[0] and stated[1]:
        check_same_shape(shape, (int(stated[0]), int(stated[1])), image, f"The labelling in {file}")
    return image, (shape[0], shape[1])


def _decode_embedded(data: str, file: Path) -> Image.Image:
    with reporting_damage(f"The image inside {file}"):
        image = Image.open(io.BytesIO(base64.b64decode(data)))
        image.load()
    return image


def _parse_shapes(content: dict[str, Any], file: Path) -> list[_DrawnShape]:
    shapes = []
    for number, entry in enumerate(content["shapes"], 1):
        kind = entry.get("shape_type") or "polygon"
        points = [(float(x), float(y)) for x, y in entry["points"]]
        name = compose_accents(str(entry["label"] if entry["label"] is not None else "")).strip()
        if problem := _find_problem(name, kind, points):
            raise InputError(f"Shape {number} in {file} {problem}. Draw it again or delete it.")
        group = None if entry.get("group_id") in (None, "") else str(entry["group_id"])
        shapes.append(_DrawnShape(name, kind, points, entry["mask"] if kind == "mask" else None, group))
    return shapes


def _find_problem(name: str, kind: str, points: list[tuple[float, float]]) -> str | None:
    if kind not in _FEWEST_POINTS:
        return f"is a {kind!r}, which is none of {', '.join(_FEWEST_POINTS)}"
    if len(points) < _FEWEST_POINTS[kind] or not np.isfinite(points).all():
        return f"is a {kind} with too few valid points"
    return None if name else "has no label"


def _number_objects(shapes: list[_DrawnShape]) -> list[int]:
    ids: list[int] = []
    of_group: dict[tuple[str, str], int] = {}
    for number, shape in enumerate(shapes, start=1):
        if not is_object(shape.name):
            ids.append(0)
        elif shape.group is None:
            ids.append(number)
        else:
            ids.append(of_group.setdefault((shape.name, shape.group), number))
    return ids


def _draw(canvas: Image.Image, shape: _DrawnShape, label: int, file: Path) -> None:
    pen = ImageDraw.Draw(canvas)
    xs, ys = zip(*shape.points, strict=True)
    if shape.mask is not None:
        stencil = Image.fromarray(read_binary_mask(_decode_embedded(shape.mask, file)))
        canvas.paste(label, (int(min(xs)), int(min(ys))), stencil)
    elif shape.kind == "rectangle":
        pen.rectangle((min(xs), min(ys), max(xs), max(ys)), fill=label)
    elif shape.kind == "circle":
        pen.circle(shape.points[0], math.dist(*shape.points[:2]), fill=label)
    elif shape.kind in ("line", "linestrip"):
        pen.line(shape.points, fill=label, width=_LINE_WIDTH)
    elif shape.kind in ("point", "points"):
        for point in shape.points:
            pen.circle(point, _POINT_RADIUS, fill=label)
    else:
        pen.polygon(shape.points, fill=label, outline=label)
