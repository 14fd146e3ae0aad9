"""How far to trust a segmenter: how well it predicts supports that it is not shown."""

from collections.abc import Sequence
from statistics import fmean

import torch
from torch import Tensor
from torchvision.transforms.v2 import InterpolationMode
from torchvision.transforms.v2 import functional as transforms

from episodes.dataset import IGNORE
from fewshot.inference.logits import winners
from fewshot.inference.prepared import PreparedMethod

# Supports are held out in this many groups, each of which costs a fit.
FOLDS = 5
# A support that is alone in showing a class is mirrored, turned, shrunk and darkened by these amounts.
TURN_DEGREES, SHRINK, GAMMA = 20, 0.8, 1.3


def check_supports(prepared: PreparedMethod, most: int | None = None) -> list[dict[str, float]]:
    """For each of the first `most` supports, the IoU of each class that it shows."""
    views, names = prepared.supports, prepared.legend.names
    images, labels = prepared.pictures
    shown = torch.stack([each.flatten().bincount(minlength=256)[1 : 1 + len(names)] > 0 for each in labels])
    owners = torch.tensor(views.owners)
    checked = min(max(views.owners) + 1, most or len(owners))
    counts = torch.zeros(checked, 2, len(names))
    for fold in range(min(FOLDS, checked)):
        is_held_out = owners % FOLDS == fold
        others, is_taught = (~is_held_out).nonzero()[:, 0].tolist(), shown[~is_held_out].any(0)
        state = prepared.fit_without_tuning(others) if is_taught.any() else None
        for view in (is_held_out & (owners < checked)).nonzero()[:, 0].tolist():
            by_others, by_copy = shown[view] & is_taught, shown[view] & ~is_taught
            if by_others.any():
                counts[owners[view]] += by_others * count_overlap(prepared, state, images[view], labels[view])
            if by_copy.any():
                copy = transform(images[view], labels[view])
                counts[owners[view]] += by_copy * count_overlap(prepared, prepared.state, *copy)
    return [
        {name: shared / either for name, shared, either in zip(names, *each.tolist(), strict=True) if either}
        for each in counts
    ]


def count_overlap(prepared: PreparedMethod, state: object, image: Tensor, labels: Tensor) -> Tensor:
    """→ [2, C]: for each class the pixels that prediction and labels share, and those that either has."""
    (logits,) = prepared.method.examine(state, [image]).logits([0])
    is_known = labels != IGNORE
    predicted, truth = winners(logits.cpu(), labels.shape)[is_known], labels[is_known]
    shared, found, true = (
        each.bincount(minlength=len(logits))[1:] for each in (truth[predicted == truth], predicted, truth)
    )
    return torch.stack([shared, found + true - shared])


def transform(image: Tensor, labels: Tensor) -> tuple[Tensor, Tensor]:
    """Another picture of the same thing. What the turn uncovers has the mean colour, and is not scored."""

    def move(maps: Tensor, mode: InterpolationMode, fill: list[float]) -> Tensor:
        return transforms.affine(maps.flip(-1), TURN_DEGREES, [0, 0], SHRINK, [0], mode, fill)

    moved = move(image, InterpolationMode.BILINEAR, image.float().mean((1, 2)).tolist())
    return transforms.adjust_gamma(moved, GAMMA), move(labels[None], InterpolationMode.NEAREST, [IGNORE])[0]


def describe_check(scores: Sequence[dict[str, float]]) -> list[str]:
    """Lines that give each class's mean IoU, and its range."""
    by_class: dict[str, list[float]] = {}
    for support in scores:
        for name, score in support.items():
            by_class.setdefault(name, []).append(score)
    lines = ["Check: the IoU of each support when it is predicted from the others"]
    for name, found in by_class.items():
        if len(found) == 1:
            lines.append(f"  {name}: {found[0]:.2f} on a turned copy of its one support; new images will score lower")
        else:
            lines.append(f"  {name}: {fmean(found):.2f}, from {min(found):.2f} to {max(found):.2f}")
    return lines
