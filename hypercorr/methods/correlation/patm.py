"""PATNet's pyramid anchor-based transformation (PATM), in its rank-2 form.

PATM applies T = (pinv(C)·R)ᵀ, which sends the two prototypes C onto the two anchors R. With z = pinv(C)ᵀ·f, the
coordinates of a feature in the prototypes' plane, T·f = Rᵀ·z. Only cosines of T·f are used, and those stay the same
if R is written in two dimensions. So no D×D matrix is needed, and each position is two numbers.
"""

import torch
from torch import Tensor

from hypercorr.features import EPSILON, unit

# Makes the inverse a pseudo-inverse where an empty, full or featureless mask leaves under two directions.
DAMPING = 1e-10


def dual_basis(sides: Tensor) -> Tensor:
    """Prototypes [..., 2, D], background first → pinv(C)ᵀ [..., 2, D]."""
    rows = unit(sides.double(), EPSILON)
    gram = rows @ rows.mT + DAMPING * torch.eye(rows.shape[-2], dtype=rows.dtype, device=rows.device)
    return (torch.linalg.inv_ex(gram).inverse @ rows).float()


def onto_anchors(coordinates: Tensor, cosine: Tensor) -> Tensor:
    """z [..., 2] → T·f in the anchors' plane, where they are (1, 0) and (cosine, sine)."""
    background, foreground = coordinates.unbind(dim=-1)
    sine = (1 - cosine**2).clamp(min=EPSILON**2).sqrt()
    return torch.stack([background + cosine * foreground, sine * foreground], dim=-1)
