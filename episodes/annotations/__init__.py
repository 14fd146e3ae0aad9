"""A user's own labelled data, in any of the formats of the table below."""

import math
import os
from dataclasses import replace
from pathlib import Path

from episodes.annotations import coco, labelme, mask_files, yolo
from episodes.annotations.base import Annotated, Format, ReadingOptions, list_json_files
from episodes.annotations.intensity_scales import apply_own_scale
from episodes.annotations.shares import describe_shares
from episodes.annotations.splits import split_folders
from episodes.dataset import Skipped, Split
from episodes.errors import InputError
from episodes.files.text import read_json
from episodes.label_options import DEFAULT_LABEL_OPTIONS, LabelOptions

__all__ = ["LAYOUTS", "Annotated", "describe_shares", "is_annotated", "read_annotated"]

FORMATS: tuple[Format, ...] = (mask_files, labelme, coco, yolo)
LAYOUTS = tuple(line for each in FORMATS for line in each.LAYOUTS)


def is_annotated(path: str | os.PathLike) -> bool:
    """Whether a file or folder is laid out as one of the formats. Nothing is decoded."""
    return any(layout.matches(Path(path)) for layout in FORMATS)


def read_annotated(
    path: str | os.PathLike,
    options: LabelOptions = DEFAULT_LABEL_OPTIONS,
    *,
    max_images: float = math.inf,
) -> Annotated:
    """Check the data and list its samples, whose pixels are decoded on demand.

    If `classes.txt` gives index 0 a name other than background, it is a class too.
    More than `max_images` are refused without reading them all. Of a whole export, the train folder is read.
    """
    return apply_own_scale(_read(Path(path), ReadingOptions(options, max_images)))


def _read(path: Path, options: ReadingOptions) -> Annotated:
    for layout in FORMATS:
        if layout.matches(path):
            return layout.read(path, options)
    folder = yolo.find_export_folder(path)
    if parts := split_folders(folder, is_annotated):
        return _read_one_part(folder, parts, options)
    for file in list_json_files(path):
        read_json(file)  # A broken file is the likelier cause than a wrong folder.
    problem = "holds no labelled images in a known layout" if path.exists() else "does not exist"
    layouts = "\n".join(f"  {layout}" for layout in LAYOUTS)
    raise InputError(f"{path} {problem}. Expected one of:\n{layouts}")


def _read_one_part(path: Path, parts: dict[Split, Path], options: ReadingOptions) -> Annotated:
    """The others are kept for testing, so nothing should be learnt from them."""
    if "train" not in parts and len(parts) > 1:
        raise InputError(f"{path} has no train folder. Give {' or '.join(map(str, parts.values()))} instead.")
    chosen = parts.get("train") or next(iter(parts.values()))
    annotated = _read(chosen, options)
    why = f"only {chosen.name}/ is read of a whole export; give this folder itself to use it"
    others = [Skipped(str(folder), why) for folder in parts.values() if folder != chosen]
    return replace(annotated, dataset=replace(annotated.dataset, skipped=(*annotated.dataset.skipped, *others)))
