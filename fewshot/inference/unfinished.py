"""Noticing labels that are taken as complete, but leave out much that looks just like what they mark."""

import torch
from torch.nn import functional as F

from episodes.option_names import spell_option
from fewshot.inference.likeness import Likeness, Seen
from fewshot.inference.outlines import is_drawn
from fewshot.inference.prepared import PreparedMethod
from hypercorr.methods.ridge import Ridge

# The features of this many views are still kept from the fit.
VIEWS_JUDGED = 5
# On the scales of `Likeness`, an unlabelled token looks just like a class from here.
JUST_LIKE = 0.7
# A class looks unfinished if such tokens cover this many times its area, which counts as at least a few tokens.
TIMES_THE_AREA, FEWEST_TOKENS = 2.5, 4


def find_unfinished(prepared: PreparedMethod) -> list[str]:
    """The classes that look unfinished. Only the default method's tokens are known to tell."""
    if not isinstance(prepared.method, Ridge):
        return []
    drawn_on = [view for view, labels in enumerate(prepared.pictures.labels) if is_drawn(labels).any()]
    views = [prepared.see(view) for view in drawn_on[:VIEWS_JUDGED]]
    if not views:
        return []
    areas = torch.stack([view.shares[1:].sum((1, 2)) for view in views]).sum(0)
    is_unfinished = count_lookalikes(views) >= TIMES_THE_AREA * areas.clamp_min(FEWEST_TOKENS)
    return [name for name, unfinished in zip(prepared.legend.names, is_unfinished, strict=True) if unfinished]


def count_lookalikes(views: list[Seen]) -> torch.Tensor:
    """→ [C]: the unlabelled tokens, away from the labels, that look just like each class.

    They must differ as the class does both from the rest of the image and from its own surroundings. By the first
    alone, all of a brain on a black ground looks like its tumour.
    """
    beside = [F.max_pool2d(view.shares[1:].sum(0, keepdim=True), 3, stride=1, padding=1) > 0 for view in views]
    from_all = Likeness.learn(views)
    from_surroundings = Likeness.learn(
        view._replace(shares=view.shares * near) for view, near in zip(views, beside, strict=True)
    )
    counts = []
    for (tokens, shares), near in zip(views, beside, strict=True):
        is_like = torch.minimum(from_all.of(tokens), from_surroundings.of(tokens)) > JUST_LIKE
        counts.append((is_like * ~near * shares[0]).sum((1, 2)))
    return torch.stack(counts).sum(0)


def describe_unfinished(names: list[str]) -> str:
    return (
        f"The supports look unfinished: much that is unlabelled looks just like {', '.join(map(repr, names))}, and is "
        f"taught as background. If you drew only some of it, add {spell_option('partial', True)}."
    )
