"""SAW, from "Semantic-Aware Domain Generalized Segmentation" (Peng et al., 2022).

Whitening within groups, each made of channels that speak for different classes. Like all whitening, it is only a loss.
"""

from collections.abc import Sequence

import torch
from torch import Tensor

from hypercorr.normalizers.base import Normalizer
from hypercorr.normalizers.product import product
from hypercorr.normalizers.semantic import Classifying
from hypercorr.normalizers.statistics import as_rows, covariance, instance_norm
from hypercorr.normalizers.whitening import EPISODIC_GROUP, WHITEN_WEIGHT


class SAW(Classifying):
    def normalize(self, x: Tensor) -> Tensor:
        if self.labels is not None:
            self.classify(x.relu())
        return whiten_by_classifier(self, x)


class EpisodicSAW(Normalizer):
    """The supports say which channels speak for which class, and the loss is taken on the queries."""

    def normalize(self, x: Tensor) -> Tensor:
        return instance_norm(x)

    def normalize_support(self, x: Tensor, regions: Tensor) -> tuple[Tensor, list[Tensor]]:
        z = instance_norm(x)
        return z, [regions.sum(dim=2, keepdim=True), product(regions, as_rows(z.detach()))]

    def normalize_query(self, x: Tensor, context: Sequence[Tensor]) -> Tensor:
        z = instance_norm(x)
        if self.recording:
            add_contrast_loss(self, z, *context)
        return z


def whiten_by_classifier(place: Classifying, x: Tensor) -> Tensor:
    """x [B, C, h, w] → its IN. Group i of the loss holds each chosen class's i-th most used channel."""
    z = instance_norm(x)
    if place.recording:
        use = place.classifier.weight.detach().flatten(1)[place.chosen].abs()
        groups = max(1, use.shape[1] // len(use))
        strength, channels = (part[:, :groups].T[None] for part in use.sort(dim=1, descending=True, stable=True))
        add_group_loss(place, z, channels, strength)
    return z


def add_contrast_loss(place: Normalizer, z: Tensor, pixels: Tensor, total: Tensor) -> None:
    """Whiten z [N, C, h, w] in groups that join the channels most for a class with those most for the background.

    pixels [N or 1, 1 + classes, 1] and total [N or 1, 1 + classes, C] are sums over the supports' regions.
    """
    means = total.detach() / pixels.clamp(min=1)
    contrast = (means[:, 1:] - means[:, :1]) * (pixels[:, 1:] * pixels[:, :1] > 0)
    half = max(1, min(EPISODIC_GROUP, z.shape[1]) // 2)
    taken = max(1, z.shape[1] // (2 * half)) * half
    strength, channels = (
        torch.cat([end[..., :taken].reshape(len(total), -1, half) for end in (ranked, ranked.flip(2))], dim=2)
        for ranked in contrast.sort(dim=2, stable=True)
    )
    add_group_loss(place, z, channels, strength.abs())


def add_group_loss(place: Normalizer, z: Tensor, channels: Tensor, strength: Tensor) -> None:
    """Record the whitening loss of z [B, C, h, w] in groups of channels [B or 1, G, g], weighted by strength."""
    lines = z.flatten(2).reshape(z.shape[0] * z.shape[1], -1).contiguous()
    picked = channels + z.shape[1] * torch.arange(len(z), device=z.device)[:, None, None]
    groups = lines.index_select(0, picked.flatten()).unflatten(0, picked.shape)
    scale = strength.float().sigmoid()
    pairs = (channels[..., :, None] != channels[..., None, :]).triu(1)
    sums = (covariance(groups.mT).abs() * (pairs * scale[..., :, None] * scale[..., None, :])).sum(dim=(2, 3))
    place.add_loss("whiten", (sums / pairs.sum(dim=(2, 3)).clamp(min=1)).mean(), WHITEN_WEIGHT, len(z))
