"""Structures finer than a token: a logistic regression on each pixel's local contrast and the tokens' coarse logit."""

from collections.abc import Sequence
from typing import NamedTuple

import torch
from torch import Tensor
from torch.nn import functional as F

from hypercorr.blocks import maps_at_once, slices
from hypercorr.labels import draw_evenly
from hypercorr.methods.ridge.score_maps import CLASSES_AT_ONCE, resize

SAMPLES = 8192  # Pixels for each class, which is ample for so few coefficients.
PENALTY = 1e-3  # Keeps the coefficients finite where the samples can be parted perfectly.
NEWTON_STEPS = 12  # A fixed number, so that a GPU never waits for a test of convergence.
COARSE_INPUTS = 2  # The coarse logit and a constant.
CONTRAST_INPUTS = 20
# Contrast carries over to other images only if it removes this much of the loss that the coarse logit leaves.
TRUST_FROM, TRUST_FULLY = 0.15, 0.35


class Lesson(NamedTuple):
    """A view of a support."""

    image: Tensor  # [3, H, W] uint8
    labels: Tensor  # [H, W]
    coarse: Tensor  # [C, h, w], the tokens' logits


class Detail(NamedTuple):
    """A pixel classifier for each class."""

    coefficients: Tensor  # [C, inputs]
    trust: Tensor  # [C], from 0 to 1

    def of(self, classes: Tensor) -> "Detail":
        return Detail(self.coefficients[classes], self.trust[classes])


class Samples(NamedTuple):
    inputs: Tensor  # [..., inputs]
    targets: Tensor
    weights: Tensor  # The pixels that each sample stands for.


def fit_detail(lessons: Sequence[Lesson], thin: Tensor) -> Detail | None:
    """A classifier for each class that is thin [C], or None if none is trusted."""
    taught = thin.nonzero()[:, 0].to(lessons[0].coarse.device)
    samples = [_gather(lesson, taught, SAMPLES // len(lessons) + 1) for lesson in lessons]
    inputs, targets, weights = (torch.cat(part, 1) for part in zip(*samples, strict=True))
    weights = weights / (weights * targets).sum(1, keepdim=True).clamp_min(1)
    detail = Detail(inputs.new_zeros(len(thin), inputs.shape[2]), inputs.new_zeros(len(thin)))
    for block in slices(len(inputs), CLASSES_AT_ONCE):
        coefficients, loss = _logistic_regression(inputs[block], targets[block], weights[block])
        _, coarse_loss = _logistic_regression(inputs[block, :, :COARSE_INPUTS], targets[block], weights[block])
        explained = (1 - loss / coarse_loss.clamp_min(1e-6)) * targets[block].any(1)
        detail.coefficients[taught[block]] = coefficients
        detail.trust[taught[block]] = ((explained - TRUST_FROM) / (TRUST_FULLY - TRUST_FROM)).clamp(0, 1)
    return detail if detail.trust.any() else None


def add_detail(detail: Detail, contrast: Tensor, coarse: Tensor, logits: Tensor) -> Tensor:
    """Move logits [C, H, W] towards the classifier's, for an image's `local_contrast` and coarse logits [C, H, W]."""
    gain, bias = detail.coefficients[:, :COARSE_INPUTS].T[..., None, None]
    fine = torch.einsum("cf,fhw->chw", detail.coefficients[:, COARSE_INPUTS:], contrast)
    return logits.lerp(gain * coarse + bias + fine, detail.trust[:, None, None])


def local_contrast(image: Tensor) -> Tensor:
    """image [3, H, W] → [20, H, W]: five octaves of band-pass colour, and the size of each octave's brightness."""
    bands = []
    for step in (1, 2, 4, 8, 16):
        blurred = _blur(image, step)
        band, image = image - blurred, blurred
        bands += [band, band.mean(0, keepdim=True).abs()]
    contrast = torch.cat(bands)
    # Relative to the texture round it, a faint line on a smooth surface is as plain as a bold one in clutter.
    energy = F.avg_pool2d(contrast[:16].square().mean(0, keepdim=True), 8, ceil_mode=True)
    energy = _blur(_blur(energy, 1), 2) + 0.1 * energy.mean() + 1e-7
    return contrast.mul_(resize(energy, image.shape[1:]).rsqrt())


def _blur(maps: Tensor, step: int) -> Tensor:
    """maps [C, H, W] → [C, H, W], through a 1 : 2 : 1 filter whose taps lie `step` apart."""
    blurred = F.pad(maps, [step] * 4, mode="replicate")
    for axis in (1, 2):
        before, centre, after = (blurred.narrow(axis, i * step, maps.shape[axis]) for i in range(3))
        blurred = (before + after).add_(centre, alpha=2).div_(4)
    return blurred


def _gather(lesson: Lesson, classes: Tensor, count: int) -> Samples:
    """→ samples [T, count] of each of these classes [T], which are counted from 0."""
    contrast = local_contrast(lesson.image.to(classes.device).contiguous() / 255)
    labels = lesson.labels.to(classes.device).flatten()
    labelled = (labels <= len(lesson.coarse)).float()[None]
    blocks = []
    for block in classes.split(maps_at_once(contrast)):
        blocks.append(_sample(contrast, lesson.coarse[block], labels == block[:, None] + 1, labelled, count))
    return Samples(*(torch.cat(part) for part in zip(*blocks, strict=True)))


def _sample(contrast: Tensor, coarse: Tensor, masks: Tensor, labelled: Tensor, count: int) -> Samples:
    """One support's contrast, coarse logits [C, h, w], masks [C, H·W] and labelled [1, H·W] → samples [C, count].

    A third of the samples lie on the class, a third where the tokens suspect it, and a third anywhere.
    """
    coarse, masks = resize(coarse, contrast.shape[1:]).flatten(1), masks.float()
    density = F.normalize(masks, p=1) + F.normalize(labelled * coarse.sigmoid(), p=1) + F.normalize(labelled, p=1)
    chosen = draw_evenly(density, count)
    logit = coarse.gather(1, chosen)[..., None]
    inputs = torch.cat([logit, torch.ones_like(logit), contrast.flatten(1).T[chosen]], 2)
    weights = labelled[0, chosen] * density.mean(1, keepdim=True) / density.gather(1, chosen).clamp_min(1e-12)
    return Samples(inputs, masks.gather(1, chosen), weights * (density.shape[1] / count))


def _logistic_regression(inputs: Tensor, targets: Tensor, weights: Tensor) -> tuple[Tensor, Tensor]:
    """inputs [C, N, F], targets and weights [C, N] → coefficients [C, F] and losses [C], by Newton's method."""
    penalty = PENALTY * torch.eye(inputs.shape[2], device=inputs.device)
    coefficients = torch.zeros_like(inputs[:, :1].mT)
    targets, weights = targets[..., None], weights[..., None]
    for _ in range(NEWTON_STEPS):
        chance = (inputs @ coefficients).sigmoid()
        gradient = inputs.mT @ (weights * (chance - targets)) + penalty @ coefficients
        curvature = inputs.mT @ (inputs * (weights * chance * (1 - chance))) + penalty
        curvature.diagonal(dim1=1, dim2=2).mul_(1.0001)  # A grey image's channels are equal, which makes it singular.
        coefficients = coefficients - torch.linalg.solve_ex(curvature, gradient).result
    losses = F.binary_cross_entropy_with_logits(inputs @ coefficients, targets, weights, reduction="none")
    return coefficients[..., 0], losses.sum((1, 2))
