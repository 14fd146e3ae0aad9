"""Masks and labelled folders for the tests."""

import numpy as np
import tifffile
from PIL import Image

from episodes.label_options import LabelOptions
from episodes.masks import read_label_maps

ROWS, COLUMNS = np.mgrid[:64, :96]
DISC = np.hypot(ROWS - 32, COLUMNS - 30) < 18
BAR = (abs(ROWS - 30) < 14) & (abs(COLUMNS - 72) < 9)
TWO = (DISC + 2 * BAR).astype(np.uint8)
BLACK, WHITE, RED, BLUE = (0, 0, 0), (255, 255, 255), (237, 28, 36), (0, 0, 255)


def paint(labels, *paints):
    return np.uint8(paints)[labels.astype(np.uint8)]


def cells(ids, dtype=np.uint16):
    """A separate round cell for each id."""
    side = int(np.ceil(len(ids) ** 0.5))
    mask = np.zeros((12 * side, 12 * side), dtype)
    y, x = np.mgrid[:12, :12]
    for position, number in enumerate(ids):
        top, left = 12 * (position // side), 12 * (position % side)
        mask[top : top + 12, left : left + 12][np.hypot(y - 5.5, x - 5.5) < 3 + position % 3] = number
    return mask


def read(*masks, names=None, **options):
    return read_label_maps(masks, LabelOptions(**options), names)


def write_tiff(path, pixels, no_data=None, **options):
    tags = [] if no_data is None else [(42113, "s", 0, str(no_data), True)]
    path.parent.mkdir(parents=True, exist_ok=True)
    tifffile.imwrite(path, pixels, extratags=tags, **options)
    return path


def write_folder(folder, *masks, names=None, ending=".png"):
    (folder / "masks").mkdir(parents=True)
    for number, mask in enumerate(masks):
        write_image(folder, number, mask.shape)
        Image.fromarray(mask).save(folder / "masks" / f"{number}{ending}")
    if names:
        (folder / "classes.txt").write_text("\n".join(names))
    return folder


def write_image(folder, name, shape):
    (folder / "images").mkdir(parents=True, exist_ok=True)
    Image.new("RGB", (shape[1], shape[0])).save(folder / "images" / f"{name}.png")
