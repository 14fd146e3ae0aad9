"""Training-free segmentation: a kernel regression from frozen support tokens to their labels, applied to the query's.

`fitting` learns from the supports. For a query, `looking` makes score maps, `judging` says whether each class is there
and how far to trust the result, and `drawing` takes the scores to pixels. docs/training-free.md describes each step.
"""

import functools
import math
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import replace
from typing import Any, Literal, NamedTuple, get_args

import torch
from torch import Tensor
from torch.nn import functional as F
from tqdm import tqdm

from hypercorr.backbone import Backbone
from hypercorr.blocks import maps_at_once, slices
from hypercorr.errors import ModelError
from hypercorr.methods.base import Finding, Method
from hypercorr.methods.ridge import tuning
from hypercorr.methods.ridge.drawing import draw
from hypercorr.methods.ridge.fitting import Fitted, fit
from hypercorr.methods.ridge.judging import Verdict, estimate_quality, judge
from hypercorr.methods.ridge.looking import Look, look
from hypercorr.methods.ridge.score_maps import PEAK_LOGIT, resize
from hypercorr.methods.ridge.steps import Steps
from hypercorr.methods.ridge.tokens import Tokenizer

Effort = Literal["fast", "normal", "thorough"]

# An image is of use up to this many times the overview's side: only the very closest look could take more.
USEFUL_ZOOM = 4
MOST_PIXELS = 1568**2  # Whatever the size, so that a hundred supports fit in memory.
KEPT_SCORES = 2**26  # Of a scene's tiles, between judging and drawing. The other tiles are looked at twice.


class Taught(NamedTuple):
    fitted: Fitted
    tuned: tuning.Tuned | None


