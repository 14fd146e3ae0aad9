"""The bands of an image that are to be shown, in the units that its window is about."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from episodes.images.bands import full_value
from episodes.images.decoded import Decoded, Display, Window
from episodes.images.intensity import choose_window, sample_levels


@dataclass(frozen=True)
class Measurements:
    values: np.ndarray
    """H×W or H×W×C, without alpha."""
    no_data: float | None
    display: Display

    @classmethod
    def of(cls, decoded: Decoded) -> "Measurements":
        values, display = np.asarray(decoded.pixels), decoded.display
        if display.rescale:
            return cls(display.rescale(values), None, display)
        if decoded.has_alpha or _ends_in_filler(values):
            values = values[..., 0] if values.shape[2] == 2 else values[..., :-1]
        return cls(values, decoded.no_data, display)

    @property
    def is_deep(self) -> bool:
        return self.values.dtype not in (np.uint8, bool)

    @cached_property
    def levels(self) -> np.ndarray:
        return sample_levels(self.values, self.no_data)

    def choose_own_window(self) -> Window:
        if self.display.window:
            return self.display.window
        return choose_window(self.levels) if self.is_deep else (0, full_value(self.values.dtype))


def _ends_in_filler(values: np.ndarray) -> bool:
    """Whether a second or fourth band is full everywhere, as it is where it only pads the pixels."""
    if values.shape[2:] not in ((2,), (4,)):
        return False
    return bool(values[..., -1].min() == values[..., -1].max() == full_value(values.dtype))
