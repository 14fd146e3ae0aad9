"""Structures finer than a token: a logistic regression on each pixel's local contrast and the tokens' coarse logit."""

from typing import NamedTuple

import torch
from torch import Tensor
from torch.nn import functional as F

from hypercorr.methods.ridge.score_maps import resize

SAMPLES = 8192
PENALTY = 1e-3
NEWTON_STEPS = 12
COARSE_INPUTS = 2  # The coarse logit and a constant.
TRUST_FROM, TRUST_FULLY = 0.15, 0.35


class Detail(NamedTuple):
    """A pixel classifier for each class."""

    coefficients: Tensor  # [C, inputs]
    trust: Tensor  # [C], from 0 to 1


def fit_detail(images: Tensor, coarse: Tensor, masks: Tensor, thin: Tensor) -> Detail:
    """Fit a classifier for each class, to be trusted only where `thin` [C] is true.

    images [K, 3, H, W] from 0 to 1; coarse logits [K, C, h, w]; masks [K, 1 + C, H, W], all false where ignored.
    """
    samples = [_sample(*shot, SAMPLES // len(images) + 1) for shot in zip(images, coarse, masks, strict=True)]
    inputs, targets, weights = (torch.cat(part, 1) for part in zip(*samples, strict=True))
    weights = weights / (weights * targets).sum(1, keepdim=True).clamp_min(1)
    coefficients, loss = _logistic_regression(inputs, targets, weights)
    _, coarse_loss = _logistic_regression(inputs[..., :COARSE_INPUTS], targets, weights)
    # Local contrast carries over to other images only where it explains much of what the tokens leave open.
    explained = 1 - loss / coarse_loss.clamp_min(1e-6)
    return Detail(coefficients, thin * ((explained - TRUST_FROM) / (TRUST_FULLY - TRUST_FROM)).clamp(0, 1))


def add_detail(detail: Detail, image: Tensor, coarse: Tensor, logits: Tensor) -> Tensor:
    """Move logits [C, H, W] towards the classifier's for image [3, H, W] and coarse logits [C, h, w] → [C, H, W]."""
    gain, bias = detail.coefficients[:, :COARSE_INPUTS].T[..., None, None]
    contrast = torch.einsum("cf,fhw->chw", detail.coefficients[:, COARSE_INPUTS:], _local_contrast(image))
    return logits.lerp(gain * resize(coarse, image.shape[1:]) + bias + contrast, detail.trust[:, None, None])


def draw_evenly(density: Tensor, count: int) -> Tensor:
    """density [C, N] → indices [C, count], each in proportion to its density, with no randomness."""
    cumulative = density.contiguous().cumsum(1)
    steps = (torch.arange(count, device=density.device) + 0.5) / count
    return torch.searchsorted(cumulative, steps * cumulative[:, -1:]).clamp_max(density.shape[1] - 1)


def _local_contrast(image: Tensor) -> Tensor:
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


def _sample(image: Tensor, coarse: Tensor, masks: Tensor, count: int) -> tuple[Tensor, Tensor, Tensor]:
    """One support → inputs [C, count, F], targets [C, count], and the pixels [C, count] that each sample stands for.

    A third of the samples lie on the class, a third where the tokens suspect it, and a third anywhere.
    """
    coarse, masks = resize(coarse, image.shape[1:]).flatten(1), masks.flatten(1).float()
    labelled = masks.sum(0, keepdim=True)
    density = F.normalize(masks[1:], p=1) + F.normalize(labelled * coarse.sigmoid(), p=1) + F.normalize(labelled, p=1)
    chosen = draw_evenly(density, count)
    logit = coarse.gather(1, chosen)[..., None]
    inputs = torch.cat([logit, torch.ones_like(logit), _local_contrast(image).flatten(1).T[chosen]], 2)
    weights = labelled[0, chosen] * density.mean(1, keepdim=True) / density.gather(1, chosen).clamp_min(1e-12)
    return inputs, masks[1:].gather(1, chosen), weights * (density.shape[1] / count)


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
