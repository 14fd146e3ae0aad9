"""Training crops of a source domain."""

import math
from collections.abc import Iterable
from functools import lru_cache

import numpy as np
import torch
from PIL import Image
from torch import Tensor

from episodes.annotations.base import AnnotatedSample
from episodes.augment import Recipe, fit_size, training_crop
from episodes.dataset import Sample
from episodes.images import image_shape, resize_image
from episodes.readers.closed_set.dataset import ClosedSet
from fewshot.closed_set.network import WIDEST_STRIDE

DECODED_IMAGE_BYTES = 10**9
# A scaled image and its labels, for each pixel of a crop: 4 bytes, on about 1.4 by 2.7 sides of it.
BYTES_PER_CROP_PIXEL = 15
# The papers' crop, and the least that leaves the encoder's last stage more than one position.
LARGEST_DEFAULT_SIZE, SMALLEST_DEFAULT_SIZE = 512, 64
# Enough images to tell the usual size and the frequent classes.
SURVEYED = 32
# SAN-SAW's paper treats these five.
STREET_CHOSEN = ("road", "sky", "building", "sidewalk", "vegetation")


class Crops:
    """An endless sequence, in shuffled epochs, in which each crop depends on (seed, index) alone."""

    def __init__(self, source: ClosedSet, size: int, recipe: Recipe, seed: int) -> None:
        self.samples, self.size, self.recipe, self.seed = source.samples, size, recipe, seed
        self.scaled = lru_cache(DECODED_IMAGE_BYTES // (BYTES_PER_CROP_PIXEL * size**2))(self.read)
        self.order = lru_cache(2)(self.shuffle)

    def shuffle(self, epoch: int) -> np.ndarray:
        return np.random.default_rng([self.seed, 1, epoch]).permutation(len(self.samples))

    def read(self, position: int) -> tuple[np.ndarray, np.ndarray]:
        image, labels = self.samples[position].read(None)
        height, width = fit_size(image.shape, self.size)
        # Pillow's nearest takes pixels' centres, as the image's resize does.
        labels = np.asarray(Image.fromarray(labels).resize((width, height), Image.Resampling.NEAREST))
        return resize_image(image, (height, width)), labels

    def __getitem__(self, index: int) -> tuple[np.ndarray, np.ndarray]:
        epoch, position = divmod(index, len(self.samples))
        random = np.random.default_rng([self.seed, 2, index])
        return training_crop(*self.scaled(int(self.order(epoch)[position])), self.size, self.recipe, random)

    def batch(self, indices: Iterable[int]) -> tuple[Tensor, Tensor]:
        """→ images [B, 3, size, size] and labels [B, size, size], uint8."""
        crops = [self[index] for index in indices]
        images = torch.from_numpy(np.stack([image for image, _ in crops]))
        return images.permute(0, 3, 1, 2), torch.from_numpy(np.stack([labels for _, labels in crops]))


def pick_evenly(source: ClosedSet) -> tuple[Sample, ...]:
    return source.samples[:: math.ceil(len(source.samples) / SURVEYED)]


def measure_short_side(sample: Sample) -> int:
    return min(image_shape(sample.image) if isinstance(sample, AnnotatedSample) else sample.read(None)[1].shape)


def choose_crop_size(source: ClosedSet) -> int:
    """The largest crop, up to the papers', for which the usual image is not enlarged."""
    side = np.median([measure_short_side(sample) for sample in pick_evenly(source)])
    largest = LARGEST_DEFAULT_SIZE * side / min(fit_size((1, 1), LARGEST_DEFAULT_SIZE))
    return int(np.clip(largest // WIDEST_STRIDE * WIDEST_STRIDE, SMALLEST_DEFAULT_SIZE, LARGEST_DEFAULT_SIZE))


def choose_treated_classes(source: ClosedSet) -> list[int]:
    """Those that SAN and SAW treat: the paper's five where the set has them, and else the most frequent."""
    names = source.table.names
    if set(STREET_CHOSEN) <= set(names):
        return [names.index(name) for name in STREET_CHOSEN]
    pixels = np.sum([Image.fromarray(sample.read(None)[1]).histogram() for sample in pick_evenly(source)], axis=0)
    return np.argsort(-pixels[: len(names)], kind="stable")[: len(STREET_CHOSEN)].tolist()
