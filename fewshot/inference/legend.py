"""What the values in a predicted mask mean.

Inside the package an image's classes are held as *labels*: 0 for no class, a class's position in the legend from 1,
or `IGNORE`. A *mask* is what users see, and holds their own values.
"""

from collections.abc import Collection, Sequence
from dataclasses import dataclass

import numpy as np

from episodes.dataset import IGNORE
from episodes.masks.colours import PASCAL_VOID, as_triple, default_colours
from episodes.masks.encoding import Colour
from fewshot.inference.blocks import blocks_of

BLACK = (0, 0, 0)
GREY = (128, 128, 128)
WHITE = (255, 255, 255)
CREAM = as_triple(PASCAL_VOID)


@dataclass(frozen=True)
class Legend:
    """Each class's name, its value in masks, and its colour in overlays."""

    names: Sequence[str]
    values: Sequence[int]
    colours: Sequence[Colour]
    background: int = 0
    """The value that a mask holds where there is no class."""
    closed_set: bool = False
    """Whether the model gives every pixel a class, and so has no probability for the background."""

    @classmethod
    def of(
        cls,
        names: Sequence[str],
        values: Sequence[int],
        colours: Sequence[Colour] | None,
        *,
        background: int | None = None,
        closed_set: bool = False,
    ) -> "Legend":
        """With no `background` it is 0, unless that is a class's value."""
        values = [int(value) for value in values]
        if background is None:
            background = highest_free_byte(values) if 0 in values else 0
        return cls(list(names), values, list(colours or default_colours(len(names))), background, closed_set)

    @property
    def planes(self) -> int:
        """How many logits or probabilities each pixel has."""
        return len(self.names) + (0 if self.closed_set else 1)

    @property
    def ignored(self) -> int:
        """The value that a support's own mask holds where it is to be ignored."""
        return highest_free_byte(self.values)

    def to_mask(self, labels: np.ndarray) -> np.ndarray:
        """H×W labels as mask values, in the smallest type that holds them."""
        values = [self.background, *self.values]
        table = np.full(256, self.ignored, np.min_scalar_type(max(values)))
        table[: len(values)] = values
        return table[labels]

    def to_labels(self, mask: np.ndarray) -> np.ndarray:
        """H×W mask values as labels. A value of no class is background."""
        order = np.argsort(self.values)
        rising_values, rising_labels = np.array(self.values)[order], (order + 1).astype(np.uint8)
        labels = np.empty(mask.shape, np.uint8)
        for block in blocks_of(mask.shape):
            places = np.searchsorted(rising_values, mask[block]).clip(max=len(order) - 1)
            labels[block] = rising_labels[places] * (rising_values[places] == mask[block])
        return labels

    def palette(self, highest_value: int) -> list[Colour]:
        """A colour for each value of an 8-bit mask, up to the highest that it holds. A single class is white."""
        colours = self.colours if len(self.colours) > 1 else [WHITE]
        if self.background == 0:
            colours = [GREY if colour == BLACK else colour for colour in colours]  # Black is the background's.
        # Black or white at another index than 0 would have the file read back as colours.
        colour_of = {self.background: CREAM, 0: BLACK, self.ignored: CREAM}
        colour_of.update(zip(self.values, colours, strict=True))
        return [colour_of.get(value, WHITE) for value in range(max(highest_value, *self.values) + 1)]


def highest_free_byte(taken: Collection[int]) -> int:
    """255, the usual mark for what is unknown, if no class has it."""
    return max(set(range(IGNORE + 1)) - set(taken))
