"""All that training, evaluation and `Segmenter` ask of a method."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from itertools import islice
from typing import Any, ClassVar, Generic, TypeVar

import torch
from torch import Tensor, nn

from hypercorr.adaptation import Adaptation
from hypercorr.backbone import Backbone
from hypercorr.labels import IGNORE

__all__ = ["IGNORE", "Finding", "Method"]

Prepared = TypeVar("Prepared")

# Tiles whose logits are in memory together.
MOST_TILES_AT_ONCE = 4


@dataclass(frozen=True)
class Finding:
    """What a method makes of one image."""

    logits: Callable[[Iterable[int]], Iterator[Tensor]]
    """Takes the positions of some of its tiles to their logits [1 + classes, h, w], on any grid that spans a tile."""
    quality: float | None = None
    """The IoU that the method expects, if it can tell."""
    unfamiliar: bool | None = None
    """Whether the image is unlike every support, if it can tell."""


class Method(nn.Module, ABC, Generic[Prepared]):
    """Segments queries from labelled supports, in two phases: `prepare` and `predict`.

    A subclass needs only those two, `default_backbone` and `default_size`, and `needs_training` if it has parameters.
    It may name the type that its `prepare` returns, as in `class Mine(Method[Tensor])`.

    Images are uint8 and may lie on any device. `features` moves and normalises them and runs the backbone.
    """

    default_backbone: ClassVar[str]
    default_size: ClassVar[int]
    needs_training: ClassVar[bool] = False
    option_names: ClassVar[tuple[str, ...]] = ()
    """The constructor's keywords that settings and checkpoints may give."""
    adaptations: ClassVar[tuple[str, ...]] = ("none",)
    """The names in `ADAPTATIONS` that `with_adaptation` takes."""
    default_tfi: ClassVar[str] = "none"

    def __init__(self, backbone: Backbone) -> None:
        super().__init__()
        self.backbone = backbone

    @abstractmethod
    def prepare(self, images: Tensor, labels: Tensor, classes: int = 1) -> Prepared:
        """Do all the work that needs no query, for B independent episodes of K supports.

        images [B, K, 3, H, W]; labels [B, K, H, W] uint8, with 0 for background, 1 to `classes`, and `IGNORE`.
        """

    @abstractmethod
    def predict(self, prepared: Prepared, queries: Tensor) -> Tensor:
        """queries [N, 3, H, W] → float32 logits [N, 1 + classes, H, W], background first.

        Query i belongs to episode i, or every query to the one episode if B is 1. No query affects another.
        """

    @property
    def most_pixels(self) -> int | None:
        """If set, `fit` and `examine` get images in their own shape, up to this size. If not, they get squares."""
        return None

    def fit(
        self,
        images: Sequence[Tensor],
        labels: Sequence[Tensor],
        classes: int = 1,
        learned: Mapping[str, Tensor] | None = None,
    ) -> Prepared:
        """`prepare` for one episode.

        `learned` is what `learned_tensors` gave, and stands in for the slow step. If it is empty, that is left out.
        """
        return self.prepare(torch.stack(list(images))[None], torch.stack(list(labels))[None], classes)

    def learned_tensors(self, prepared: Prepared) -> dict[str, Tensor]:
        """What `fit` took long to learn, and a saved segmenter should therefore keep."""
        return {}

    def examine(self, prepared: Prepared, tiles: Sequence[Tensor]) -> Finding:
        """`predict` for one image, which is one tile or many."""

        @torch.no_grad()
        def logits(indices: Iterable[int]) -> Iterator[Tensor]:
            views = (tiles[index] for index in indices)
            for first in views:
                more = min(MOST_TILES_AT_ONCE, self.backbone.compute.at_once(first)) - 1
                yield from self.predict(prepared, torch.stack([first, *islice(views, more)]))

        return Finding(logits)

    def features(self, images: Tensor) -> list[Tensor]:
        """images [N, 3, H, W] → one map [N, C, h, w] for each of the backbone's taps. Never change them in place.

        With `backbone.cache = KeptFeatures(limit)` they are kept, and both phases then need no backbone for them.
        """
        return self.backbone(images)

    def resolved_options(self) -> Mapping[str, Any]:
        """Options that the constructor worked out for itself, for a checkpoint to record."""
        return {}

    def parameter_groups(self, rate: float) -> list[dict[str, Any]]:
        """The optimizer's groups of parameters, for a run with this learning rate."""
        return [{"params": list(self.parameters()), "lr": rate}]

    def with_adaptation(self, adaptation: Adaptation) -> "Method[Prepared]":
        """A method that shares these weights and adapts to each episode. This one stays as it is."""
        return self

    def adjust_to_size(self, size: int, trained_size: int) -> None:
        """Get ready to predict at `size` with weights that were trained at `trained_size`."""

    def run_normalizers(self, images: Tensor) -> None:
        """Take images [B, 3, H, W] through the method's normalizers, if it has any, so that they can be measured."""
