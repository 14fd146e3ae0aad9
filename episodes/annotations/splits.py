"""The train, validation and test parts of an export."""

from collections.abc import Callable
from pathlib import Path

from episodes.annotations import coco, yolo
from episodes.annotations.base import IMAGE_FOLDERS, find_subfolders
from episodes.dataset import Split
from episodes.files.locate import list_folder

SPLIT_OF_NAME: dict[str, Split] = {
    "train": "train",
    "val": "val",
    "valid": "val",
    "validation": "val",
    "test": "test",
}


def split_folders(path: Path, holds_data: Callable[[Path], bool]) -> dict[Split, Path]:
    return {
        SPLIT_OF_NAME[name.lower()]: path / name
        for name in list_folder(path).folders
        if name.lower() in SPLIT_OF_NAME and holds_data(path / name)
    }


def find_yolo_splits(path: Path) -> dict[Split, Path]:
    """`images/train`, `images/val`, …, each of which can be read alone."""
    images = find_subfolders(path, IMAGE_FOLDERS)
    return _keep_if_several(split_folders(images[0], yolo.matches)) if images else {}


def find_coco_splits(path: Path) -> dict[Split, Path]:
    """`instances_train.json`, `instances_val2017.json`, …, if each file is a split of its own."""
    files = coco.list_coco_files(path)
    names = {file: coco.guess_subset_names(file)[-1].rstrip("0123456789") for file in files}
    splits = {SPLIT_OF_NAME[name]: file for file, name in names.items() if name in SPLIT_OF_NAME}
    return _keep_if_several(splits) if len(splits) == len(files) else {}


def _keep_if_several(splits: dict[Split, Path]) -> dict[Split, Path]:
    """CVAT calls its one subset `train` where nobody has divided the images."""
    return splits if len(splits) > 1 else {}
