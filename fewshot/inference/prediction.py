"""What a segmenter says about one image."""

from collections.abc import Sequence
from functools import cached_property

import numpy as np
import torch
import torch.nn.functional as F
from PIL import Image
from torch import Tensor

from fewshot.inference.overlay import overlay, palette_image
from fewshot.inference.supports import Legend

WHITE = (255, 255, 255)


class Prediction:
    """Arrays at the image's own size are made when first asked for, so a large scene costs only what is used."""

    def __init__(self, image: np.ndarray, logits: Tensor, legend: Legend) -> None:
        """image H×W×3 uint8; logits [1 + classes, h, w]."""
        self._image, self._logits, self._legend = image, logits, legend

    @property
    def classes(self) -> dict[int, str]:
        """The name of each value that `mask` can hold besides 0, in the order of `probability[1:]`."""
        return dict(zip(self._legend.values, self._legend.names, strict=True))

    @cached_property
    def mask(self) -> np.ndarray:
        """H×W integers: 0 is background, and each class has the value that it has in the supports' masks."""
        values = np.array([0, *self._legend.values])
        return values.astype(np.min_scalar_type(values.max()))[self._labels]

    @cached_property
    def probability(self) -> np.ndarray:
        """(1 + classes)×H×W float32, background first."""
        return self._enlarged(self._logits).softmax(dim=0).numpy()

    @property
    def areas(self) -> dict[str, int]:
        """Each class's pixels."""
        counts = Image.fromarray(self._labels).histogram()[1:]
        return dict(zip(self._legend.names, counts, strict=False))

    @property
    def confidence(self) -> dict[str, float | None]:
        """Each class's mean probability where it was predicted; None if that is nowhere."""
        best, labels = self._logits.softmax(dim=0).max(dim=0)
        return {
            name: best[labels == label].mean().nan_to_num(0.5).item() if area else None
            for label, (name, area) in enumerate(self.areas.items(), start=1)
        }

    def overlay(self) -> Image.Image:
        """The image with each class tinted and outlined."""
        return overlay(self._image, self._labels, self._legend.colours)

    def mask_image(self) -> Image.Image:
        """`mask` as an image to save as PNG. Its palette makes the values visible: white for a single class."""
        if self.mask.dtype != np.uint8:
            return Image.fromarray(self.mask)
        values, colours = self._legend.values, self._legend.colours
        colour_of = dict(zip(values, colours if len(values) > 1 else [WHITE], strict=True))
        return palette_image(self.mask, [colour_of.get(value, WHITE) for value in range(1, max(values) + 1)])

    @cached_property
    def _labels(self) -> np.ndarray:
        """H×W positions among the logits."""
        return winners(self._logits, self._image.shape[:2]).numpy()

    def _enlarged(self, logits: Tensor) -> Tensor:
        return enlarged(logits, self._image.shape[:2])


@torch.no_grad()
def enlarged(logits: Tensor, size: Sequence[int]) -> Tensor:
    return F.interpolate(logits[None], tuple(size), mode="bilinear")[0]


def winners(logits: Tensor, size: Sequence[int]) -> Tensor:
    """logits [C, h, w] → the highest one's position at each pixel of `size`, found a class at a time to save memory."""
    logits = logits.contiguous()
    best = enlarged(logits[:1], size)[0]
    labels = torch.zeros_like(best, dtype=torch.uint8)
    for label in range(1, len(logits)):
        logit = enlarged(logits[label : label + 1], size)[0]
        torch.maximum(labels, (logit > best).view(torch.uint8) * label, out=labels)
        torch.maximum(best, logit, out=best)
    return labels
