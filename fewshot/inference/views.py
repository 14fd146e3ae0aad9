"""Supports as the model sees them: whole or in tiles, and resized to its square input."""

from dataclasses import dataclass

import numpy as np
import torch
from PIL import Image
from torch import Tensor

from episodes.dataset import IGNORE
from episodes.images import resize_image
from episodes.masks import resize_labels
from episodes.sampling.sampler import MAX_SHOTS
from fewshot.inference.blocks import Window, blocks_of
from fewshot.inference.tiling import Tiling
from fewshot.settings.segment import TILES_PER_SUPPORT

# All supports' tiles together get the memory of the most supports at the largest size.
PIXELS_OF_ALL_TILES = MAX_SHOTS * 1024**2
# Of more tiles than this, an even sample and the best for each label are enough to choose from.
MOST_CANDIDATES = 4096


@dataclass(frozen=True)
class Views:
    images: Tensor
    """[K, 3, size, size] uint8"""
    labels: Tensor
    """[K, size, size] uint8: 0, a class's position in the legend from 1, or `IGNORE`."""
    shape: tuple[int, int]
    """Their usual (height, width) before they were resized."""


class ViewCollector:
    """Takes supports one at a time, so that only one is ever in memory at its own size."""

    def __init__(self, size: int, supports: int) -> None:
        self.size = size
        self.allowance = max(1, PIXELS_OF_ALL_TILES // size**2 // supports)
        self.shown = np.zeros(IGNORE, bool)
        """Whether some view shows each label."""
        self._images: list[np.ndarray] = []
        self._labels: list[np.ndarray] = []
        self._shapes: list[tuple[int, ...]] = []

    def add_whole(self, image: np.ndarray, labels: np.ndarray) -> None:
        self._images.append(resize_image(image, self.size))
        self._labels.append(resize_keeping_classes(labels, self.size))
        self._shapes.append(labels.shape)
        self.shown |= count_labels(self._labels[-1])[:IGNORE] > 0

    def add_tiles(self, image: np.ndarray, labels: np.ndarray, tile: int) -> None:
        for window in self._choose_tiles(labels, tile):
            self.add_whole(image[window], labels[window])

    def finish(self) -> Views:
        height, width = np.median(self._shapes, axis=0).astype(int).tolist()
        images = move_to_tensor(self._images).permute(0, 3, 1, 2)
        return Views(images, move_to_tensor(self._labels), (height, width))

    def _choose_tiles(self, labels: np.ndarray, tile: int) -> list[Window]:
        """The few tiles that teach most: each in turn adds most to the labels seen least so far.

        They go on until each of the support's labels is seen; past its allowance, only for labels that no view shows.
        """
        candidates, counts = list_candidates(labels, tile)
        present = counts.any(axis=0)
        counts, is_new = counts[:, present], ~self.shown[present]
        seen = np.zeros(counts.shape[1])
        chosen: list[int] = []
        while len(chosen) < len(candidates):
            worth = np.log1p(seen + counts).sum(axis=1)
            worth[chosen] = -1
            if len(chosen) >= self.allowance:
                needed = counts[:, is_new & (seen == 0)].any(axis=1)
                if not needed.any():
                    break
                worth[~needed] = -1
            elif len(chosen) >= TILES_PER_SUPPORT and seen.all():
                break
            chosen.append(int(worth.argmax()))
            seen += counts[chosen[-1]]
        return [candidates[index] for index in sorted(chosen)]


def list_candidates(labels: np.ndarray, tile: int) -> tuple[list[Window], np.ndarray]:
    """Tiles to choose from, and the pixels [tiles, labels] that each has of each label but `IGNORE`."""
    windows = Tiling.cover(labels.shape, (tile, tile), overlap=0).windows()
    counts = np.empty((IGNORE, len(windows)), np.int32)
    for index, window in enumerate(windows):
        counts[:, index] = count_labels(labels[window])[:IGNORE]
    sample = np.arange(0, len(windows), 1 + len(windows) // MOST_CANDIDATES)
    kept = np.union1d(sample, counts.argmax(axis=1))
    return [windows[index] for index in kept], np.ascontiguousarray(counts[:, kept].T)


def resize_keeping_classes(labels: np.ndarray, size: int) -> np.ndarray:
    """Nearest-neighbour resize, after which a class so small that it fell between the samples is put back."""
    small = resize_labels(labels, size)
    is_lost = (count_labels(labels) > 0) & (count_labels(small) == 0)
    is_lost[[0, IGNORE]] = False
    if is_lost.any():
        for block in blocks_of(labels.shape):
            rows, columns = np.nonzero(is_lost[labels[block]])
            rows, columns = rows + block[0].start, columns + block[1].start
            small[rows * size // labels.shape[0], columns * size // labels.shape[1]] = labels[rows, columns]
    return small


def count_labels(labels: np.ndarray) -> np.ndarray:
    """The pixels of each of the 256 labels."""
    return np.array(Image.fromarray(labels).histogram())


def move_to_tensor(arrays: list[np.ndarray]) -> Tensor:
    """Stack the arrays, emptying the list meanwhile so that they are never all in memory twice."""
    stacked = np.empty((len(arrays), *arrays[0].shape), np.uint8)
    for index in reversed(range(len(arrays))):
        stacked[index] = arrays.pop()
    return torch.from_numpy(stacked)


def view_of(image: np.ndarray, size: int) -> Tensor:
    """H×W×3 → [3, size, size]"""
    return torch.from_numpy(resize_image(image, size)).permute(2, 0, 1)
