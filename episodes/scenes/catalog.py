"""Opening a set of scenes, from its folder or a folder above it."""

import os
from pathlib import Path

from episodes.dataset import Split
from episodes.errors import InputError
from episodes.readers.custom import CUSTOM
from episodes.scenes import plain
from episodes.scenes.class_table import ClassTable
from episodes.scenes.scene import SceneSet


def open_scenes(
    datapath: str | os.PathLike,
    split: Split,
    benchmark: str | None = None,
    ignore_index: int | None = None,
    classes: ClassTable | None = None,
) -> SceneSet:
    """One split of a set. With `classes`, a checkpoint's table, its labels are those of that table."""
    path = Path(datapath).expanduser()
    if benchmark not in (None, CUSTOM) or not plain.is_plain(path):
        raise InputError("\n  ".join([f"{path} holds no labelled images. Expected:", *plain.LAYOUTS]))
    return plain.open_plain(path, split, ignore_index, classes)


def find_scene_sets(datapath: str | os.PathLike) -> list[str]:
    return [CUSTOM] if plain.is_plain(Path(datapath).expanduser()) else []
