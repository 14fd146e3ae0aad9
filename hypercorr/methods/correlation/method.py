"""What HSNet and PATNet share: correlate a query with one masked support, and read a mask from the volumes."""

import copy
from abc import abstractmethod
from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import Any, ClassVar, Literal

import torch
import torch.nn.functional as F
from torch import Tensor

from hypercorr.adaptation import Adaptation
from hypercorr.adaptation.probe import Probe, probed_taps
from hypercorr.backbone import Backbone
from hypercorr.backbone.frozen import PROBE_SIZE
from hypercorr.blocks import Joined, JoinedEach, maps_at_once, slices
from hypercorr.features import Pyramid, resize
from hypercorr.labels import class_sides
from hypercorr.methods.base import Method
from hypercorr.methods.correlation.head import SUPPORT_STRIDE, Head, working_numbers
from hypercorr.methods.correlation.presence import find_absent, fit_presence, observe_supports, suppress_absent
from hypercorr.methods.correlation.pyramid import FINEST_STRIDE, build_pyramid, default_levels, group_taps
from hypercorr.methods.correlation.shots import join_shots
from hypercorr.methods.correlation.supports import Examples, example_shares, find_voters, require_room
from hypercorr.methods.correlation.volume import Correlation
from hypercorr.normalizers import Factory, PyramidNormalizer

Combine = Literal["mean", "vote"]

PROBE_RATE = 10  # Times the head's learning rate, as the probe's few weights are far larger.
ODDS_COPIES = 3  # An adaptation holds each example's log-odds, its own, and their sum.
MAPS_PER_EXAMPLE = 4  # An example's features can take several times the memory of a full-size map.


