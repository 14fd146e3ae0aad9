"""Whether each class is in an image, how good its mask is likely to be, and whether the image is like the supports.

The thresholds were chosen on the development domains, with the default backbone.
"""

from collections.abc import Sequence
from typing import NamedTuple

import torch
from torch import Tensor
from torch.nn import functional as F

from hypercorr.methods.ridge.examples import Sample
from hypercorr.methods.ridge.regression import Comparison, Recall
from hypercorr.methods.ridge.score_maps import Cut

BEST_TOKENS = 3  # A class's likeness is judged on its highest few tokens, since one alone may be a fluke.
MIN_LIKENESS = 0.45  # Below this cosine to the class's exemplars, those tokens show something else.
# A class's evidence is its peak score times that likeness. It must reach this share of the usual peak on a support
# that is held out or, where only one support shows the class, this much smaller share of the peak on that support.
EVIDENCE_OF_HELD_OUT, EVIDENCE_OF_SEEN = 0.38, 0.12
CLEAR_PEAK = 0.75  # A scene is cut as are the tiles whose peaks reach this share of the highest.
# The distance between mean tokens beyond which an image is unfamiliar. Few supports show little of their domain.
UNFAMILIAR_DISTANCE, DISTANCE_FOR_ONE_SUPPORT = 0.56, 0.14
# A logistic regression of the true IoU on a mask's stability and its mean score.
QUALITY_OFFSET, STABILITY_WEIGHT, SCORE_WEIGHT = -2.6, 3.4, 1.8
UNFAMILIAR_QUALITY = 0.5  # A crisp mask says little on an image that may be of another kind altogether.
SURE = 1.0  # Stability is the IoU of the masks that are cut at this logit and at its negative.
SAMPLING_STEP = 3  # In pixels. It is measured on a sample of them, which takes a ninth of the time.


class Expectation(NamedTuple):
    """What the supports say an image of their kind is like."""

    needed: Tensor  # [C], the evidence from which a class is present
    mean_tokens: Tensor  # [K, D], of each support


class Signs(NamedTuple):
    """All that judging needs of one tile."""

    cut: Cut
    likeness: Tensor  # [C], of the best tokens
    mean_score: Tensor  # [C], inside the overview's mask
    mean_token: Tensor  # [D]


class Verdict(NamedTuple):
    cut: Cut
    evidence: Tensor  # [C], as a share of what is needed
    present: Tensor  # [C]
    unfamiliar: bool
    clearest_tile: int


def expect(sample: Sample, recall: Recall, mean_tokens: Tensor) -> Expectation:
    shows = sample.shares[:, 1:] > 0

    def peak(scores: Tensor, among: Tensor) -> Tensor:
        """→ [C], not a number for a class that none of these tokens shows"""
        return scores.where(among, -torch.inf).amax(0).where(among.any(0), torch.nan)

    needed = EVIDENCE_OF_SEEN * peak(recall.seen, shows)
    if recall.held_out is not None:
        folds = recall.folds.unique()
        peaks = torch.stack([peak(recall.held_out, shows & (recall.folds == fold)[:, None]) for fold in folds])
        can_be_held_out = peaks.isfinite().sum(0) > 1
        needed = torch.where(can_be_held_out, EVIDENCE_OF_HELD_OUT * peaks.nanquantile(0.5, dim=0), needed)
    return Expectation(needed.nan_to_num(torch.inf).clamp_min(1e-3), mean_tokens)


def read_signs(cut: Cut, tokens: Tensor, overview: Comparison, inside: Tensor) -> Signs:
    """`inside` [C, h, w] is the overview's mask, and `tokens` [h, w, D] are the overview's."""
    scores, inside = overview.scores.flatten(1), inside.flatten(1)
    best = scores.topk(min(BEST_TOKENS, scores.shape[1]))
    # Weighted, since an object may be a single token.
    weights = F.normalize(best.values.clamp_min(1e-6), p=1)
    likeness = (weights * overview.likeness.flatten(1).gather(1, best.indices)).sum(1)
    return Signs(cut, likeness, (scores * inside).sum(1) / inside.sum(1).clamp_min(1), tokens.float().mean((0, 1)))


def judge(tiles: Sequence[Signs], expected: Expectation, test_presence: bool) -> Verdict:
    """One verdict for all the tiles of an image."""
    levels, peaks = (torch.stack(part) for part in zip(*(tile.cut for tile in tiles), strict=True))
    likeness = torch.stack([tile.likeness for tile in tiles])
    evidence = torch.minimum(peaks * likeness / expected.needed, likeness / MIN_LIKENESS)
    is_clear = peaks >= torch.minimum(CLEAR_PEAK * peaks.amax(0), peaks.amax(0))
    cut = Cut(*((each * is_clear).sum(0) / is_clear.sum(0) for each in (levels, peaks)))
    present = evidence.amax(0) >= 1 if test_presence else expected.needed.isfinite()

    known = torch.cat([expected.mean_tokens, expected.mean_tokens.mean(0, keepdim=True)])
    distance = torch.cdist(torch.stack([tile.mean_token for tile in tiles]), known).amin(1).median()
    unfamiliar = distance > UNFAMILIAR_DISTANCE + DISTANCE_FOR_ONE_SUPPORT / len(expected.mean_tokens)
    return Verdict(cut, evidence.amax(0), present, bool(unfamiliar), int((peaks * present).amax(1).argmax()))


def estimate_quality(logits: Tensor, signs: Signs, verdict: Verdict) -> float:
    """The IoU to expect of the classes that win in a tile's logits [1 + C, h, w].

    An empty mask is right if no class is there, and that is the surer the less evidence there is of any.
    """
    best = logits[:, ::SAMPLING_STEP, ::SAMPLING_STEP].topk(2, dim=0)
    margin, winners, planes = (best.values[0] - best.values[1]).flatten(), best.indices.flatten(1), len(logits)
    won = winners[0].bincount(minlength=planes)[1:]
    sure = winners[0][margin > SURE].bincount(minlength=planes)[1:]
    nearly_won = winners[1][margin < SURE].bincount(minlength=planes)[1:]
    if not won.any():
        return float((1 - verdict.evidence.max()).clamp(0, 1))
    stability = sure / (won + nearly_won).clamp_min(1)
    quality = (QUALITY_OFFSET + STABILITY_WEIGHT * stability + SCORE_WEIGHT * signs.mean_score).sigmoid()
    return float(quality[won > 0].mean()) * (UNFAMILIAR_QUALITY if verdict.unfamiliar else 1)
