"""Keeping images' features, so that a fit can be repeated with other labels and no pass through the backbone."""

import hashlib
from abc import ABC, abstractmethod
from collections import OrderedDict
from collections.abc import Callable

import torch
from torch import Tensor

Extract = Callable[[Tensor], list[Tensor]]
"""images [B, 3, H, W] → one map [B, C, h, w] per tap."""


class Cache(ABC):
    """What `Backbone.cache` takes. It answers for images that it has seen, and calls `extract` for the rest."""

    def __call__(self, images: Tensor, extract: Extract) -> list[Tensor]:
        return join_batches([self.features(image, extract) for image in images])

    @abstractmethod
    def features(self, image: Tensor, extract: Extract) -> list[Tensor]:
        """image [3, H, W] → one map [1, C, h, w] per tap."""


class KeptFeatures(Cache):
    """One backbone's features in memory. Beyond `limit` bytes, those that have lain unused longest are dropped.

    Example:
        method.backbone.cache = KeptFeatures(limit=10**9)
        method.predict(method.prepare(images, labels), queries)
        method.predict(method.prepare(images, corrected_labels), queries)  # needs no backbone
    """

    def __init__(self, limit: int) -> None:
        self.limit, self.used = limit, 0
        self.entries: OrderedDict[str, list[Tensor]] = OrderedDict()

    def features(self, image: Tensor, extract: Extract) -> list[Tensor]:
        key = image_key(image)
        if key not in self.entries:
            self.entries[key] = extract(image[None])
            self.used += sum(tap.nbytes for tap in self.entries[key])
        self.entries.move_to_end(key)
        maps = list(self.entries[key])
        while self.used > self.limit:
            _, oldest = self.entries.popitem(last=False)
            self.used -= sum(tap.nbytes for tap in oldest)
        return maps


def join_batches(batches: list[list[Tensor]]) -> list[Tensor]:
    """The taps of several batches → those of one."""
    return batches[0] if len(batches) == 1 else [torch.cat(tap) for tap in zip(*batches, strict=True)]


def image_key(image: Tensor, context: str = "") -> str:
    """A hash of the pixels of image [3, H, W], and of whatever else its features depend on."""
    key = hashlib.sha256(f"{context} {image.shape} {image.dtype}".encode())
    key.update(image.permute(1, 2, 0).contiguous().cpu().numpy().data)
    return key.hexdigest()
