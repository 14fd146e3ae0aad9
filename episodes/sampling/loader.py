"""Episodes as tensors."""

import zlib
from collections.abc import Sequence
from dataclasses import dataclass
from functools import lru_cache
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from episodes.augment import RECIPES, Recipe
from episodes.dataset import IGNORE, Sample
from episodes.images import resize_image, shape_within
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


class Members(NamedTuple):
    """An episode's query and then its supports, as H×W×3 images and masks like those of a `Batch`."""

    images: list[np.ndarray]
    masks: list[np.ndarray]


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
    With `most_pixels`, images keep their own shapes up to that size, and must be loaded with `members`.
    """

    def __init__(
        self,
        size: int,
        score_size: int | None,
        memory: int,
        augmentation: Augmentation | None = None,
        most_pixels: int | None = None,
    ) -> None:
        self.size, self.score_size, self.augmentation, self.most_pixels = size, score_size, augmentation, most_pixels
        self.remembered = lru_cache(memory // (4 * (most_pixels or size**2) + (score_size or 0) ** 2))(self.decode)

    def decode(self, sample: Sample) -> tuple[np.ndarray, np.ndarray, np.ndarray | None]:
        """The image, its labels, and its labels at the score size unless those are too large to remember."""
        if self.score_size in (self.size, None) and not self.most_pixels:
            image, labels = sample.read(self.size)
            return image, labels, labels if self.score_size else None
        image, labels = sample.read(None)
        shape = shape_within(labels.shape, self.most_pixels) if self.most_pixels else self.size
        truth = resize_labels(labels, self.score_size) if self.score_size else None
        return resize_image(image, shape), resize_labels(labels, shape), truth

    def members(self, episode: Episode, index: int = 0) -> Members:
        """`index` is the episode's place in its run, which decides how it is augmented."""
        members = Members([], [])
        for place, sample in enumerate((episode.query, *episode.supports)):
            image, labels, truth = self.remembered(sample)
            if self.augmentation:
                random = self.augmentation.generator(index, place, sample)
                image, labels = self.augmentation.recipe.view(image, labels, random)
            elif place == 0:
                labels = sample.read(None)[1] if truth is None else truth
            members.images.append(image)
            members.masks.append(isolate_class(labels, find_label(sample, episode.class_name)))
        return members

    def batch(self, episodes: Sequence[Episode], first_index: int = 0) -> Batch:
        loaded = [self.members(episode, index) for index, episode in enumerate(episodes, start=first_index)]
        pictures = torch.from_numpy(np.array([each.images for each in loaded])).permute(0, 1, 4, 2, 3)
        support_masks = torch.from_numpy(np.array([each.masks[1:] for each in loaded]))
        query_masks = torch.from_numpy(np.array([each.masks[0] for each in loaded]))
        return Batch(pictures[:, 1:], support_masks, pictures[:, 0], query_masks)


def find_label(sample: Sample, class_name: str) -> int:
    """For a class that the sample does not show, this is a label that none of its pixels has."""
    return (*sample.classes, class_name).index(class_name) + 1


def isolate_class(labels: np.ndarray, label: int) -> np.ndarray:
    return (labels == label).view(np.uint8) | (labels == IGNORE).view(np.uint8) * np.uint8(IGNORE)
