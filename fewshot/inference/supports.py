"""A user's labelled images, from arrays or files, at the size of a model's input."""

import os
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import torch
from PIL import Image
from torch import Tensor

from episodes.annotations import Annotated, read_annotated
from episodes.dataset import IGNORE
from episodes.errors import InputError
from episodes.images import read_image, resize_image
from episodes.images.decoding import describe
from episodes.label_options import LabelOptions
from episodes.masks import check_same_shape, read_label_maps, resize_labels
from episodes.masks.class_names import is_ignored
from episodes.sampling.sampler import MAX_SHOTS
from fewshot.inference.legend import Legend
from fewshot.inference.originals import Original
from fewshot.inference.tiling import support_windows
from fewshot.runs.console import say

Names = Mapping[int, str] | Sequence[str]


@dataclass(frozen=True)
class Supports:
    images: Tensor
    """[K, 3, size, size] uint8"""
    labels: Tensor
    """[K, size, size] uint8: 0, a class's position in the legend from 1, or `IGNORE`."""
    legend: Legend
    shape: Sequence[int]
    """The usual (height, width) of a support before it was resized."""
    originals: Sequence[Original] = ()


def is_one_image(source: object) -> bool:
    """An array of three axes is one image if either end could be channels, and else a stack of grey ones."""
    if isinstance(source, np.ndarray | Tensor):
        return source.ndim < 3 or (source.ndim == 3 and min(source.shape[0], source.shape[2]) <= 4)
    return isinstance(source, str | os.PathLike | Image.Image) or not isinstance(source, Iterable)


def from_pairs(
    images: Any, masks: Any, names: Names | None, options: LabelOptions, size: int, tile: int | None
) -> Supports:
    images = [images] if is_one_image(images) else list(images)
    stacked = getattr(masks, "ndim", 0) == 3 and len(masks) == len(images)
    masks = [masks] if is_one_image(masks) and not stacked else list(masks)
    if len(images) != len(masks):
        raise InputError(f"Got {len(images)} support image(s) and {len(masks)} mask(s). Give one mask for each image.")
    require_shots(len(images), "The supports")
    maps = read_label_maps(masks, options, [names] if isinstance(names, str) else names)
    if not maps.classes:
        shown = ", ".join(describe(mask, f"mask {number}") for number, mask in enumerate(masks, start=1))
        raise InputError(f"No support shows a class: {shown} hold(s) only background. Mark the object in a mask.")
    for value, name in names.items() if isinstance(names, Mapping) else ():
        if value not in (0, options.ignore_index) and name not in maps.classes and not is_ignored(name):
            raise unseen_class(name)

    def read(number: int) -> tuple[np.ndarray, np.ndarray]:
        image, labels = read_image(images[number]), maps.labels[number]
        both = describe(images[number], f"image {number + 1}"), describe(masks[number], f"Mask {number + 1}")
        check_same_shape(image.shape, labels.shape, *both)
        return image, labels

    return resized(map(read, range(len(images))), Legend.of(maps.classes, maps.values, maps.colours), size, tile)


def from_annotated(annotated: Annotated, size: int, tile: int | None) -> Supports:
    dataset = annotated.dataset
    require_shots(len(dataset.samples), dataset.name)
    for skipped in dataset.skipped:
        say(f"Not used as a support: {skipped.what} ({skipped.why}).")
    if annotated.unshown:
        say(f"No support shows {', '.join(map(repr, annotated.unshown))} of classes.txt, so no mask will.")

    def read(number: int) -> tuple[np.ndarray, np.ndarray]:
        sample = dataset.samples[number]
        image, labels = sample.read(None)
        positions = np.zeros(256, np.uint8)
        positions[1 : len(sample.classes) + 1] = [dataset.classes.index(name) + 1 for name in sample.classes]
        positions[IGNORE] = IGNORE
        return image, positions[labels]

    legend = Legend.of(dataset.classes, annotated.values, annotated.colours)
    return resized(map(read, range(len(dataset.samples))), legend, size, tile)


def read_supports(path: Path, options: LabelOptions) -> Annotated:
    return read_annotated(path.expanduser(), options, max_images=MAX_SHOTS)


def unseen_class(name: str) -> InputError:
    return InputError(f"No support shows the class {name!r}. Label it in one of them, or leave it out.")


def require_shots(count: int, what: str) -> None:
    if not 1 <= count <= MAX_SHOTS:
        raise InputError(f"{what}: found {count} labelled images. Give from 1 to {MAX_SHOTS}; five is usually enough.")


def resized(pairs: Iterable[tuple[np.ndarray, np.ndarray]], legend: Legend, size: int, tile: int | None) -> Supports:
    images, labels, shapes, originals = [], [], [], []
    for image, label in pairs:
        originals.append(Original.of(image, label))
        for window in support_windows(label, tile) if tile else [np.s_[:, :]]:
            images.append(resize_image(image[window], size))
            labels.append(resize_keeping_classes(label[window], size))
            shapes.append(label[window].shape)
    stacked = torch.from_numpy(np.stack(labels))
    for position, name in enumerate(legend.names, start=1):
        if not (stacked == position).any():
            raise unseen_class(name)
    shape = np.median(shapes, axis=0).astype(int).tolist()
    return Supports(torch.from_numpy(np.stack(images)).permute(0, 3, 1, 2), stacked, legend, shape, originals)


def resize_keeping_classes(labels: np.ndarray, size: int) -> np.ndarray:
    """Nearest-neighbour resize, after which a class so small that it fell between the samples is put back."""
    small = resize_labels(labels, size)
    for lost in shown_labels(labels) - shown_labels(small):
        rows, columns = np.nonzero(labels == lost)
        small[rows * size // labels.shape[0], columns * size // labels.shape[1]] = lost
    return small


def shown_labels(labels: np.ndarray) -> set[int]:
    return set(np.flatnonzero(Image.fromarray(labels).histogram()).tolist()) - {0, IGNORE}
