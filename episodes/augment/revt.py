"""The recipes of "A Re-Parameterized Vision Transformer (ReVT) for Domain-Generalized Semantic Segmentation"."""

from dataclasses import dataclass

import numpy as np

from episodes.augment.colour import apply_photo_aug, filter_bilaterally, toss_coin
from episodes.augment.geometry import Pair, Window, count_label_areas, draw_window, mirror
from episodes.augment.pixmix import MixingPictures, pixmix

CROP_TRIES = 10
LARGEST_CLASS_SHARE = 0.75


@dataclass(frozen=True, kw_only=True)
class RevtRecipe:
    bilateral: bool = False
    flip: bool = True
    photo_aug: bool = False
    mixing_pictures: MixingPictures | None = None
    """Those that PixMix* mixes in, if it is used."""

    def view(self, image: np.ndarray, labels: np.ndarray, random: np.random.Generator) -> Pair:
        if self.bilateral and toss_coin(random):
            image = filter_bilaterally(image, random)
        image, labels = mirror(image, labels, self.flip and toss_coin(random))
        if self.photo_aug:
            image = apply_photo_aug(image, random)
        if self.mixing_pictures is not None:
            image = pixmix(image, self.mixing_pictures, random)
        return image, labels

    def crop(self, image: np.ndarray, labels: np.ndarray, size: int, random: np.random.Generator) -> Pair:
        window = draw_varied_window(labels, size, random)
        return self.view(image[window], labels[window], random)


def draw_varied_window(labels: np.ndarray, size: int, random: np.random.Generator) -> Window:
    """A window that no class dominates, which takes two classes at least, or else any window."""
    extent = np.minimum(labels.shape, size)
    for _ in range(CROP_TRIES):
        window = draw_window(labels.shape, extent, random)
        areas = count_label_areas(labels[window])
        if areas.max() < LARGEST_CLASS_SHARE * areas.sum():
            return window
    return draw_window(labels.shape, extent, random)
