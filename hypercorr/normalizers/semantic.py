"""What SAN and SAW share: a rough segmentation at their own place, and the losses that supervise it."""

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from hypercorr.normalizers.base import Normalizer, Place

# Small beside the main loss, which these only assist.
SEG_WEIGHT = 0.1
ALIGN_WEIGHT = 0.1


class Classifying(Normalizer):
    """A normalizer with a linear classifier of its own, for a network whose classes are fixed."""

    chosen: Tensor

    def __init__(self, place: Place) -> None:
        super().__init__(place)
        self.classifier = nn.Conv2d(place.channels, place.classes, 1)
        self.register_buffer("chosen", torch.tensor(place.chosen))

    def classify(self, features: Tensor) -> Tensor:
        """features [B, C, h, w] → float32 logits [B, classes, h, w], which send the features no gradient."""
        logits = self.classifier(features.detach()).float()
        if self.labels is not None:
            labels = self.labels.long()
            labelled = (labels >= 0) & (labels < self.place.classes)
            enlarged = F.interpolate(logits.contiguous(), labels.shape[1:], mode="bilinear")
            errors = F.cross_entropy(enlarged, labels * labelled, reduction="none")
            add_pixel_loss(self, "seg", errors, labelled, SEG_WEIGHT)
        return logits


def add_pixel_loss(place: Normalizer, name: str, errors: Tensor, labelled: Tensor, weight: float) -> None:
    """Record the mean of `errors` where `labelled`, of the same shape, is 1. It is 0 if there is no such pixel."""
    count = labelled.sum()
    place.add_loss(name, (errors * labelled).sum() / count.clamp(min=1), weight, count)


def add_align_loss(place: Normalizer, y: Tensor, target: Tensor, labelled: Tensor) -> None:
    """Pull rows y [B, N, C] towards `target`, as the ReLU will leave both, where labelled [B, N] is 1."""
    errors = F.smooth_l1_loss(y.relu().float(), target.relu().float(), reduction="none").mean(dim=2)
    add_pixel_loss(place, "align", errors, labelled, ALIGN_WEIGHT)
