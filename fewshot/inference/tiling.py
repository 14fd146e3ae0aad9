"""Scenes far larger than the supports are segmented a window at a time, at the supports' scale."""

import math
from collections.abc import Iterable, Sequence
from itertools import product

import numpy as np
import torch
import torch.nn.functional as F
from PIL import Image
from torch import Tensor

from episodes.dataset import IGNORE

Window = tuple[slice, slice]

OVERLAP = 1 / 8
SMALLEST_TILE = 32
TILES_PER_SUPPORT = 8


def windows(shape: Sequence[int], tile: Sequence[int], overlap: float = OVERLAP) -> list[Window]:
    """Evenly spaced windows of `tile` that cover `shape`."""
    spans = []
    for length, side in zip(shape[:2], tile, strict=True):
        side = min(side, length)
        count = 1 + math.ceil((length - side) / (side * (1 - overlap)))
        spans.append([slice(start, start + side) for start in np.linspace(0, length - side, count).round().astype(int)])
    return list(product(spans[0], spans[1]))


def support_windows(labels: np.ndarray, tile: int) -> list[Window]:
    """The few windows of a support that teach most: each in turn adds most to the labels seen least so far."""
    candidates = windows(labels.shape, (tile, tile), overlap=0)
    counts = np.array([Image.fromarray(labels[window]).histogram()[:IGNORE] for window in candidates])
    counts = counts[:, counts.any(axis=0)]
    seen, chosen = np.zeros(counts.shape[1]), list[int]()
    while len(chosen) < len(candidates) and (len(chosen) < TILES_PER_SUPPORT or not seen.all()):
        worth = np.log1p(seen + counts).sum(axis=1)
        worth[chosen] = -1
        chosen.append(int(worth.argmax()))
        seen += counts[chosen[-1]]
    return [candidates[index] for index in sorted(chosen)]


def stitch(tiles: Iterable[Tensor], places: Sequence[Window], shape: Sequence[int]) -> Tensor:
    """Blend each window's logits [L, h, w] into the scene's, trusting a window's middle more than its rim."""
    total, weights = torch.empty(0), torch.empty(0)
    for logits, window in zip(tiles, places, strict=True):
        # The scene is kept no finer than either its pixels or the model's output.
        scales = [min(1, side / (span.stop - span.start)) for side, span in zip(logits.shape[1:], window, strict=True)]
        if not len(total):
            weights = torch.zeros([round(side * scale) for side, scale in zip(shape, scales, strict=False)])
            total = torch.zeros(len(logits), *weights.shape)
        rows, columns = (slice(round(s.start * by), round(s.stop * by)) for s, by in zip(window, scales, strict=True))
        height, width = weights[rows, columns].shape
        weight = torch.outer(*(torch.bartlett_window(side + 2, periodic=False)[1:-1] for side in (height, width)))
        total[:, rows, columns] += weight * F.interpolate(logits[None], (height, width), mode="bilinear")[0]
        weights[rows, columns] += weight
    return total.div_(weights)
