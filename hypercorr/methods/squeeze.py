"""What HSNet and PATNet share: correlate a query with one masked support, and squeeze the volumes into a mask."""

from abc import abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Literal

import torch
import torch.nn.functional as F
from torch import Tensor

from hypercorr.backbone import Backbone
from hypercorr.conv4d import resize
from hypercorr.correlation import Correlation
from hypercorr.head import Head
from hypercorr.methods.base import IGNORE, Method
from hypercorr.pyramid import build_pyramid, default_levels, group_taps

Combine = Literal["mean", "vote"]
SURE = 1e-4


@dataclass(frozen=True)
class Supports:
    """B episodes, each with P examples. An example is one class in one support."""

    levels: list[tuple[Tensor, ...]]
    """What `describe` gave for each level, as tensors [B, P, ...]."""
    shares: Tensor
    """[B, classes, P]: each example's part in each class's verdict."""

    def __getitem__(self, episodes: slice) -> "Supports":
        if len(self.shares) == 1:
            return self
        return Supports([tuple(part[episodes] for part in level) for level in self.levels], self.shares[episodes])


class Squeeze(Method):
    """Subclasses say how positions are described before they are correlated.

    Args:
        levels: how many of the backbone's taps the fine, middle and coarse level take.
        combine: how shots are joined: "vote" is the papers' rule; "mean" averages their log-odds, as training does.
    """

    default_backbone = "resnet50"
    default_size = 400
    needs_training = True

    def __init__(self, backbone: Backbone, levels: Sequence[int] | None = None, combine: Combine = "vote") -> None:
        super().__init__(backbone)
        self.levels = list(levels or default_levels(backbone.shapes))
        self.groups = group_taps(self.levels, len(backbone.taps))
        self.combine = combine
        self.hpn_learner = Head(*self.levels)

    @abstractmethod
    def describe(self, taps: list[Tensor], sides: Tensor) -> tuple[Tensor, ...]:
        """One level of a support: taps [B, h, w, D] and P masks [B, P, 2, h, w], background first → [B, P, ...]."""

    @abstractmethod
    def match(self, level: int, taps: list[Tensor], support: tuple[Tensor, ...]) -> tuple[Tensor, Tensor]:
        """Query taps [N, h, w, D] → unit descriptors of query and support, each [N or 1, P or 1, h, w, taps, d]."""

    def pyramid(self, images: Tensor) -> list[list[Tensor]]:
        """images [B, 3, H, W] → for each level, its taps [B, h, w, D]."""
        pyramid = build_pyramid(self.backbone(images), self.groups, images.shape[-2:])
        return [[tap.permute(0, 2, 3, 1) for tap in taps] for taps in pyramid]

    def prepare(self, images: Tensor, labels: Tensor, classes: int = 1) -> Supports:
        compute = self.backbone.compute
        step = max(1, compute.at_once(images) // len(images))
        groups = zip(images.split(step, dim=1), compute.move(labels).split(step, dim=1), strict=True)
        shares = example_shares(labels, classes)
        heard = shares.any(dim=1).any(dim=0)
        described = [
            self.describe_shots(*group, classes, compute.move(wanted.nonzero()[:, 0]))
            for group, wanted in zip(groups, heard.split(step * classes), strict=True)
        ]
        levels = [
            tuple(torch.cat(parts, dim=1) for parts in zip(*level, strict=True))
            for level in zip(*described, strict=True)
        ]
        return Supports(levels, compute.move(shares[..., heard]))

    def describe_shots(self, images: Tensor, labels: Tensor, classes: int, wanted: Tensor) -> list[list[Tensor]]:
        """images [B, k, 3, H, W], labels [B, k, H, W] → for each level, the `wanted` of their k·classes examples."""
        labels = labels.flatten(0, 1)[:, None]
        foreground = labels == torch.arange(1, classes + 1, dtype=labels.dtype, device=labels.device)[:, None, None]
        sides = torch.stack([~foreground & (labels != IGNORE), foreground], dim=2).flatten(1, 2).float()
        levels = (
            self.describe(taps, resize(sides, taps[0].shape[1:3]).unflatten(1, (classes, 2)))
            for taps in self.pyramid(images.flatten(0, 1))
        )
        return [[part.reshape(len(images), -1, *part.shape[2:])[:, wanted] for part in level] for level in levels]

    def predict(self, prepared: Supports, queries: Tensor) -> Tensor:
        step = max(1, self.backbone.compute.at_once(queries) // prepared.shares.shape[2])
        parts = [slice(start, start + step) for start in range(0, len(queries), step)]
        odds = torch.cat([self.log_odds(prepared[part], queries[part]) for part in parts])
        return F.pad(odds, (0, 0, 0, 0, 1, 0))

    def correlate(self, prepared: Supports, queries: Tensor) -> list[Correlation]:
        """queries [N, 3, H, W] → the fine, middle and coarse volume of all N·P pairs."""
        pairs = (len(queries), prepared.shares.shape[2])
        volumes = []
        for level, (taps, support) in enumerate(zip(self.pyramid(queries), prepared.levels, strict=True)):
            factors = (factor.to(self.backbone.dtype) for factor in self.match(level, taps, support))
            volumes.append(Correlation(*(each.expand(*pairs, *each.shape[2:]).flatten(0, 1) for each in factors)))
        return volumes

    def log_odds(self, prepared: Supports, queries: Tensor) -> Tensor:
        """queries [N, 3, H, W] → each class against the rest, [N, classes, H, W]."""
        volumes = self.correlate(prepared, queries)
        step = self.backbone.compute.at_once(queries)
        parts = [slice(start, start + step) for start in range(0, len(volumes[0].query), step)]
        with self.backbone.compute.running():
            logits = torch.cat([self.hpn_learner(*(volume[part] for volume in volumes)) for part in parts])
        odds = logits.float().diff(dim=1).view(len(queries), -1, *logits.shape[2:])
        shares = prepared.shares.expand(len(queries), -1, -1)
        mean = resize(torch.einsum("ncp,nphw->nchw", shares, odds), queries.shape[-2:])
        if self.combine == "mean" or self.training or shares.shape[2] == shares.shape[1]:
            return mean
        voters = shares > 0
        # The mean only settles ties between classes, and is all that a lone voter has to say.
        voted = vote(resize(odds, queries.shape[-2:]), voters) + SURE * mean.tanh()
        return torch.where(voters.sum(dim=2)[..., None, None] > 1, voted, mean)


def example_shares(labels: Tensor, classes: int) -> Tensor:
    """labels [B, K, H, W] → [B, classes, K·classes]. A support that lacks a class has no say on it, unless all lack it.

    Labels usually arrive on the host, and working there leaves a GPU running.
    """
    pixels = labels.flatten(2).cpu().numpy()
    shown = torch.stack([torch.from_numpy((pixels == label).any(axis=2)) for label in range(1, classes + 1)], dim=2)
    heard = shown | ~shown.any(dim=1, keepdim=True)
    return F.normalize(torch.diag_embed(heard.float()).transpose(1, 2).flatten(2), p=1, dim=2)


def vote(odds: Tensor, voters: Tensor) -> Tensor:
    """The papers' rule, as log-odds: a pixel needs half the votes of the image's best pixel.

    odds [N, P, H, W], voters [N, classes, P] → [N, classes, H, W].
    """
    votes = torch.einsum("ncp,nphw->nchw", voters.float(), (odds > 0).float())
    share = votes / votes.amax(dim=(2, 3), keepdim=True).clamp(min=1)
    return torch.logit(share + SURE, eps=SURE)  # exactly half is foreground
