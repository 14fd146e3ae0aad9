"""What a segmenter says about one image."""

from functools import cached_property

import numpy as np
import torch
from PIL import Image

from episodes.errors import InputError
from fewshot.inference.labellings import Drawn, Labelling
from fewshot.inference.legend import Legend
from fewshot.inference.overlay import overlay, palette_image

# Beside the image and the model, a larger array would take a process past 4 GB.
MAX_PROBABILITY_BYTES = 2 * 10**9


class Prediction:
    """Arrays at the image's own size are made when first asked for, so a large scene costs only what is used."""

    def __init__(
        self,
        image: np.ndarray,
        labelling: Labelling,
        legend: Legend,
        quality: float | None = None,
        unfamiliar: bool | None = None,
    ) -> None:
        """`image` is H×W×3 uint8."""
        self._image, self._labelling, self._legend = image, labelling, legend
        self.quality = quality
        """The IoU to expect, from 0 to 1. None for a drawn mask, or from a method that cannot tell."""
        self.unfamiliar = unfamiliar
        """Whether the image is unlike every support. It is None where `quality` is."""

    @classmethod
    def from_mask(cls, image: np.ndarray, mask: np.ndarray, legend: Legend) -> "Prediction":
        """What an H×W mask of the legend's values says of an H×W×3 uint8 image. Any other value is no class."""
        if mask.shape != image.shape[:2]:
            raise InputError(f"The mask's shape is {mask.shape}. Give one of the image's size, {image.shape[:2]}.")
        return cls(image, Drawn(legend.to_labels(mask), legend), legend)

    @property
    def classes(self) -> dict[int, str]:
        """The name of each value that `mask` can hold besides `background`, in the order of `probability`."""
        return dict(zip(self._legend.values, self._legend.names, strict=True))

    @property
    def background(self) -> int:
        """What `mask` holds where there is no class: 0, unless that is a class's value."""
        return self._legend.background

    @cached_property
    def mask(self) -> np.ndarray:
        """H×W integers: each class has the value that it has in the supports' masks."""
        return self._legend.to_mask(self._labelling.labels)

    @cached_property
    def probability(self) -> np.ndarray:
        """(1 + classes)×H×W float32, background first. A closed-set network has no plane for the background."""
        planes, (height, width) = self._legend.planes, self._image.shape[:2]
        needed = planes * height * width * torch.float32.itemsize
        if needed > MAX_PROBABILITY_BYTES:
            raise InputError(
                f"The probability of {planes} labels at {width}×{height} pixels would take {needed / 10**9:.1f} GB, "
                f"over the limit of {MAX_PROBABILITY_BYTES // 10**9}. Use `mask` and `confidence`, or predict a part "
                "of the image."
            )
        probability = torch.empty(planes, height, width, dtype=torch.float32)
        self._labelling.write_probability(probability)
        return probability.numpy()

    @property
    def areas(self) -> dict[str, int]:
        """Each class's pixels."""
        counts = Image.fromarray(self._labelling.labels).histogram()[1:]
        return dict(zip(self._legend.names, counts, strict=False))

    @property
    def confidence(self) -> dict[str, float | None]:
        """Each class's mean probability where it was predicted. None if that is nowhere, or the mask was drawn."""
        areas, means = self.areas, self._labelling.confidences()
        return {name: mean if areas[name] else None for name, mean in zip(areas, means, strict=True)}

    def overlay(self) -> Image.Image:
        """The image with each class tinted and outlined."""
        return overlay(self._image, self._labelling.labels, self._legend.colours)

    def mask_image(self) -> Image.Image:
        """`mask` as an image to save as PNG. Its palette makes the values visible: white for a single class."""
        if self.mask.dtype != np.uint8:
            return Image.fromarray(self.mask)
        return palette_image(self.mask, self._legend.palette(int(self.mask.max())))
