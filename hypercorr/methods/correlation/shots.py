"""How several supports' verdicts become one."""

import torch
from torch import Tensor

from hypercorr.blocks import Joined, maps_at_once, slices
from hypercorr.compute import Compute
from hypercorr.features import resize
from hypercorr.methods.correlation.supports import Examples

SURE = 1e-4  # The doubt that is left in a unanimous vote, which keeps its log-odds finite.


def join_shots(examples: Examples, odds: Tensor, queries: Tensor, vote: bool, compute: Compute) -> Tensor:
    """The examples' log-odds [N, P, h, w] → logits [N, 1 + classes, H, W], the size of queries [N, 3, H, W]."""
    means, size, step = examples.mean(odds), queries.shape[2:], maps_at_once(queries)
    logits = Joined(1 + means.shape[1], dim=1)
    logits.add(means.new_zeros(len(means), 1, *size))
    for block in slices(means.shape[1], step):
        mean = resize(means[:, block], size)
        if not vote:
            logits.add(mean)
            continue
        voters = (examples.shares[:, block] > 0).float().expand(len(odds), -1, -1)
        own = ((block.start <= examples.owners) & (examples.owners < block.stop)).nonzero()[:, 0]
        votes = torch.zeros_like(mean)
        for some in compute.move(own).split(step):
            votes += torch.einsum("ncp,nphw->nchw", voters[..., some], (resize(odds[:, some], size) > 0).float())
        # The mean is all that a lone voter has to say.
        logits.add(torch.where(voters.sum(dim=2)[..., None, None] > 1, votes_as_odds(votes, mean), mean))
    return logits.whole()


def votes_as_odds(votes: Tensor, mean: Tensor) -> Tensor:
    """The papers' rule: a pixel needs half the votes [N, classes, H, W] of the image's best pixel."""
    share = votes / votes.amax(dim=(2, 3), keepdim=True).clamp(min=1)
    # Exactly half is foreground. The mean log-odds only settle ties between classes.
    return torch.logit(share + SURE, eps=SURE) + SURE * mean.tanh()
