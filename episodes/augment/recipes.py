"""The recipes by name."""

from dataclasses import replace
from pathlib import Path
from typing import Protocol

import cv2
import numpy as np

from episodes.augment.default import DefaultRecipe
from episodes.augment.fractals import FractalBank
from episodes.augment.geometry import Pair, pad
from episodes.augment.picture_folder import PictureFolder
from episodes.augment.revt import RevtRecipe
from episodes.errors import InputError


class Recipe(Protocol):
    """Takes an H×W×3 image and H×W labels, both uint8. It never changes them, but may return them."""

    def view(self, image: np.ndarray, labels: np.ndarray, random: np.random.Generator) -> Pair:
        """For episodes: another view of the same size."""

    def crop(self, image: np.ndarray, labels: np.ndarray, size: int, random: np.random.Generator) -> Pair:
        """For closed sets: a view of a part, of at most size×size."""


RECIPES: dict[str, Recipe] = {
    "default": DefaultRecipe(),
    "a1": RevtRecipe(photo_aug=True),
    "a2": RevtRecipe(),
    "a3": RevtRecipe(flip=False),
    "a4": RevtRecipe(mixing_pictures=FractalBank()),
    "a5": RevtRecipe(bilateral=True, photo_aug=True),
    "a6": RevtRecipe(bilateral=True, mixing_pictures=FractalBank()),
}


def make_recipe(name: str, mixing_pictures: Path | None = None) -> Recipe:
    """The recipe, ready for a training. If it mixes, a folder of pictures replaces the generated ones.

    This turns off OpenCV's thread pool, which would compete with the loader's threads and with torch's.
    """
    if name not in RECIPES:
        raise InputError(f"There is no augmentation recipe {name!r}. Choose from {', '.join(RECIPES)}.")
    cv2.setNumThreads(0)
    recipe = RECIPES[name]
    if mixing_pictures is not None and isinstance(recipe, RevtRecipe) and recipe.mixing_pictures is not None:
        return replace(recipe, mixing_pictures=PictureFolder(mixing_pictures))
    return recipe


def training_crop(
    image: np.ndarray, labels: np.ndarray, size: int, recipe: Recipe, random: np.random.Generator
) -> Pair:
    """New arrays of exactly size×size, from an image and its labels at their `fit_size`. Padding is ignored."""
    return pad(*recipe.crop(image, labels, size, random), size)
