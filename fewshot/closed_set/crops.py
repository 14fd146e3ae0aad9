"""Training crops of a source domain."""

from collections.abc import Iterable
from functools import lru_cache

import numpy as np
import torch
from PIL import Image
from torch import Tensor

from episodes.augment import Recipe, fit_size, training_crop
from episodes.images import image_shape, resize_image
from episodes.scenes import Scene, SceneSet

DECODED_IMAGE_BYTES = 10**9
LARGEST_DEFAULT_SIZE = 512
SURVEYED = 32
CHOSEN_CLASSES = 5
STREET_CHOSEN = ("road", "sky", "building", "sidewalk", "vegetation")


class Crops:
    """An endless sequence, in shuffled epochs, in which each crop depends on (seed, index) alone."""

    def __init__(self, source: SceneSet, size: int, recipe: Recipe, seed: int) -> None:
        self.scenes, self.size, self.recipe, self.seed = source.scenes, size, recipe, seed
        self.scaled = lru_cache(DECODED_IMAGE_BYTES // (15 * size**2))(self.read)
        self.order = lru_cache(2)(lambda epoch: np.random.default_rng([seed, 1, epoch]).permutation(len(self.scenes)))

    def read(self, position: int) -> tuple[np.ndarray, np.ndarray]:
        image, labels = self.scenes[position].read()
        height, width = fit_size(image.shape, self.size)
        # Pillow's nearest takes pixels' centres, as the image's resize does.
        labels = np.asarray(Image.fromarray(labels).resize((width, height), Image.Resampling.NEAREST))
        return resize_image(image, (height, width)), labels

    def __getitem__(self, index: int) -> tuple[np.ndarray, np.ndarray]:
        epoch, position = divmod(index, len(self.scenes))
        random = np.random.default_rng([self.seed, 2, index])
        return training_crop(*self.scaled(int(self.order(epoch)[position])), self.size, self.recipe, random)

    def batch(self, indices: Iterable[int]) -> tuple[Tensor, Tensor]:
        """→ images [B, 3, size, size] and labels [B, size, size], uint8."""
        images, labels = (torch.from_numpy(np.stack(each)) for each in zip(*(self[i] for i in indices), strict=True))
        return images.permute(0, 3, 1, 2), labels


def surveyed(source: SceneSet) -> tuple[Scene, ...]:
    return source.scenes[:: -(-len(source.scenes) // SURVEYED)]


def suitable_size(source: SceneSet) -> int:
    """The largest crop, up to the papers', for which the usual image is not enlarged."""
    side = np.median([min(image_shape(scene.image)[:2]) for scene in surveyed(source)])
    largest = LARGEST_DEFAULT_SIZE * side / min(fit_size((1, 1), LARGEST_DEFAULT_SIZE))
    return int(np.clip(largest // 32 * 32, 64, LARGEST_DEFAULT_SIZE))


def chosen_classes(source: SceneSet) -> list[int]:
    """Those that SAN and SAW treat: the paper's five where the set has them, and else the most frequent."""
    names = source.classes.names
    if set(STREET_CHOSEN) <= set(names):
        return [names.index(name) for name in STREET_CHOSEN]
    pixels = np.sum([Image.fromarray(scene.read()[1]).histogram() for scene in surveyed(source)], axis=0)
    return np.argsort(-pixels[: len(names)], kind="stable")[:CHOSEN_CLASSES].tolist()
