"""What HSNet and PATNet share: correlate a query with one masked support, and squeeze the volumes into a mask."""

from abc import abstractmethod
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any, Literal

import torch
import torch.nn.functional as F
from torch import Tensor

from hypercorr.adaptation import Adaptation
from hypercorr.adaptation.probe import Probe, probed_taps
from hypercorr.backbone import Backbone
from hypercorr.backbone.frozen import PROBE_SIZE
from hypercorr.features import Pyramid, resize
from hypercorr.methods.base import IGNORE, Method
from hypercorr.methods.correlation.head import SUPPORT_STRIDE, Head
from hypercorr.methods.correlation.pyramid import FINEST_STRIDE, build_pyramid, default_levels, group_taps
from hypercorr.methods.correlation.shots import example_shares, join_by_vote
from hypercorr.methods.correlation.volume import Correlation
from hypercorr.normalizers import Factory, PyramidNormalizer

Combine = Literal["mean", "vote"]


@dataclass(frozen=True)
class Supports:
    """B episodes, each with P examples. An example is one class in one support."""

    levels: list[list[Tensor]]
    """What `describe` gave for each level, as tensors [B, P, ...]."""
    shares: Tensor
    """[B, classes, P]: each example's part in each class's verdict."""
    context: list[Tensor]
    """What the normalizer tells the queries, [B, ...]."""
    adapted: list[Tensor]
    """What the adaptation tells them, [B, ...]."""

    def __getitem__(self, episodes: slice) -> "Supports":
        if len(self.shares) == 1:
            return self
        groups = (*self.levels, self.context, self.adapted)
        *levels, context, adapted = ([part[episodes] for part in group] for group in groups)
        return Supports(levels, self.shares[episodes], context, adapted)

    def mean(self, odds: Tensor) -> Tensor:
        """The examples' log-odds [N, P, h, w] → each class's [N, classes, h, w]."""
        return torch.einsum("ncp,nphw->nchw", self.shares.expand(len(odds), -1, -1), odds)