class Ridge(Method[list[Taught]]):
    """The default method. It has no parameters of its own.

    Args:
        effort: "fast" makes one backbone pass for each image, "normal" also looks closer at small objects, and
            "thorough" also fine-tunes on the supports.
    """

    default_backbone = "vit_small_patch14_reg4_dinov2.lvd142m"
    default_size = 392
    option_names = ("effort",)

    def __init__(self, backbone: Backbone, steps: Steps | None = None, effort: Effort = "normal") -> None:
        super().__init__(backbone)
        if effort not in get_args(Effort):
            raise ModelError(f"Unknown effort {effort!r}. Choose from: {', '.join(get_args(Effort))}.")
        self.effort, self.steps = effort, steps or Steps()
        if effort == "fast":
            self.steps = replace(self.steps, look_closer=False)
        self.size: int | None = None
        """The side of an overview. Without one it is that of the first support, up to the default size."""
        self.tokenizer = Tokenizer(backbone, self.steps.remove_position)

    def resolved_options(self) -> Mapping[str, Any]:
        return {"effort": self.effort}

    def adjust_to_size(self, size: int, trained_size: int) -> None:
        self.size = size

    @property
    def most_pixels(self) -> int:
        return min(MOST_PIXELS, (USEFUL_ZOOM * (self.size or self.default_size)) ** 2)

    def prepare(self, images: Tensor, labels: Tensor, classes: int = 1) -> list[Taught]:
        episodes = zip(images, labels, strict=True)
        return [self.fit(list(shots), list(their_labels), classes)[0] for shots, their_labels in episodes]

    def predict(self, prepared: list[Taught], queries: Tensor) -> Tensor:
        episodes = prepared * len(queries) if len(prepared) == 1 else prepared
        planes = len(prepared[0].fitted.regression.prior)
        logits = torch.empty(len(queries), planes, *queries.shape[2:], device=self.backbone.device)
        for taught, query, out in zip(episodes, queries, logits, strict=True):
            (found,) = self.examine([taught], [query]).logits([0])
            for block in slices(planes, maps_at_once(out)):
                out[block] = resize(found[block], query.shape[1:])
        return logits

    @torch.no_grad()
    def fit(
        self,
        images: Sequence[Tensor],
        labels: Sequence[Tensor],
        classes: int = 1,
        learned: Mapping[str, Tensor] | None = None,
    ) -> list[Taught]:
        images, labels = [each.cpu() for each in images], [each.cpu() for each in labels]
        size = self.size or min(self.default_size, round(math.sqrt(labels[0].numel())))
        with self.backbone.compute.exact():
            fitted = fit(images, labels, classes, size, self.tokenizer, self.steps)
        tuned = None
        if self.effort == "thorough" and learned is None:
            tuned = self._tune(images, labels, classes)
        elif self.effort == "thorough" and learned:
            tuned = tuning.restore(self.backbone, learned, classes)
        return [Taught(fitted, tuned)]

    def learned_tensors(self, prepared: list[Taught]) -> dict[str, Tensor]:
        tuned = prepared[0].tuned
        return tuned.state() if tuned else {}

    def examine(self, prepared: list[Taught], tiles: Sequence[Tensor]) -> Finding:
        """The cut and the classes' presence are decided once, or an empty tile would invent an object."""
        (taught,) = prepared
        kept: dict[int, Look] = {}
        signs, kept_scores = [], 0
        for index, tile in enumerate(tiles):
            seen = self._look(taught, tile)
            signs.append(seen.signs)
            if (kept_scores := kept_scores + seen.scores.numel()) <= KEPT_SCORES or not kept:
                kept[index] = seen
        verdict = judge(signs, taught.fitted.expected, self.steps.test_presence)

        def draw_tile(index: int) -> Tensor:
            tile = tiles[index]
            return self._draw(taught, tile, kept.get(index) or self._look(taught, tile), verdict)

        clearest = draw_tile(verdict.clearest_tile)

        def logits(indices: Iterable[int]) -> Iterator[Tensor]:
            return (clearest if index == verdict.clearest_tile else draw_tile(index) for index in indices)

        return Finding(logits, estimate_quality(clearest, signs[verdict.clearest_tile], verdict), verdict.unfamiliar)

    def _tune(self, images: Sequence[Tensor], labels: Sequence[Tensor], classes: int) -> tuning.Tuned:
        with tqdm(desc="fine-tune", unit="step", leave=False, mininterval=1) as bar:

            def show(done: int, total: int) -> None:
                bar.total = total
                bar.update(done - bar.n)

            return tuning.tune(self.backbone, images, labels, classes, show)

    @torch.no_grad()
    def _look(self, taught: Taught, image: Tensor) -> Look:
        with self.backbone.compute.exact():
            return look(taught.fitted, image.cpu(), self.tokenizer, self.steps)

    @torch.no_grad()
    def _draw(self, taught: Taught, image: Tensor, seen: Look, verdict: Verdict) -> Tensor:
        """→ logits [1 + C, h, w]"""
        image, allowed = image.cpu(), taught.fitted.regression.prior > 0
        allowed[1:] &= verdict.present
        with self.backbone.compute.exact():
            logits = draw(verdict.cut.logits(seen.scores), image, seen.views, taught.fitted.detail, self.steps)
            if taught.tuned and allowed[1:].any():
                logits.lerp_(resize(taught.tuned.logits(image), logits.shape[1:]), tuning.WEIGHT)
        logits = F.pad(logits, (0, 0, 0, 0, 1, 0))
        _rule_out(logits, allowed)
        return logits


def _rule_out(logits: Tensor, allowed: Tensor) -> None:
    """Lower logits [1 + C, H, W] so that only the allowed [1 + C] labels win, or the background if none is allowed."""
    if allowed.all():
        return
    allowed = torch.cat([allowed[:1] | ~allowed.any(), allowed[1:]])[:, None, None]
    blocks = slices(len(logits), maps_at_once(logits))
    block_maxima = (logits[block].masked_fill(~allowed[block], -torch.inf).amax(0) for block in blocks)
    ceiling = functools.reduce(torch.maximum, block_maxima) - PEAK_LOGIT
    for block in blocks:
        logits[block] = torch.where(allowed[block], logits[block], logits[block].minimum(ceiling))
