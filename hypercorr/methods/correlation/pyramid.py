"""Any backbone's taps as the three levels of the 4D encoder, each half the size of the one before."""

from collections.abc import Sequence
from itertools import accumulate, groupby, pairwise

import torch
import torch.nn.functional as F
from torch import Tensor

from hypercorr.errors import ModelError
from hypercorr.features import Pyramid

LEVELS = 3
FINEST_STRIDE = 8  # As in the papers. Halving it would make the largest volume 16 times as large.


def default_levels(shapes: Sequence[torch.Size]) -> list[int]:
    """How many taps the fine, middle and coarse level take: by size where there are three sizes, else evenly."""
    counts = [len(list(run)) for _, run in groupby(shape[-2:] for shape in shapes)]
    if len(counts) >= LEVELS:
        return [sum(counts[:-2]), *counts[-2:]]
    return [max(1, (len(shapes) + level) // LEVELS) for level in range(LEVELS)]


def group_taps(levels: Sequence[int], taps: int) -> list[list[int]]:
    """Each level's positions among the taps. With under three taps, the last one serves the remaining levels."""
    if len(levels) != LEVELS or min(levels) < 1 or sum(levels) != max(taps, LEVELS):
        raise ModelError(f"Levels {list(levels)} must be three positive counts that add up to {max(taps, LEVELS)}.")
    bounds = pairwise(accumulate(levels, initial=0))
    return [[min(tap, taps - 1) for tap in range(start, stop)] for start, stop in bounds]


def build_pyramid(maps: Sequence[Tensor], groups: Sequence[Sequence[int]], size: Sequence[int]) -> Pyramid:
    """Group maps [B, C, h, w] of an image of `size`, pooling those too large for their level. The papers' all fit."""
    limit = [-(-side // FINEST_STRIDE) for side in size]
    pyramid = []
    for group in groups:
        taps = [maps[tap] for tap in group]
        grid = min(limit[0], *(tap.shape[2] for tap in taps)), min(limit[1], *(tap.shape[3] for tap in taps))
        pyramid.append([tap if tap.shape[2:] == grid else F.adaptive_avg_pool2d(tap, grid) for tap in taps])
        limit = [-(-side // 2) for side in grid]
    return pyramid


def stack_taps(taps: Sequence[Tensor], dim: int) -> Tensor:
    """Stack a level's tensors [..., D]. Narrower ones are padded with zeros, which changes no inner product."""
    depth = max(tap.shape[-1] for tap in taps)
    return torch.stack([tap if tap.shape[-1] == depth else F.pad(tap, (0, depth - tap.shape[-1])) for tap in taps], dim)