class CorrelationMethod(Method):
    """Subclasses say how positions are described before they are correlated.

    Args:
        levels: how many of the backbone's taps the fine, middle and coarse level take.
        combine: how shots are joined: "vote" is the papers' rule; "mean" averages their log-odds, as training does.
        normalizer: a name in `NORMALIZERS`, or a class of one's own.
        learned_probe: whether the probe of the `support` adaptation has weights of its own, from meta-training.
        support_size: the square to which supports are resized first; by default they are taken as they come.
    """

    default_backbone = "resnet50"
    default_size = 400
    needs_training = True

    def __init__(
        self,
        backbone: Backbone,
        levels: Sequence[int] | None = None,
        combine: Combine = "vote",
        normalizer: str | Factory | None = None,
        learned_probe: bool = False,
        support_size: int | None = None,
    ) -> None:
        super().__init__(backbone)
        self.levels = list(levels or default_levels(backbone.shapes))
        self.groups = group_taps(self.levels, len(backbone.taps))
        self.channels = [[backbone.shapes[tap][0] for tap in group] for group in self.groups]
        self.combine, self.support_size = combine, support_size
        self.hpn_learner = Head(*self.levels)
        with torch.random.fork_rng(devices=[]):  # One seed gives one head and anchors, whatever the normalizer.
            self.normalizer = PyramidNormalizer(normalizer, self.channels) if normalizer else None
        self.probe = Probe(sum(probed_taps(self.channels)), learned_probe)
        self.adaptation = Adaptation()

    @abstractmethod
    def describe(self, taps: list[Tensor], sides: Tensor) -> tuple[Tensor, ...]:
        """One level of a support: taps [B, h, w, D] and P masks [B, P, 2, h, w], background first → [B, P, ...]."""

    @abstractmethod
    def match(self, level: int, taps: list[Tensor], support: list[Tensor]) -> tuple[Tensor, Tensor]:
        """Query taps [N, h, w, D] → unit descriptors of query and support, each [N or 1, P or 1, h, w, taps, d]."""

    def pyramid(self, images: Tensor) -> Pyramid:
        """images [B, 3, H, W] → for each level, its taps [B, h, w, D]."""
        pyramid = build_pyramid(self.backbone(images), self.groups, images.shape[-2:])
        return [[tap.permute(0, 2, 3, 1) for tap in taps] for taps in pyramid]

    def reads_alike(self, size: int, other: int) -> bool:
        """Whether a head that was trained on supports of one side can read those of the other.

        The encoder squeezes a small support to one position and a larger one to several, and each fails on the other.
        """
        largest_single = SUPPORT_STRIDE * max(FINEST_STRIDE, PROBE_SIZE / self.backbone.shapes[self.groups[0][-1]][1])
        return (size <= largest_single) == (other <= largest_single)

    def prepare(self, images: Tensor, labels: Tensor, classes: int = 1) -> Supports:
        if self.support_size:
            shots = F.interpolate(images.flatten(0, 1).cpu(), self.support_size, mode="bilinear", antialias=True)
            images = shots.unflatten(0, images.shape[:2])
            labels = F.interpolate(labels, self.support_size, mode="nearest-exact")
        compute = self.backbone.compute
        step = max(1, compute.at_once(images) // len(images))
        groups = zip(images.split(step, dim=1), compute.move(labels).split(step, dim=1), strict=True)
        shares = example_shares(labels, classes)
        heard = shares.any(dim=1).any(dim=0)
        described = [
            self.describe_shots(*group, classes, compute.move(wanted.nonzero()[:, 0]))
            for group, wanted in zip(groups, heard.split(step * classes), strict=True)
        ]
        contexts, *per_shot = (list(zip(*each, strict=True)) for each in zip(*described, strict=True))
        observed, *levels = ([torch.cat(parts, dim=1) for parts in each] for each in per_shot)
        context = [torch.stack(parts).sum(dim=0) for parts in contexts]
        return Supports(levels, compute.move(shares[..., heard]), context, self.adaptation.fit(self, observed))

    def describe_shots(self, images: Tensor, labels: Tensor, classes: int, wanted: Tensor) -> list[list[Tensor]]:
        """images [B, k, 3, H, W], labels [B, k, H, W] → tensors [B, ...].

        They are the normalizer's context, what the adaptation observed, and for each level the `wanted` of the
        k·classes examples.
        """
        shots = labels.flatten(0, 1)[:, None]
        foreground = shots == torch.arange(1, classes + 1, dtype=labels.dtype, device=labels.device)[:, None, None]
        sides = torch.stack([~foreground & (shots != IGNORE), foreground], dim=2).float()
        pyramid = self.pyramid(images.flatten(0, 1))
        observed = [part.unflatten(0, images.shape[:2]) for part in self.adaptation.observe(pyramid, sides)]
        pyramid, context = self.normalizer.supports(pyramid, labels, classes) if self.normalizer else (pyramid, [])
        levels = (
            self.describe(taps, resize(sides.flatten(1, 2), taps[0].shape[1:3]).unflatten(1, (classes, 2)))
            for taps in pyramid
        )
        chosen = ([part.reshape(len(images), -1, *part.shape[2:])[:, wanted] for part in level] for level in levels)
        return [context, observed, *chosen]

    def predict(self, prepared: Supports, queries: Tensor) -> Tensor:
        step = max(1, self.backbone.compute.at_once(queries) // prepared.shares.shape[2])
        parts = [slice(start, start + step) for start in range(0, len(queries), step)]
        odds = torch.cat([self.log_odds(prepared[part], queries[part]) for part in parts])
        return F.pad(odds, (0, 0, 0, 0, 1, 0))

    def log_odds(self, prepared: Supports, queries: Tensor) -> Tensor:
        """queries [N, 3, H, W] → each class against the rest, [N, classes, H, W]."""
        odds, shares = self.adaptation.odds(self, prepared, self.pyramid(queries)), prepared.shares
        mean = resize(prepared.mean(odds), queries.shape[-2:])
        if self.combine == "mean" or self.training or shares.shape[2] == shares.shape[1]:
            return mean
        return join_by_vote(resize(odds, queries.shape[-2:]), shares.expand(len(queries), -1, -1) > 0, mean)

    def pair_odds(self, prepared: Supports, pyramid: Pyramid) -> Tensor:
        """Queries' taps [N, h, w, D] → the log-odds [N, P, 2·h, 2·w] that each example gives."""
        logits = self.in_parts(self.hpn_learner, *self.correlate(prepared, pyramid))
        return logits.float().diff(dim=1).view(len(pyramid[0][0]), -1, *logits.shape[2:])

    def correlate(self, prepared: Supports, pyramid: Pyramid) -> list[Correlation]:
        """→ the fine, middle and coarse volume of all N·P pairs."""
        return [self.volume(prepared, level, taps) for level, taps in enumerate(self.normalized(prepared, pyramid))]

    def normalized(self, prepared: Supports, pyramid: Pyramid) -> Pyramid:
        return self.normalizer.queries(pyramid, prepared.context) if self.normalizer else pyramid

    def volume(self, prepared: Supports, level: int, taps: list[Tensor], **options: Any) -> Correlation:
        pairs = (len(taps[0]), prepared.shares.shape[2])
        factors = (each.to(self.backbone.dtype) for each in self.match(level, taps, prepared.levels[level], **options))
        return Correlation(*(each.expand(*pairs, *each.shape[2:]).flatten(0, 1) for each in factors))

    def in_parts(self, network: Callable[..., Tensor], *inputs: Any) -> Tensor:
        """Run the head, or a stage of it, on as many pairs at a time as the device likes."""
        grid = max(each.query.shape[1:3] for each in inputs if isinstance(each, Correlation))
        image = torch.empty([FINEST_STRIDE * side for side in grid], device="meta")
        step = self.backbone.compute.at_once(image)
        parts = [slice(start, start + step) for start in range(0, len(inputs[0]), step)]
        with self.backbone.compute.running():
            return torch.cat([network(*(each[part] for each in inputs)) for part in parts])
