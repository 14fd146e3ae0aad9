"""What a partial label says beyond its own pixels: just outside an outlined object lies background."""

import math
from collections.abc import Sequence

import numpy as np
import torch
from torch import Tensor

from episodes.dataset import IGNORE
from episodes.images import resize_image, shape_within
from fewshot.inference.views import Pictures, resize_keeping_classes
from hypercorr.labels import label_areas, label_perimeters

# The ring of background, in thicknesses (area over perimeter) of what is drawn, and its limits as shares of the side.
RING, NARROWEST_RING, WIDEST_RING = 1.0, 1 / 100, 1 / 14
# Edges are compared in this many pictures, of at most this many pixels.
PICTURES_COMPARED, PIXELS_COMPARED = 10, 768**2
# Edges are blurred by this share of the thickness, since a larger object is outlined less exactly.
EDGE_BLUR, WIDEST_BLUR = 0.15, 4.0
# The drawn edge is compared with copies of itself that are moved by this many blurs, each way.
MOVE = 4
MOVES = [(down, across) for down in (-1, 0, 1) for across in (-1, 0, 1) if down or across]
# Across an outline the image changes at least this many times as much as across those copies.
OUTLINE_CONTRAST = 1.2


def is_drawn(labels: Tensor) -> Tensor:
    return (labels != 0) & (labels != IGNORE)


def measure_thickness(drawn: Tensor) -> float:
    """Area over perimeter, in pixels, of a boolean mask."""
    labels = drawn.byte()[None]
    return float(label_areas(labels, 1) / label_perimeters(labels, 1).clamp_min(1))


def find_ring(labels: Tensor) -> Tensor:
    """The undrawn pixels that lie just outside what is drawn."""
    from scipy import ndimage  # Slow to import.

    drawn, side = is_drawn(labels), math.sqrt(labels.numel())
    if not drawn.any():
        return drawn
    width = max(1, min(max(RING * measure_thickness(drawn), NARROWEST_RING * side), WIDEST_RING * side))
    return torch.from_numpy(ndimage.distance_transform_edt(~drawn.numpy()) <= width) & (labels == 0)


def are_outlines(pictures: Pictures) -> bool:
    """Whether the drawn edges follow the image's. Those of scribbles and samples lie anywhere."""
    with_drawing = [each for each in zip(*pictures, strict=True) if is_drawn(each[1]).any()]
    return compare_edges(with_drawing[:PICTURES_COMPARED]) >= OUTLINE_CONTRAST


def compare_edges(pictures: Sequence[tuple[Tensor, Tensor]]) -> float:
    """How many times as much the images change across the drawn edges as across moved copies of them."""
    from scipy import ndimage  # Slow to import.

    at_edges, nearby = 0.0, 0.0
    for image, labels in pictures:
        shape = shape_within(labels.shape, PIXELS_COMPARED)
        pixels = resize_image(image.permute(1, 2, 0).numpy(), shape).astype(np.float32)
        small = torch.from_numpy(resize_keeping_classes(labels.numpy(), shape))
        drawn = is_drawn(small).numpy()
        blur = min(max(1, EDGE_BLUR * measure_thickness(is_drawn(small))), WIDEST_BLUR)
        rows, columns = np.nonzero(drawn & ndimage.binary_dilation(~drawn))
        orders = [(1, 0), (0, 1)]
        normals = [ndimage.gaussian_filter(drawn.astype(np.float32), blur, order)[rows, columns] for order in orders]
        slopes = [ndimage.gaussian_filter(pixels, (blur, blur, 0), (*order, 0)) for order in orders]
        changes, step = [], round(MOVE * blur)
        for down, across in [(0, 0), *MOVES]:
            moved = (rows + step * down).clip(0, shape[0] - 1), (columns + step * across).clip(0, shape[1] - 1)
            change = normals[0][:, None] * slopes[0][moved] + normals[1][:, None] * slopes[1][moved]
            changes.append(np.linalg.norm(change, axis=1).sum())
        at_edges, nearby = at_edges + changes[0], nearby + np.mean(changes[1:])
    return float(at_edges / max(nearby, 1e-9))
