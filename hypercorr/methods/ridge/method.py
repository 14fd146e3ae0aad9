"""Training-free segmentation: a ridge regression from frozen support tokens to their labels, applied to the query's.

The regression ranks a query's patches well, but its scores shrink on images unlike the supports. So the level at which
to cut them comes from the query's own score map, and a separate test says whether the class is there at all.
docs/training-free.md gives the gain of each step.
"""

import functools
from dataclasses import dataclass
from typing import NamedTuple

import torch
from torch import Tensor
from torch.nn import functional as F

from hypercorr.backbone import Backbone
from hypercorr.methods.base import Method
from hypercorr.methods.ridge.detail import Detail, add_detail, draw_evenly, fit_detail
from hypercorr.methods.ridge.score_maps import blur, resize, smooth_over_tokens, snap_to_edges, steepest_level
from hypercorr.methods.ridge.tokens import extract_tokens, position_directions

PENALTY = 2.5e-3  # For one support, as a share of its tokens' variance.
BALANCE = 0.25  # 0 weighs all pixels alike, 1 all classes.
THIN_BELOW = 0.5  # The share of its tokens that a class fills.
EXEMPLARS = 128
MIN_LIKENESS = 0.35
MIN_EVIDENCE = 0.2
PEAK_LOGIT = 4.0
THICK = 2.5  # Area over perimeter, in tokens.
LIKENESS_WEIGHT = 0.6  # For one support and a thick class.
BLUR, WIDEST_BLUR = 0.3, 1.2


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


class Regression(NamedTuple):
    """A linear estimate of the share of a patch that each class covers."""

    coefficients: Tensor  # [D, C]
    intercept: Tensor  # [C]
    prior: Tensor  # [1 + C], the mean target, background first; 0 for a label that no support shows

    def scores(self, tokens: Tensor) -> Tensor:
        """tokens [..., h, w, D] → [..., C, h, w]."""
        return (tokens @ self.coefficients + self.intercept).movedim(-1, -3)


class Fitted(NamedTuple):
    """What one episode's supports teach. Its size does not depend on their number."""

    regression: Regression
    peak: Tensor  # [C], the highest score on the supports
    exemplars: Tensor  # [C, EXEMPLARS, D], tokens of each class
    thickness: Tensor  # [C], area over perimeter, in tokens
    likeness_weight: Tensor  # [C]
    detail: Detail | None


class Ridge(Method):
    """The default method. It has no parameters of its own."""

    default_backbone = "vit_small_patch14_reg4_dinov2.lvd142m"
    default_size = 448

    def __init__(self, backbone: Backbone, steps: Steps | None = None) -> None:
        super().__init__(backbone)
        self.steps = steps or Steps()

    @torch.no_grad()
    def prepare(self, images: Tensor, labels: Tensor, classes: int = 1) -> list[Fitted]:
        """images [B, K, 3, H, W], labels [B, K, H, W] → B fitted episodes."""
        return [self._fit(*episode, classes) for episode in zip(images, labels, strict=True)]

    @torch.no_grad()
    def predict(self, prepared: list[Fitted], queries: Tensor) -> Tensor:
        """queries [N, 3, H, W] → logits [N, 1 + classes, H, W]."""
        episodes = prepared * len(queries) if len(prepared) == 1 else prepared
        tokens = self._tokens(queries)
        return torch.stack([self._segment(*query) for query in zip(episodes, queries, tokens, strict=True)])

    @functools.cached_property
    def _position(self) -> Tensor | None:
        return position_directions(self.backbone) if self.steps.remove_position else None

    def _tokens(self, images: Tensor) -> Tensor:
        """images [N, 3, H, W] → [N, h, w, D]."""
        return extract_tokens(self.backbone, images, self._position)

    def _fit(self, images: Tensor, labels: Tensor, classes: int) -> Fitted:
        """images [K, 3, H, W], labels [K, H, W]."""
        tokens = self._tokens(images)
        rows, columns = tokens.shape[1:3]
        masks = labels[:, None] == torch.arange(1 + classes, device=labels.device)[:, None, None]
        shares = torch.cat([F.adaptive_avg_pool2d(mask.float(), (rows, columns)).flatten(1) for mask in masks], 1)
        thin = shares[1:].square().sum(1) < THIN_BELOW * shares[1:].sum(1)
        # Labels usually arrive on the host, and deciding there leaves a GPU running.
        wants_detail = self.steps.detail and bool(thin.any())
        move = self.backbone.compute.move
        masks, shares = move(masks), move(shares)
        regression = _regress(tokens.flatten(0, 2), shares.T, PENALTY / len(images), self.backbone.dtype)
        scores = regression.scores(tokens)
        detail = None
        if wants_detail:
            # One cut for all the supports side by side, since some may lack a class.
            coarse = torch.stack(self._cut(torch.cat(scores.unbind(), 1)).chunk(len(images), 1))
            detail = fit_detail(move(images) / 255, coarse, masks, move(thin))
            detail = None if tokens.is_cpu and not detail.trust.any() else detail
        thickness = _thickness(masks[:, 1:]) * rows / masks.shape[2]
        return Fitted(
            regression,
            peak=scores.amax((0, 2, 3)),
            exemplars=tokens.flatten(0, 2)[draw_evenly(shares[1:].square(), EXEMPLARS)].to(self.backbone.dtype),
            thickness=thickness,
            likeness_weight=LIKENESS_WEIGHT * (thickness / THICK).clamp_max(1) / len(images) ** 0.5,
            detail=detail,
        )

    def _segment(self, fitted: Fitted, query: Tensor, tokens: Tensor) -> Tensor:
        """query [3, H, W] with its tokens [h, w, D] → logits [1 + C, H, W]."""
        image, scores = self.backbone.compute.move(query) / 255, fitted.regression.scores(tokens)
        tokens = tokens.to(self.backbone.dtype)
        likeness = torch.einsum("hwd,ced->chwe", tokens, fitted.exemplars).amax(3).float()
        if self.steps.smooth:
            scores = smooth_over_tokens(scores, tokens)
        logits = coarse = self._cut(_follow_scale(fitted, scores, likeness) if self.steps.follow_scale else scores)
        if self.steps.snap_to_edges:
            halved = F.avg_pool2d(image, 2, ceil_mode=True)
            logits = snap_to_edges(resize(logits, halved.shape[1:], "bicubic"), halved)
        logits = resize(logits, image.shape[1:])
        if fitted.detail is not None:
            logits = add_detail(fitted.detail, image, coarse, logits)
        allowed = fitted.regression.prior > 0
        if self.steps.test_presence:
            allowed[1:] &= _is_present(fitted, scores, likeness)
        return _rule_out(F.pad(logits, (0, 0, 0, 0, 1, 0)), allowed)

    def _cut(self, scores: Tensor) -> Tensor:
        """scores [C, h, w] → logits [C, h, w] against the background."""
        level = steepest_level(scores)[:, None, None] if self.steps.adapt_level else 0.5
        height = (scores.amax((1, 2), keepdim=True) - level).abs().clamp_min(1e-3)
        # Heights are made equal, so the raw scores must settle which of two classes a patch is.
        return PEAK_LOGIT * ((scores - level) / height - (scores.amax(0) - scores))


