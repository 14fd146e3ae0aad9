"""Training-free segmentation: a ridge regression from frozen support tokens to their labels, applied to the query's.

The regression ranks a query's patches well, but its scores shrink on images unlike the supports. So the level at which
to cut them comes from the query's own score map, and a separate test says whether the class is there at all.
The constants in this folder were tuned together on development data, and docs/training-free.md gives each step's gain.
"""

import functools
from dataclasses import dataclass

import torch
from torch import Tensor
from torch.nn import functional as F

from hypercorr.backbone import Backbone
from hypercorr.blocks import maps_at_once, slices
from hypercorr.methods.base import Method
from hypercorr.methods.ridge.detail import add_detail, local_contrast
from hypercorr.methods.ridge.fitting import Fitted, SupportTokens, fit
from hypercorr.methods.ridge.score_maps import (
    CLASSES_AT_ONCE,
    PEAK_LOGIT,
    blur,
    cut,
    edge_weights,
    resize,
    smooth_over_tokens,
    snap_to_edges,
)
from hypercorr.methods.ridge.tokens import extract_tokens, position_directions

BEST_TOKENS = 3  # A class's presence is judged on its highest few tokens, since one alone may be a fluke.
MIN_LIKENESS = 0.35  # Below this cosine to the class's exemplars, those tokens show something else.
MIN_EVIDENCE = 0.2  # Of likeness times the height of the scores, so that either can make up for the other.
THICK = 2.5  # Area over perimeter, in tokens, from which a class has parts that the regression may miss.
LIKENESS_WEIGHT = 0.6  # Of likeness beside the scores, for one support and a thick class.
BLUR, WIDEST_BLUR = 0.3, 1.2  # As a share of a class's thickness, and in tokens: a wider one would move its outline.


@dataclass(frozen=True)
class Steps:
    """The steps beyond the plain regression, to switch off when measuring them."""

    remove_position: bool = True
    smooth: bool = True
    follow_scale: bool = True
    adapt_level: bool = True
    snap_to_edges: bool = True
    detail: bool = True
    test_presence: bool = True


class Ridge(Method[list[Fitted]]):
    """The default method. It has no parameters of its own."""

    default_backbone = "vit_small_patch14_reg4_dinov2.lvd142m"
    default_size = 448

    def __init__(self, backbone: Backbone, steps: Steps | None = None) -> None:
        super().__init__(backbone)
        self.steps = steps or Steps()

    @torch.no_grad()
    def prepare(self, images: Tensor, labels: Tensor, classes: int = 1) -> list[Fitted]:
        """images [B, K, 3, H, W], labels [B, K, H, W] → B fitted episodes."""
        with self.backbone.compute.exact():
            return [self._fit(*episode, classes) for episode in zip(images, labels, strict=True)]

    @torch.no_grad()
    def predict(self, prepared: list[Fitted], queries: Tensor) -> Tensor:
        """queries [N, 3, H, W] → logits [N, 1 + classes, H, W]."""
        episodes = prepared * len(queries) if len(prepared) == 1 else prepared
        logits = torch.empty(len(queries), 1 + len(prepared[0].peak), *queries.shape[2:], device=self.backbone.device)
        with self.backbone.compute.exact():
            for fitted, query, tokens, out in zip(episodes, queries, self._tokens(queries), logits, strict=True):
                self._segment(fitted, query, tokens, out)
        return logits

    @functools.cached_property
    def _position(self) -> Tensor | None:
        return position_directions(self.backbone) if self.steps.remove_position else None

    def _tokens(self, images: Tensor) -> Tensor:
        """images [N, 3, H, W] → [N, h, w, D]."""
        return extract_tokens(self.backbone, images, self._position)

    def _fit(self, images: Tensor, labels: Tensor, classes: int) -> Fitted:
        """images [K, 3, H, W], labels [K, H, W]."""
        compute = self.backbone.compute
        tokens = SupportTokens(images, self._tokens, compute.at_once(images))
        return fit(tokens, labels, classes, compute, detail=self.steps.detail, adapt_level=self.steps.adapt_level)

    def _segment(self, fitted: Fitted, query: Tensor, tokens: Tensor, out: Tensor) -> None:
        """Write the logits of query [3, H, W], whose tokens are [h, w, D], to `out` [1 + C, H, W]."""
        scores = fitted.regression.scores(tokens)
        tokens = tokens.to(self.backbone.dtype)
        likeness = _likeness(tokens, fitted.exemplars)
        if self.steps.smooth:
            scores = smooth_over_tokens(scores, tokens)
        evened = _follow_scale(fitted, scores, likeness) if self.steps.follow_scale else scores
        coarse = cut(evened, evened.amax(0), self.steps.adapt_level)
        out[0] = 0
        self._enlarge(fitted, coarse, self.backbone.compute.move(query) / 255, out[1:])
        allowed = fitted.regression.prior > 0
        if self.steps.test_presence:
            allowed[1:] &= _is_present(fitted, scores, likeness)
        _rule_out(out, allowed)

    def _enlarge(self, fitted: Fitted, coarse: Tensor, image: Tensor, out: Tensor) -> None:
        """Take logits [C, h, w] to the pixels of image [3, H, W], from 0 to 1, and write them to `out` [C, H, W]."""
        edges = edge_weights(F.avg_pool2d(image, 2, ceil_mode=True)) if self.steps.snap_to_edges else None
        contrast = local_contrast(image) if fitted.detail is not None else None
        for block in slices(len(coarse), maps_at_once(image)):
            logits = coarse[block]
            if edges is not None:
                logits = snap_to_edges(resize(logits, edges.shape[1:], "bicubic"), edges)
            logits = resize(logits, image.shape[1:])
            if fitted.detail is not None and contrast is not None:
                logits = add_detail(fitted.detail.of(block), contrast, coarse[block], logits)
            out[block] = logits


