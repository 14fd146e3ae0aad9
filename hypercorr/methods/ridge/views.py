"""What the backbone is shown of an image: an overview that keeps its shape, and close-ups of windows."""

import math
from collections.abc import Sequence
from typing import NamedTuple

import torch
from torch import Tensor
from torch.nn import functional as F

from hypercorr.labels import IGNORE, VALUES
from hypercorr.methods.ridge.tokens import PATCH
from hypercorr.methods.ridge.windows import Window

CLOSE_UP = 5 / 7  # Of the overview's side: half its tokens, and under half its time.
MOST_STRETCH = 2  # An overview's long side, in sides of a square one. A longer image is squashed.


class View(NamedTuple):
    window: Window
    shape: tuple[int, int]
    """What the window is resized to."""

    @classmethod
    def overview(cls, shape: Sequence[int], size: int) -> "View":
        """The whole image, with as many pixels as a square of `size`."""
        stretch = min(max(math.sqrt(shape[1] / shape[0]), 1 / MOST_STRETCH), MOST_STRETCH)
        resized = (size, size) if stretch == 1 else (_whole_patches(size / stretch), _whole_patches(size * stretch))
        return cls(Window.whole(shape), resized)

    @classmethod
    def close_up(cls, window: Window, size: int) -> "View":
        side = _whole_patches(CLOSE_UP * size)
        return cls(window, (side, side))

    def within(self, most_pixels: int) -> "View":
        scale = min(1, math.sqrt(most_pixels / math.prod(self.shape)))
        return View(self.window, (round(self.shape[0] * scale), round(self.shape[1] * scale)))

    def of_image(self, image: Tensor) -> Tensor:
        """image [3, H, W] uint8 on the host → [3, *shape]."""
        return F.interpolate(self.window.crop(image)[None], self.shape, mode="bilinear", antialias=True)[0]

    def of_labels(self, labels: Tensor) -> Tensor:
        """labels [H, W] on the host → [*shape]. A class so small that it falls between the samples is put back."""
        labels = self.window.crop(labels)
        resized = F.interpolate(labels[None, None], self.shape, mode="nearest-exact")[0, 0]
        is_lost = (labels.flatten().bincount(minlength=VALUES) > 0) & (
            resized.flatten().bincount(minlength=VALUES) == 0
        )
        is_lost[[0, IGNORE]] = False
        if is_lost.any():
            rows, columns = is_lost[labels.int()].nonzero(as_tuple=True)
            places = rows * self.shape[0] // labels.shape[0], columns * self.shape[1] // labels.shape[1]
            resized[places] = labels[rows, columns]
        return resized


class Mosaic:
    """Blends maps of overlapping windows into maps [C, *grid] of their image, trusting a window's middle most."""

    def __init__(self, maps: Tensor, shape: Sequence[int], weight: float) -> None:
        """It starts from `maps`, which it overwrites, and which count `weight` times as much as a window's middle."""
        self.maps, self.shape = maps, shape
        self.weights = torch.full_like(maps[0], weight)

    def place(self, window: Window) -> Window:
        """Where a window of the image lies on the maps."""
        return window.rescale(self.shape, self.maps.shape[1:])

    def add(self, window: Window, maps: Tensor) -> None:
        """maps [C, *place(window).shape]"""
        place = self.place(window)
        down, across = (torch.bartlett_window(side + 2, False, device=maps.device)[1:-1] for side in place.shape)
        weight = torch.outer(down, across)
        place.crop(self.maps).lerp_(maps, weight / place.crop(self.weights).add_(weight))


def _whole_patches(side: float) -> int:
    return PATCH * max(1, round(side / PATCH))
