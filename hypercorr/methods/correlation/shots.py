"""How several supports' verdicts become one."""

import torch
import torch.nn.functional as F
from torch import Tensor

SURE = 1e-4


def example_shares(labels: Tensor, classes: int) -> Tensor:
    """labels [B, K, H, W] → [B, classes, K·classes]. A support that lacks a class has no say on it, unless all lack it.

    Labels usually arrive on the host, and working there leaves a GPU running.
    """
    pixels = labels.flatten(2).cpu().numpy()
    shown = torch.stack([torch.from_numpy((pixels == label).any(axis=2)) for label in range(1, classes + 1)], dim=2)
    heard = shown | ~shown.any(dim=1, keepdim=True)
    return F.normalize(torch.diag_embed(heard.float()).transpose(1, 2).flatten(2), p=1, dim=2)


def join_by_vote(odds: Tensor, voters: Tensor, mean: Tensor) -> Tensor:
    """The papers' rule, as log-odds: a pixel needs half the votes of the image's best pixel.

    odds [N, P, H, W], voters [N, classes, P], and the mean log-odds [N, classes, H, W] → [N, classes, H, W].
    """
    votes = torch.einsum("ncp,nphw->nchw", voters.float(), (odds > 0).float())
    share = votes / votes.amax(dim=(2, 3), keepdim=True).clamp(min=1)
    # Exactly half is foreground. The mean only settles ties between classes, and is all that a lone voter has to say.
    voted = torch.logit(share + SURE, eps=SURE) + SURE * mean.tanh()
    return torch.where(voters.sum(dim=2)[..., None, None] > 1, voted, mean)
