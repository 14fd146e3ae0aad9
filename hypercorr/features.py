"""Small operations on feature maps, which methods, normalizers and adaptations share."""

import torch
import torch.nn.functional as F
from torch import Tensor

EPSILON = 1e-6  # As in PATNet's released code, whose checkpoints must give the same results here.

Pyramid = list[list[Tensor]]
"""The fine, middle and coarse level, each a list of taps."""


def unit(vectors: Tensor, epsilon: float = 1e-5) -> Tensor:
    """[..., D] → the same at length 1; zero stays zero."""
    return vectors / (torch.linalg.vector_norm(vectors, dim=-1, keepdim=True) + epsilon)


def resize(images: Tensor, size: tuple[int, ...]) -> Tensor:
    """[N, C, H, W] → [N, C, *size], as every resize in HSNet and PATNet is done."""
    return F.interpolate(images, size, mode="bilinear", align_corners=True)


def prototypes(features: Tensor, weights: Tensor) -> Tensor:
    """features [..., N, D], weights [..., P, N] → weighted means [..., P, D]."""
    return (weights / (weights.sum(dim=-1, keepdim=True) + EPSILON)).to(features.dtype) @ features


def anchor_cosine(anchors: Tensor) -> Tensor:
    """PATNet's anchors [2, D] → the one number through which they act."""
    return unit(anchors, EPSILON).prod(dim=0).sum()
