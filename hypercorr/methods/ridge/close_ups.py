"""Which close-ups of the supports to learn from, so that they are like those that a query will get."""

from collections.abc import Sequence
from itertools import zip_longest

import torch
from torch import Tensor

from hypercorr.labels import VALUES
from hypercorr.methods.ridge.examples import Sample
from hypercorr.methods.ridge.windows import (
    SIDE_IN_THICKNESSES,
    SIDES,
    Window,
    choose_windows,
    is_small,
    window_side,
)

BASE_CLOSE_UPS, CLOSE_UPS_PER_SUPPORT, MOST_CLOSE_UPS = 12, 3, 48
WIDER_CLOSE_UPS = 3  # A support with fewer windows gets up to this many of twice the side, since objects vary in size.
WIDER_SIDE = 1 / 4  # The least that those have, as a share of the image's.
DECOYS, DECOY_SUPPORTS = 2, 12  # Windows on the background that looks most like a class, in each of so many supports.


def plan_close_ups(labels: Sequence[Tensor], outlines: Tensor, thickness: Tensor) -> list[tuple[int, Window]]:
    """Windows on the objects, with their supports' numbers. `outlines` [K, 2, C] are each support's own."""
    showing = outlines[:, 0].any(1).nonzero()[:MOST_CLOSE_UPS, 0].tolist()
    planned = [[(number, each) for each in _cover(labels[number], outlines[number], thickness)] for number in showing]
    most = min(BASE_CLOSE_UPS + CLOSE_UPS_PER_SUPPORT * len(labels), MOST_CLOSE_UPS)
    # The supports take turns, and each starts at another place in its list, so that all parts of an image are seen.
    turned = [windows[5 * turn % max(1, len(windows)) :] + windows for turn, windows in enumerate(planned)]
    in_turns = (each for turn in zip_longest(*turned) for each in turn if each)
    return list(dict.fromkeys(in_turns))[:most]


def _cover(labels: Tensor, outlines: Tensor, thickness: Tensor) -> list[Window]:
    areas, perimeters = outlines
    own = (thickness * areas / perimeters).sqrt()
    # Large objects get close-ups too, since a query's may be smaller.
    wanted = is_small(own) if is_small(own).any() else areas > 0
    weights = torch.zeros(VALUES)
    weights[1 : 1 + len(areas)] = torch.where(wanted, 1 / areas, 0)
    interest, finest = weights[labels.int()], min(float(own[wanted].min()), SIDES[-1] / SIDE_IN_THICKNESSES)
    windows = choose_windows(interest, finest, labels.shape)
    if len(windows) < WIDER_CLOSE_UPS:
        wider = max(2 * finest, WIDER_SIDE / SIDE_IN_THICKNESSES)
        windows += choose_windows(interest, wider, labels.shape, WIDER_CLOSE_UPS)
    return windows


def choose_decoy_supports(outlines: Tensor) -> list[int]:
    """Supports that show no class come first, since they are given to teach what is none."""
    return outlines[:, 0].any(1).byte().argsort(stable=True)[:DECOY_SUPPORTS].tolist()


def plan_decoys(
    overview: Sample, grid: Sequence[int], prototypes: Tensor, thickness: Tensor, shape: Sequence[int]
) -> list[Window]:
    """Windows where a query's overview would raise a false alarm, in a support whose overview has these tokens.

    `prototypes` [C, D] point from the mean token to each class.
    """
    small = is_small(thickness) & (thickness > 0)
    if not small.any():
        return []
    likeness = (overview.tokens.float() @ prototypes.T).masked_fill(overview.near, -torch.inf).cpu()
    is_labelled = overview.shares.sum(1).cpu() > 0
    likeness = likeness[:, small].amax(1).masked_fill(~is_labelled, -torch.inf).view(*grid)
    side = window_side(float(thickness[small].min()), shape)
    windows: list[Window] = []
    while len(windows) < DECOYS and likeness.max().isfinite():
        row, column = divmod(int(likeness.argmax()), grid[1])
        windows.append(
            Window.around((row + 0.5) * shape[0] / grid[0], (column + 0.5) * shape[1] / grid[1], side, shape)
        )
        windows[-1].rescale(shape, grid).crop(likeness).fill_(-torch.inf)
    return windows
