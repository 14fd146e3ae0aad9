"""Reading back a mask that a run wrote, and that a person may have edited and saved in another way."""

from pathlib import Path

import numpy as np
from PIL import Image

from episodes.errors import InputError
from episodes.images.decoding import decode
from episodes.label_options import LabelOptions
from episodes.masks import read_label_maps
from fewshot.inference.legend import Legend


def read_saved_labels(path: Path, legend: Legend) -> np.ndarray:
    """H×W labels of the legend. A mask that shows a class which the legend lacks is an InputError."""
    pixels = decode(path).pixels
    if isinstance(pixels, Image.Image) and has_own_palette(pixels, legend):
        return legend.to_labels(np.asarray(pixels))

    is_single = len(legend.values) == 1
    names = None if is_single else dict(zip(legend.values, legend.names, strict=True))
    ignored = legend.ignored if max(legend.values) > 255 else None  # Such a mask has no palette to mark it.
    maps = read_label_maps([path], LabelOptions(mask_values="classes", ignore_index=ignored), names)
    label_of_value = {value: label for label, value in enumerate(legend.values, start=1)}
    label_of_colour = {tuple(colour): label for label, colour in enumerate(legend.colours, start=1)}
    table = np.zeros(256, np.uint8)
    for position, value in enumerate(maps.values):
        if is_single:  # Whatever paint the person chose, there is only one thing that it can mean.
            label = 1
        elif maps.colours:
            label = label_of_colour.get(maps.colours[position], 0)
        else:
            label = label_of_value.get(value, 0)
        if not label:
            raise InputError(f"{path} holds a value or colour that is none of the run's classes. Paint with theirs.")
        table[position + 1] = label
    return table[maps.labels[0]]


def has_own_palette(image: Image.Image, legend: Legend) -> bool:
    """Whether each index that is in use still has the colour that the run gave it."""
    if image.mode != "P" or max(legend.values) > 255:
        return False
    used = np.flatnonzero(image.histogram())
    colours = np.array(image.getpalette()).reshape(-1, 3).take(used, axis=0, mode="clip")
    return np.array_equal(colours, np.array(legend.palette(used.max()))[used])