def _likeness(tokens: Tensor, exemplars: Tensor) -> Tensor:
    """tokens [h, w, D], exemplars [C, E, D] → [C, h, w]: each token's cosine to the nearest exemplar of each class."""
    blocks = exemplars.split(CLASSES_AT_ONCE)
    return torch.cat([torch.einsum("hwd,ced->chwe", tokens, block).amax(3) for block in blocks]).float()


def _follow_scale(fitted: Fitted, scores: Tensor, likeness: Tensor) -> Tensor:
    """scores and likeness [C, h, w] → [C, h, w], evened out as far as the class is thick.

    The regression favours a large object's most telling part, whereas all its parts look like some exemplar.
    """
    weight = LIKENESS_WEIGHT * (fitted.thickness / THICK).clamp_max(1) / fitted.shots**0.5
    scores = scores + weight[:, None, None] * (likeness - likeness.mean((1, 2), keepdim=True))
    return blur(scores, (BLUR * fitted.thickness).clamp_max(WIDEST_BLUR))


def _is_present(fitted: Fitted, scores: Tensor, likeness: Tensor) -> Tensor:
    """scores and likeness [C, h, w] → [C]: do the best tokens both score and look like the supports' class?"""
    best, where = scores.flatten(1).topk(min(BEST_TOKENS, scores[0].numel()))
    likeness = likeness.flatten(1).gather(1, where).mean(1)
    prior = fitted.regression.prior[1:]
    # The small term makes this 1, not 0/0, for a class that fills its supports.
    rise = (best[:, 0] - prior + 1e-4) / (fitted.peak - prior + 1e-4)
    return (likeness > MIN_LIKENESS) & (rise * likeness > MIN_EVIDENCE)


def _rule_out(logits: Tensor, allowed: Tensor) -> None:
    """Lower logits [1 + C, H, W] so that only the allowed [1 + C] labels win, or the background if none is allowed."""
    allowed = torch.cat([allowed[:1] | ~allowed.any(), allowed[1:]])[:, None, None]
    blocks = slices(len(logits), maps_at_once(logits))
    block_maxima = (logits[block].masked_fill(~allowed[block], -torch.inf).amax(0) for block in blocks)
    ceiling = functools.reduce(torch.maximum, block_maxima) - PEAK_LOGIT
    for block in blocks:
        logits[block] = torch.where(allowed[block], logits[block], logits[block].minimum(ceiling))
