"""PATNet's pyramid anchor-based transformation (PATM), in its rank-2 form.

PATM applies T = (pinv(C)·R)ᵀ, which sends the two prototypes C onto the two anchors R. With z = pinv(C)ᵀ·f, the
coordinates of a feature in the prototypes' plane, T·f = Rᵀ·z. Only cosines of T·f are used, and those stay the same
if R is written in two dimensions. So no D×D matrix is needed, and each position is two numbers.
"""

import torch
from torch import Tensor

from hypercorr.correlation import unit

EPSILON = 1e-6
# Makes the inverse a pseudo-inverse where an empty, full or featureless mask leaves under two directions.
DAMPING = 1e-10


def prototypes(features: Tensor, weights: Tensor) -> Tensor:
    """features [..., N, D], weights [..., P, N] → weighted means [..., P, D]."""
    return (weights / (weights.sum(dim=-1, keepdim=True) + EPSILON)).to(features.dtype) @ features


def dual_basis(sides: Tensor) -> Tensor:
    """Prototypes [..., 2, D], background first → pinv(C)ᵀ [..., 2, D]."""
    rows = unit(sides.double(), EPSILON)
    gram = rows @ rows.mT + DAMPING * torch.eye(rows.shape[-2], dtype=rows.dtype, device=rows.device)
    return (torch.linalg.inv_ex(gram).inverse @ rows).float()


def anchor_cosine(anchors: Tensor) -> Tensor:
    """anchors [2, D] → the one number through which they act."""
    return unit(anchors, EPSILON).prod(dim=0).sum()


def onto_anchors(coordinates: Tensor, cosine: Tensor) -> Tensor:
    """z [..., 2] → T·f in the anchors' plane, where they are (1, 0) and (cosine, sine)."""
    background, foreground = coordinates.unbind(dim=-1)
    sine = (1 - cosine**2).clamp(min=EPSILON**2).sqrt()
    return torch.stack([background + cosine * foreground, sine * foreground], dim=-1)