class CorrelationMethod(Method[Examples]):
    """Subclasses say how positions are described before they are correlated.

    Args:
        levels: how many of the backbone's taps the fine, middle and coarse level take.
        combine: how shots are joined: "vote" is the papers' rule; "mean" averages their log-odds, as training does.
        normalizer: a name in `NORMALIZERS`, or a class of one's own.
        learned_probe: whether the probe of the `support` adaptation has weights of its own, from meta-training.
        support_size: the square to which supports are resized first; by default they are taken as they come.
        presence: whether to test if a query shows each class, and mark none of it if not. The papers do not.
    """

    default_backbone = "resnet50"
    default_size = 400
    needs_training = True
    option_names: ClassVar[tuple[str, ...]] = (
        "levels",
        "combine",
        "normalizer",
        "learned_probe",
        "support_size",
        "presence",
    )
    adaptations: ClassVar[tuple[str, ...]] = ("none", "support")

    def __init__(
        self,
        backbone: Backbone,
        levels: Sequence[int] | None = None,
        combine: Combine = "vote",
        normalizer: str | Factory | None = None,
        learned_probe: bool = False,
        support_size: int | None = None,
        presence: bool = False,
    ) -> None:
        super().__init__(backbone)
        self.levels = list(levels or default_levels(backbone.shapes))
        self.groups = group_taps(self.levels, len(backbone.taps))
        self.channels = [[backbone.shapes[tap][0] for tap in group] for group in self.groups]
        self.combine, self.support_size, self.tests_presence = combine, support_size, presence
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

    def resolved_options(self) -> Mapping[str, Any]:
        resized = {"support_size": self.support_size} if self.support_size else {}
        return {**resized, "levels": self.levels}

    def parameter_groups(self, rate: float) -> list[dict[str, Any]]:
        probe = list(self.probe.parameters())
        head = [parameter for parameter in self.parameters() if parameter not in set(probe)]
        return [{"params": head, "lr": rate}, {"params": probe, "lr": PROBE_RATE * rate}]

    def with_adaptation(self, adaptation: Adaptation) -> "CorrelationMethod":
        adapting = copy.copy(self)
        adapting.adaptation = adaptation
        return adapting

    def adjust_to_size(self, size: int, trained_size: int) -> None:
        """The encoder squeezes a small support to one position and a larger one to several, and learns only one way."""
        fine_stride = max(FINEST_STRIDE, PROBE_SIZE / self.backbone.shapes[self.groups[0][-1]][1])
        largest_single = SUPPORT_STRIDE * fine_stride
        if (size <= largest_single) != (trained_size <= largest_single):
            self.support_size = trained_size

    def run_normalizers(self, images: Tensor) -> None:
        if self.normalizer:
            self.normalizer.supports(self.pyramid(images), torch.zeros_like(images[:, :1]))

    def pyramid(self, images: Tensor) -> Pyramid:
        """images [B, 3, H, W] → for each level, its taps [B, h, w, D]."""
        pyramid = build_pyramid(self.features(images), self.groups, images.shape[-2:])
        return [[tap.permute(0, 2, 3, 1) for tap in taps] for taps in pyramid]

    def prepare(self, images: Tensor, labels: Tensor, classes: int = 1) -> Examples:
        compute, (episodes, shots) = self.backbone.compute, images.shape[:2]
        if self.support_size:
            labels = F.interpolate(labels, self.support_size, mode="nearest-exact")
        voters = find_voters(labels, classes)
        shares, owners = example_shares(voters)
        levels = [JoinedEach(len(owners), dim=1) for _ in self.groups]
        observed, for_presence = JoinedEach(shots, dim=1), JoinedEach(shots, dim=1)
        context: list[Tensor] = []
        with compute.exact():
            for group in slices(shots, compute.at_once(labels) // episodes):
                masks = compute.move(labels[:, group])
                pyramid = self.pyramid(self.resize_supports(images[:, group].flatten(0, 1)))
                seen = self.adaptation.observe(pyramid, masks.flatten(0, 1), classes, shots)
                if self.tests_presence:
                    kept = observe_supports(pyramid, masks.flatten(0, 1), classes, shots)
                    for_presence.add([part.unflatten(0, (episodes, -1)) for part in kept])
                if self.normalizer:
                    pyramid, sums = self.normalizer.supports(pyramid, masks, classes)
                    context = [a + b for a, b in zip(context, sums, strict=True)] if context else sums
                for described in self.describe_examples(pyramid, masks, voters[:, group].any(dim=0)):
                    if group.start == 0:
                        self.check_memory(described, len(owners), seen, shots, pyramid)
                    for level, parts in zip(levels, described, strict=True):
                        level.add(parts)
                observed.add([part.unflatten(0, (episodes, -1)) for part in seen])
            adapted = self.adaptation.fit(self, observed.wholes())
            presence = fit_presence(*for_presence.wholes()) if self.tests_presence else []
        return Examples([level.wholes() for level in levels], compute.move(shares), owners, context, adapted, presence)

    def resize_supports(self, images: Tensor) -> Tensor:
        """images [S, 3, H, W] → the same at `support_size`."""
        if not self.support_size:
            return images
        return F.interpolate(images.cpu(), self.support_size, mode="bilinear", antialias=True)

    def describe_examples(self, pyramid: Pyramid, labels: Tensor, wanted: Tensor) -> Iterator[list[list[Tensor]]]:
        """Taps [B·k, h, w, D] and labels [B, k, H, W] → each level's tensors [B, p, ...], for a few examples at a time.

        The examples are those `wanted` [k, classes], shot by shot.
        """
        move = self.backbone.compute.move
        shown = wanted.any(dim=0).nonzero()[:, 0]
        # Several shots come together only where there is room to spare, and then in one block to keep their order.
        step = len(shown) if len(wanted) > 1 else self.examples_at_once(labels)
        for block in slices(len(shown), step):
            sides = class_sides(labels.flatten(0, 1), move(shown[block] + 1)).flatten(1, 2)
            chosen = move(wanted[:, shown[block]].flatten().nonzero()[:, 0])
            levels = []
            for taps in pyramid:
                parts = self.describe(taps, resize(sides, taps[0].shape[1:3]).unflatten(1, (-1, 2)))
                levels.append([part.reshape(len(labels), -1, *part.shape[2:])[:, chosen] for part in parts])
            yield levels

    def examples_at_once(self, images: Tensor) -> int:
        return max(self.backbone.compute.at_once(images), maps_at_once(images) // MAPS_PER_EXAMPLE)

    def check_memory(
        self, described: list[list[Tensor]], examples: int, seen: list[Tensor], shots: int, pyramid: Pyramid
    ) -> None:
        """Refuse supports that will not fit, judging by what was described and seen of the first."""
        episodes = len(described[0][0])
        each = sum(part[:, 0].nbytes for level in described for part in level)
        observed = episodes * shots * sum(part[0].nbytes for part in seen)
        grid = pyramid[0][0].shape[1:3]
        odds = ODDS_COPIES * (2 * grid[0]) * (2 * grid[1]) * torch.float32.itemsize
        head = working_numbers(grid) * self.backbone.dtype.itemsize
        require_room(examples, each + odds, observed + head, self.backbone.compute)

    def predict(self, prepared: Examples, queries: Tensor) -> Tensor:
        compute = self.backbone.compute
        classes, examples = prepared.shares.shape[1:]
        vote = self.combine == "vote" and not self.training and examples > classes
        logits = Joined(len(queries))
        with compute.exact():
            for part in slices(len(queries), compute.at_once(queries) // examples):
                own, pyramid = prepared[part], self.pyramid(queries[part])
                joined = join_shots(own, self.adaptation.odds(self, own, pyramid), queries[part], vote, compute)
                logits.add(suppress_absent(joined, find_absent(own.presence, pyramid)) if own.presence else joined)
        return logits.whole()

    def pair_odds(self, prepared: Examples, pyramid: Pyramid) -> Tensor:
        """Queries' taps [N, h, w, D] → the log-odds [N, P, 2·h, 2·w] that each example gives."""
        pyramid = self.normalized(prepared, pyramid)
        odds = Joined(len(prepared.owners), dim=1)
        for some in self.example_blocks(prepared, pyramid):
            logits = self.in_parts(self.hpn_learner, *self.correlate(some, pyramid))
            odds.add(logits.float().diff(dim=1).view(len(pyramid[0][0]), -1, *logits.shape[2:]))
        return odds.whole()

    def example_blocks(self, prepared: Examples, pyramid: Pyramid) -> list[Examples]:
        step = self.examples_at_once(image_like(pyramid[0][0].shape[1:3]))
        return [prepared.only(block) for block in slices(len(prepared.owners), step)]

    def normalized(self, prepared: Examples, pyramid: Pyramid) -> Pyramid:
        return self.normalizer.queries(pyramid, prepared.context) if self.normalizer else pyramid

    def correlate(self, prepared: Examples, pyramid: Pyramid) -> list[Correlation]:
        """Normalized taps → the fine, middle and coarse volume of all N·P pairs."""
        return [self.volume(prepared, level, taps) for level, taps in enumerate(pyramid)]

    def volume(self, prepared: Examples, level: int, taps: list[Tensor], **options: Any) -> Correlation:
        pairs = (len(taps[0]), len(prepared.owners))

        def for_each_pair(descriptors: Tensor) -> Tensor:
            return descriptors.to(self.backbone.dtype).expand(*pairs, *descriptors.shape[2:]).flatten(0, 1)

        query, support = self.match(level, taps, prepared.levels[level], **options)
        return Correlation(for_each_pair(query), for_each_pair(support))

    def in_parts(self, network: Callable[..., Tensor], volume: Correlation, *others: Any) -> Tensor:
        """Run the head, or a stage of it, on as many pairs at a time as the device likes. `volume` is the finest."""
        compute = self.backbone.compute
        parts = slices(len(volume), compute.at_once(image_like(volume.query.shape[1:3])))
        with compute.running():
            return torch.cat([network(volume[part], *(each[part] for each in others)) for part in parts])


def image_like(grid: Sequence[int]) -> Tensor:
    """A tensor with no data, of the size of an image whose fine level has this grid."""
    return torch.empty([FINEST_STRIDE * side for side in grid], device="meta")
