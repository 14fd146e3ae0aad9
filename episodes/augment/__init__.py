"""Training augmentation, all drawn from the generator that is passed in."""

from episodes.augment.geometry import fit_size
from episodes.augment.recipes import RECIPES, Recipe, make_recipe, training_crop

__all__ = ["RECIPES", "Recipe", "fit_size", "make_recipe", "training_crop"]
