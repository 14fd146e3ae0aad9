"""A user's own labelled data, in any of the formats of the table below."""

import math
import os
from pathlib import Path

from episodes.annotations import coco, folders, labelme
from episodes.annotations.base import Annotated, Format, Options, json_files
from episodes.annotations.shares import describe_shares
from episodes.errors import InputError
from episodes.files.text import read_json
from episodes.label_options import DEFAULT_LABEL_OPTIONS, LabelOptions

__all__ = ["FORMATS", "Annotated", "describe_shares", "is_annotated", "read_annotated"]

FORMATS: tuple[Format, ...] = (folders, labelme, coco)


def is_annotated(path: str | os.PathLike) -> bool:
    """Whether a file or folder is laid out as one of the formats. Nothing is decoded."""
    return any(layout.matches(Path(path)) for layout in FORMATS)


def read_annotated(
    path: str | os.PathLike,
    options: LabelOptions = DEFAULT_LABEL_OPTIONS,
    *,
    zero_is_class: bool = True,
    max_images: float = math.inf,
) -> Annotated:
    """Check the data and list its samples, whose pixels are decoded on demand.

    If `classes.txt` gives index 0 a name other than background, it is a class too, unless `zero_is_class` is false.
    More than `max_images` are refused without reading them all.
    """
    path = Path(path)
    for layout in FORMATS:
        if layout.matches(path):
            return layout.read(path, Options(options, zero_is_class, max_images))
    for file in json_files(path):
        read_json(file)  # A broken file is the likelier cause than a wrong folder.
    problem = "holds no labelled images in a known layout" if path.exists() else "does not exist"
    layouts = "\n".join(f"  {layout.LAYOUT}" for layout in FORMATS)
    raise InputError(f"{path} {problem}. Expected one of:\n{layouts}")
