"""Episodes as tensors."""

import zlib
from collections.abc import Sequence
from dataclasses import dataclass
from functools import lru_cache

import numpy as np
import torch
from torch import Tensor

from episodes.augment import RECIPES, Recipe
from episodes.dataset import IGNORE, Sample
from episodes.images import resize_image
from episodes.masks import resize_labels
from episodes.sampling.sampler import Episode


@dataclass(frozen=True)
class Batch:
    """B episodes of K shots, all uint8. Masks hold 0, 1 and `IGNORE`."""

    supports: Tensor
    """[B, K, 3, H, W]"""
    support_masks: Tensor
    """[B, K, H, W]"""
    queries: Tensor
    """[B, 3, H, W]"""
    query_masks: Tensor
    """[B, h, w], at the size at which predictions are scored."""

    def __getitem__(self, episodes: slice) -> "Batch":
        return Batch(*(tensor[episodes] for tensor in vars(self).values()))


@dataclass(frozen=True)
class Augmentation:
    """Each image's view depends on (seed, episode index, place in the episode) alone."""

    seed: int
    views: int = 0
    """If positive, every image has only this many views, so that their features can be cached."""
    recipe: Recipe = RECIPES["default"]

    def generator(self, index: int, place: int, sample: Sample) -> np.random.Generator:
        fresh = np.random.default_rng([self.seed, 2, index, place])
        if not self.views:
            return fresh
        image, view = zlib.crc32(ascii(sample.id).encode()), int(fresh.integers(self.views))
        return np.random.default_rng([self.seed, 3, image, view])


class Loader:
    """Decodes episodes, and remembers recent images in up to `memory` bytes.

    Images come at `size`² and query masks at `score_size`², or at their own size if that is None.
    """

    def __init__(self, size: int, score_size: int | None, memory: int, augmentation: Augmentation | None = None):
        self.size, self.score_size, self.augmentation = size, score_size, augmentation
        self.remembered = lru_cache(memory // (4 * size**2 + (score_size or 0) ** 2))(self.decode)

    def decode(self, sample: Sample) -> tuple[np.ndarray, np.ndarray, np.ndarray | None]:
        """The image, its labels, and its labels at the score size unless those are too large to remember."""
        if self.score_size in (self.size, None):
            image, labels = sample.read(self.size)
            return image, labels, labels if self.score_size else None
        image, labels = sample.read(None)
        return resize_image(image, self.size), resize_labels(labels, self.size), resize_labels(labels, self.score_size)

    def batch(self, episodes: Sequence[Episode], first_index: int = 0) -> Batch:
        images, masks = [], []
        for index, episode in enumerate(episodes, start=first_index):
            for place, sample in enumerate((episode.query, *episode.supports)):
                image, labels, truth = self.remembered(sample)
                if self.augmentation:
                    random = self.augmentation.generator(index, place, sample)
                    image, labels = self.augmentation.recipe.view(image, labels, random)
                elif place == 0:
                    labels = sample.read(None)[1] if truth is None else truth
                images.append(image)
                masks.append(isolate_class(labels, find_label(sample, episode.class_name)))
        members = len(images) // len(episodes)
        pictures = torch.from_numpy(np.stack(images)).permute(0, 3, 1, 2).unflatten(0, (-1, members))
        query_masks = torch.from_numpy(np.stack(masks[::members]))
        del masks[::members]
        support_masks = torch.from_numpy(np.stack(masks)).unflatten(0, (-1, members - 1))
        return Batch(pictures[:, 1:], support_masks, pictures[:, 0], query_masks)


def find_label(sample: Sample, class_name: str) -> int:
    """For a class that the sample does not show, this is a label that none of its pixels has."""
    return (*sample.classes, class_name).index(class_name) + 1


def isolate_class(labels: np.ndarray, label: int) -> np.ndarray:
    return (labels == label).view(np.uint8) | (labels == IGNORE).view(np.uint8) * np.uint8(IGNORE)
