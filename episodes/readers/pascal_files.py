"""Where PASCAL VOC's and SBD's images and masks are, and how the masks are encoded."""

import os
import zlib
from pathlib import Path

import numpy as np

from episodes.dataset import IGNORE
from episodes.errors import InputError
from episodes.files.locate import list_folder, list_folders_above
from episodes.masks.pixels import read_mask_pixels

CLASSES = (
    *("aeroplane", "bicycle", "bird", "boat", "bottle"),
    *("bus", "car", "cat", "chair", "cow"),
    *("diningtable", "dog", "horse", "motorbike", "person"),
    *("pottedplant", "sheep", "sofa", "train", "tvmonitor"),
)


def find_sbd(voc: Path) -> Path | None:
    """SBD's `dataset` folder, if it was unpacked in or beside VOC, with or without a wrapper."""
    for above in list_folders_above(voc, 2 if voc.resolve().parent.name == "VOCdevkit" else 1):
        for wrapper in (above, *(above / name for name in list_folder(above).folders)):
            sbd = wrapper / "benchmark_RELEASE" / "dataset"
            if os.path.isdir(sbd / "cls"):  # noqa: PTH112  Path.is_dir raises in a neighbour's private folder.
                return sbd
    return None


def locate_files(voc: Path) -> tuple[dict[str, tuple[Path, str]], dict[str, tuple[Path, str]]]:
    """The folder and file name of each id's image, and of its mask. VOC's own masks, which mark void, come first."""
    images = [(voc / "JPEGImages", ".jpg")]
    masks = [(voc / "SegmentationClass", ".png"), (voc / "SegmentationClassAug", ".png")]
    if sbd := find_sbd(voc):
        images.append((sbd / "img", ".jpg"))
        masks.append((sbd / "cls", ".mat"))
    return _index(images), _index(masks)


def _index(places: list[tuple[Path, str]]) -> dict[str, tuple[Path, str]]:
    # Names, not paths: there are 40,000 files, and a split needs few of them.
    found: dict[str, tuple[Path, str]] = {}
    for place, suffix in places:
        for folder in (place, place / place.name):
            for name in os.listdir(folder) if folder.is_dir() else ():  # noqa: PTH208
                if name.endswith(suffix) and not name.startswith("."):
                    found.setdefault(name.removesuffix(suffix), (folder, name))
    return found


def read_class_indices(path: Path) -> np.ndarray:
    """H×W uint8: 0 background, 1–20 the classes, 255 void."""
    labels = _read_mat(path) if path.suffix == ".mat" else read_mask_pixels(path, str(path)).values
    if labels.ndim != 2 or ((labels > len(CLASSES)) & (labels != IGNORE)).any():
        raise InputError(f"{path} does not hold PASCAL's class indices 0–20 and 255. Restore it from the download.")
    return labels.astype(np.uint8, copy=False)


def _read_mat(path: Path) -> np.ndarray:
    from scipy.io.matlab import MatReadError, loadmat

    try:
        return np.ascontiguousarray(loadmat(path)["GTcls"][0]["Segmentation"][0])
    except (OSError, MatReadError, LookupError, TypeError, ValueError, zlib.error) as error:
        raise InputError(f"{path} is not one of SBD's masks ({error}). Restore it from the download.") from error
