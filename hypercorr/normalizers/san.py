"""SAN, from "Semantic-Aware Domain Generalized Segmentation" (Peng et al., 2022).

Whole-image statistics depend on which classes an image shows. SAN finds each class's region and normalizes it alone.
"""

import math
from collections.abc import Sequence

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from hypercorr.normalizers.base import Normalizer, Place
from hypercorr.normalizers.kmeans import above_lowest_cluster
from hypercorr.normalizers.product import product
from hypercorr.normalizers.regions import SMALLEST_REGION, Moments, label_regions, one_hot, pool, scale_regions
from hypercorr.normalizers.semantic import SEG_WEIGHT, Classifying, add_align_loss, add_pixel_loss
from hypercorr.normalizers.statistics import as_map, as_rows, instance_norm
from hypercorr.precision import computing_in

GATE_KERNEL = 7
HEAT_CLUSTERS = 5  # A class's region is all but the coldest of this many clusters.
HEAT_SAMPLES = 1024  # Pixels that are clustered, which bounds the cost on a large map.
COSINE_SCALE = 20  # Cosines span too little to be logits.
# On every position of every tap, the episodic losses would cost as much as SAN itself.
LOSS_POSITIONS = 256


class SAN(Classifying):
    """`scale` and `shift` have a row for each of the J chosen classes, and a last one for all other pixels."""

    def __init__(self, place: Place) -> None:
        super().__init__(place)
        treated = len(place.chosen)
        self.gates = nn.Parameter(0.01 * torch.randn(treated, 3, GATE_KERNEL, GATE_KERNEL))
        self.scale = nn.Parameter(torch.ones(treated + 1, place.channels))
        self.shift = nn.Parameter(torch.zeros(treated + 1, place.channels))

    def normalize(self, x: Tensor) -> Tensor:
        features = x.relu()
        logits = self.classify(features)
        rows = as_rows(features).float()
        gain, hot = self.refine(rows, logits)
        winners = logits.max(dim=1, keepdim=True).indices.flatten(2)
        y = self.normalize_regions(rows, (hot & (winners == self.chosen[:, None])).float(), gain)
        if self.labels is not None:
            truth = label_regions(self.labels, self.place.classes, x.shape[2:])
            with torch.no_grad():
                target = self.normalize_regions(rows, truth[:, self.chosen], torch.ones_like(gain))
            add_align_loss(self, y, target, truth.sum(dim=1))
        return as_map(y, x)

    def refine(self, rows: Tensor, logits: Tensor) -> tuple[Tensor, Tensor]:
        """rows [B, N, C], logits [B, classes, h, w] → each chosen class's gain and hot pixels, both [B, J, N].

        A class's refined features are the rows times its gain, so they are never written out.
        """
        probability = logits.softmax(dim=1)[:, self.chosen]
        mean = rows.mean(dim=2)
        summary = as_map(torch.stack([mean, rows.amax(dim=2), torch.ones_like(mean)], dim=2), logits)
        maps = (probability[:, :, None] * summary[:, None]).flatten(1, 2)
        with computing_in(torch.float32, rows.device):
            gates = F.conv2d(maps, self.gates.float(), padding=GATE_KERNEL // 2, groups=len(self.gates)).sigmoid()
        gain = (probability * gates).flatten(2)
        heat = (gain * mean[:, None]).detach()
        return gain, above_lowest_cluster(heat.flatten(0, 1), HEAT_CLUSTERS, HEAT_SAMPLES).view_as(heat)

    def normalize_regions(self, rows: Tensor, regions: Tensor, gain: Tensor) -> Tensor:
        """rows [B, N, C], disjoint regions and their gain [B, J, N] → [B, N, C]. Other pixels take whole-image IN."""
        regions = regions * (regions.sum(dim=2, keepdim=True) >= SMALLEST_REGION)
        rest = 1 - regions.sum(dim=1, keepdim=True)
        whole = torch.ones_like(rest)
        gain = torch.cat([gain, whole], dim=1)
        scale, shift = Moments.of(rows, torch.cat([regions, whole], dim=1), gain).onto(self.shift, self.scale)
        return scale_regions(rows, torch.cat([regions, rest], dim=1), scale, shift, gain)


class EpisodicSAN(Normalizer):
    """Standardizing a support by class would erase its prototypes, so each region of the query moves towards it."""

    def __init__(self, place: Place) -> None:
        super().__init__(place)
        self.blend = nn.Parameter(torch.zeros(()))

    def normalize(self, x: Tensor) -> Tensor:
        return instance_norm(x)

    def normalize_support(self, x: Tensor, regions: Tensor) -> tuple[Tensor, list[Tensor]]:
        z = instance_norm(x)
        rows = as_rows(z)
        return z, [*Moments.of(rows, regions), pool(regions, rows.relu())]

    def normalize_query(self, x: Tensor, context: Sequence[Tensor]) -> Tensor:
        *sums, prototypes = context
        support, prototypes = Moments(*sums), F.normalize(prototypes, dim=2)
        classes = prototypes.shape[1]
        rows = as_rows(instance_norm(x))
        with torch.no_grad():
            regions = one_hot(
                product(prototypes, rows.to(torch.float32, copy=True).relu_().mT).max(dim=1).indices, classes
            )
        y = scale_regions(rows, regions, *self.moves(rows, regions, support))
        if self.labels is not None:
            truth = label_regions(self.labels, classes, x.shape[2:])
            kept = loss_positions(*x.shape[2:])
            sample, known = rows[:, kept], truth[..., kept]
            labelled, active = known.sum(dim=1), sample.relu().float()
            logits = COSINE_SCALE * product(prototypes, active.mT) / active.norm(dim=2).clamp(min=1e-6)[:, None]
            add_pixel_loss(self, "seg", -(known * logits.log_softmax(dim=1)).sum(dim=1), labelled, SEG_WEIGHT)
            with torch.no_grad():
                target = scale_regions(sample, known, *self.moves(rows, truth, support))
            add_align_loss(self, y[:, kept], target, labelled)
        return as_map(y, x)

    def moves(self, rows: Tensor, regions: Tensor, support: Moments) -> tuple[Tensor, Tensor]:
        """rows [N, h·w, C], regions [N, R, h·w] → the scale and shift that take each part of the way to the support."""
        query = Moments.of(rows, regions)
        scale, shift = query.onto(support.mean, support.deviation)
        share = self.blend.float().sigmoid() * (torch.minimum(query.pixels, support.pixels) >= SMALLEST_REGION)
        return 1 + share * (scale - 1), share * shift


def loss_positions(height: int, width: int) -> slice:
    """Evenly spaced positions of a flattened map. A step that shares no factor with the width meets all columns."""
    step = -(-height * width // LOSS_POSITIONS)
    while math.gcd(step, width) > 1:
        step += 1
    return slice(None, None, step)
