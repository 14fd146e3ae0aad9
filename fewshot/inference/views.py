"""Images as the model sees them: whole or in tiles, and resized to its square input or kept in their own shape."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
import torch
from PIL import Image
from torch import Tensor

from episodes.dataset import IGNORE
from episodes.images import resize_image, shape_within
from episodes.masks import resize_labels
from episodes.sampling.sampler import MAX_SHOTS
from fewshot.inference.blocks import Window, blocks_of
from fewshot.inference.tiling import Tiling
from fewshot.settings.segment import TILES_PER_SUPPORT

# All supports' tiles together get the memory of the most supports at the largest size.
PIXELS_OF_ALL_TILES = MAX_SHOTS * 1024**2
# Of more tiles than this, an even sample and the best for each label are enough to choose from.
MOST_CANDIDATES = 4096


class Pictures(NamedTuple):
    """Views in their own shapes."""

    images: list[Tensor]
    labels: list[Tensor]


@dataclass(frozen=True)
class Views:
    images: Tensor
    """[K, 3, size, size] uint8"""
    labels: Tensor
    """[K, size, size] uint8: 0, a class's position in the legend from 1, or `IGNORE`."""
    shape: tuple[int, int]
    """Their usual (height, width) before they were resized."""
    owners: Sequence[int]
    """The support that each is of, counted from 0."""
    pictures: Pictures | None = None
    """Kept only for a method that takes them. Checkpoints of formats 1 and 2 have none."""

    def in_own_shape(self) -> Pictures:
        """The pictures, or else the squares stretched back to their usual shape."""
        if self.pictures:
            return self.pictures
        shape = shape_within(self.shape, self.labels[0].numel())
        images = [as_tensor(resize_image(image.permute(1, 2, 0).numpy(), shape)) for image in self.images]
        return Pictures(images, [torch.from_numpy(resize_keeping_classes(each.numpy(), shape)) for each in self.labels])


@dataclass(frozen=True)
class TileViews(Sequence[Tensor]):
    """The tiles of a scene, each made only when it is asked for."""

    image: np.ndarray
    windows: Sequence[Window]
    view: Callable[[np.ndarray], Tensor]

    def __len__(self) -> int:
        return len(self.windows)

    def __getitem__(self, index: Any) -> Any:
        return self.view(self.image[self.windows[index]])


class ViewCollector:
    """Takes supports one at a time, so that only one is ever in memory at its own size."""

    def __init__(self, size: int, supports: int, most_pixels: int | None) -> None:
        """`most_pixels` is the method's."""
        self.size, self.supports, self.most_pixels = size, supports, most_pixels
        self.allowance = max(1, PIXELS_OF_ALL_TILES // size**2 // supports)
        self.shown = np.zeros(IGNORE, bool)
        """Whether some view shows each label."""
        self._images: list[np.ndarray] = []
        self._labels: list[np.ndarray] = []
        self._shapes: list[tuple[int, ...]] = []
        self._owners: list[int] = []
        self._pictures = Pictures([], [])

    def add(self, image: np.ndarray, labels: np.ndarray, tile: int | None) -> None:
        """Add a support, whole or as its most useful tiles."""
        windows = self._choose_tiles(labels, tile) if tile else Tiling.whole(labels.shape).windows()
        self._owners += [len(set(self._owners))] * len(windows)
        for window in windows:
            self._add_view(image[window], labels[window], PIXELS_OF_ALL_TILES // self.supports // len(windows))

    def finish(self) -> Views:
        height, width = np.median(self._shapes, axis=0).astype(int).tolist()
        images = move_to_tensor(self._images).permute(0, 3, 1, 2)
        pictures = self._pictures if self.most_pixels else None
        return Views(images, move_to_tensor(self._labels), (height, width), self._owners, pictures)

    def _add_view(self, image: np.ndarray, labels: np.ndarray, pixels: int) -> None:
        self._images.append(resize_image(image, self.size))
        self._labels.append(resize_keeping_classes(labels, (self.size, self.size)))
        self._shapes.append(labels.shape)
        self.shown |= count_labels(self._labels[-1])[:IGNORE] > 0
        if self.most_pixels:
            shape = shape_within(labels.shape, min(self.most_pixels, pixels))
            self._pictures.images.append(as_tensor(resize_image(image, shape)))
            self._pictures.labels.append(torch.from_numpy(resize_keeping_classes(labels, shape)))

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


def resize_keeping_classes(labels: np.ndarray, shape: tuple[int, int]) -> np.ndarray:
    """Nearest-neighbour resize, after which a class so small that it fell between the samples is put back."""
    small = resize_labels(labels, shape)
    is_lost = (count_labels(labels) > 0) & (count_labels(small) == 0)
    is_lost[[0, IGNORE]] = False
    if is_lost.any():
        for block in blocks_of(labels.shape):
            rows, columns = np.nonzero(is_lost[labels[block]])
            rows, columns = rows + block[0].start, columns + block[1].start
            small[rows * shape[0] // labels.shape[0], columns * shape[1] // labels.shape[1]] = labels[rows, columns]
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


def view_of(image: np.ndarray, size: int, most_pixels: int | None = None) -> Tensor:
    """H×W×3 → [3, size, size], or with `most_pixels` [3, h, w] in the image's own shape."""
    return as_tensor(resize_image(image, shape_within(image.shape, most_pixels) if most_pixels else size))


def as_tensor(image: np.ndarray) -> Tensor:
    return torch.from_numpy(image).permute(2, 0, 1)