def _regress(tokens: Tensor, shares: Tensor, penalty: float, dtype: torch.dtype) -> Regression:
    """tokens [N, D], and the shares [N, 1 + C] of each that the background and the classes cover."""
    shares = shares * shares.mean(0).clamp_min(1e-9) ** -BALANCE
    shares = shares / shares.sum().clamp_min(1e-9)
    weights, prior = shares.sum(1, keepdim=True), shares.sum(0)
    mean, root = weights[:, 0] @ tokens, weights.sqrt()
    inputs = (tokens - mean).mul_(root)
    targets = (shares - weights * prior)[:, 1:] / root.clamp_min(1e-12)
    dual = len(inputs) < inputs.shape[1]  # Both forms give one answer; take the smaller system.
    gram = _gram(inputs.T if dual else inputs, dtype)
    gram.diagonal().add_(penalty * gram.trace() + 1e-8)
    solution = torch.cholesky_solve(targets if dual else inputs.T @ targets, torch.linalg.cholesky_ex(gram).L)
    coefficients = inputs.T @ solution if dual else solution
    return Regression(coefficients, prior[1:] - mean @ coefficients, prior)


def _gram(rows: Tensor, dtype: torch.dtype) -> Tensor:
    """rows [N, D] → float32 [D, D]. Rounding spreads over a wide matrix so thinly that the penalty dwarfs it."""
    parts = rows.to(dtype if rows.shape[1] >= 512 else torch.float32).split(1024)
    return functools.reduce(torch.add, ((part.T @ part).float() for part in parts))


def _thickness(masks: Tensor) -> Tensor:
    """masks [K, C, H, W] → [C]: area over perimeter, in pixels."""
    perimeter = sum(masks.diff(dim=axis).count_nonzero((0, 2, 3)) for axis in (2, 3))
    return masks.count_nonzero((0, 2, 3)) / (perimeter + 1)


def _follow_scale(fitted: Fitted, scores: Tensor, likeness: Tensor) -> Tensor:
    """scores and likeness [C, h, w] → [C, h, w], evened out as far as the class is thick.

    The regression favours a large object's most telling part, whereas all its parts look like some exemplar.
    """
    scores = scores + fitted.likeness_weight[:, None, None] * (likeness - likeness.mean((1, 2), keepdim=True))
    return blur(scores, (BLUR * fitted.thickness).clamp_max(WIDEST_BLUR))


def _is_present(fitted: Fitted, scores: Tensor, likeness: Tensor) -> Tensor:
    """scores and likeness [C, h, w] → [C]: do the best tokens both score and look like the supports' class?"""
    best, where = scores.flatten(1).topk(min(3, scores[0].numel()))
    likeness = likeness.flatten(1).gather(1, where).mean(1)
    prior = fitted.regression.prior[1:]
    # The small term makes this 1, not 0/0, for a class that fills its supports.
    rise = (best[:, 0] - prior + 1e-4) / (fitted.peak - prior + 1e-4)
    return (likeness > MIN_LIKENESS) & (rise * likeness > MIN_EVIDENCE)


def _rule_out(logits: Tensor, allowed: Tensor) -> Tensor:
    """Lower logits [1 + C, H, W] so that only the allowed [1 + C] labels win, or the background if none is allowed."""
    allowed = torch.cat([allowed[:1] | ~allowed.any(), allowed[1:]])[:, None, None]
    best = logits.masked_fill(~allowed, -torch.inf).amax(0)
    return torch.where(allowed, logits, logits.minimum(best - PEAK_LOGIT))
