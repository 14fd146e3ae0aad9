"""A query's score maps: an overview of the whole image, then a closer look at the small objects that it finds."""

import math
from typing import NamedTuple

import torch
from torch import Tensor
from torch.nn import functional as F

from hypercorr.methods.ridge.fitting import Fitted, measure_outlines
from hypercorr.methods.ridge.judging import Signs, read_signs
from hypercorr.methods.ridge.score_maps import blur, find_cut, resize, smooth_over_tokens
from hypercorr.methods.ridge.steps import Steps
from hypercorr.methods.ridge.tokens import Tokenizer
from hypercorr.methods.ridge.views import Mosaic, View
from hypercorr.methods.ridge.windows import Window, choose_windows, is_small

THICK = 0.08  # As a share of the image's side. A class this thick has parts that the regression may miss.
LIKENESS_WEIGHT = 0.6  # Of likeness beside the scores, for one support and a thick class.
BLUR, WIDEST_BLUR = 0.3, 1.2  # As a share of a class's thickness, and in tokens: a wider one would move its outline.
OUTLINE_CELLS = 4  # To a token's side, for measuring how thick the overview's finds are.
DOUBT = 1.5  # What has a logit above minus this is still worth a closer look.
MOST_FOLLOWED = 4  # Further close-ups, each where an object runs out of those before,
FOLLOWED_HEIGHT = 0.5  # with a score of at least this share of the highest.
CLOSE_WEIGHT = 0.75  # Of a close-up's scores beside the overview's, which knows the surroundings.
RIM = 1 / 8  # A close-up fades out where its blending weight falls below this.
CELLS_OF_A_TOKEN = 2  # To a side. Close-ups' tokens do not line up, so they are blended on a finer grid.
MOST_SCORES = 2**24  # On that grid, for all classes together. It is held several times over.


class Look(NamedTuple):
    scores: Tensor  # [C, h, w], spanning the image
    views: list[View]  # The close-ups, or else the overview.
    signs: Signs


def look(fitted: Fitted, image: Tensor, tokenizer: Tokenizer, steps: Steps) -> Look:
    """image [3, H, W] on the host."""
    shape = image.shape[1:]
    overview = View.overview(shape, fitted.size)
    tokens = tokenizer(overview.of_image(image)[None])[0]
    afar = fitted.regression.compare(tokens)
    scores = smooth_over_tokens(afar.scores, tokens) if steps.smooth else afar.scores
    if steps.follow_scale:
        scores = follow_scale(fitted, scores, afar.likeness)
    cut = find_cut([scores], steps.adapt_level)
    first_logits = cut.logits(scores)
    windows = find_windows(fitted, first_logits.cpu(), cut.peak.cpu(), shape) if steps.look_closer else []
    if not windows:
        return Look(scores, [overview], read_signs(cut, tokens, afar, first_logits > 0))

    closer = CloserLook(scores, shape, overview, View.close_up(windows[0], fitted.size))
    views: list[View] = []
    for _ in range(1 + MOST_FOLLOWED):
        new = [View.close_up(window, fitted.size) for window in windows]
        for view, each in zip(new, tokenizer(torch.stack([view.of_image(image) for view in new])), strict=True):
            closer.add(view.window, fitted.regression.compare(each).scores)
        views += new
        windows = closer.follow()
        if not windows:
            break
    scores = closer.blend()
    cut = find_cut([F.avg_pool2d(scores, CELLS_OF_A_TOKEN, ceil_mode=True)], steps.adapt_level)
    return Look(scores, views, read_signs(cut, tokens, afar, first_logits > 0))


def follow_scale(fitted: Fitted, scores: Tensor, likeness: Tensor) -> Tensor:
    """scores and likeness [C, h, w] → [C, h, w], evened out as far as the class is thick.

    The regression favours a large object's most telling part, whereas all its parts look like some exemplar.
    """
    thickness = fitted.thickness.to(scores.device)
    weight = LIKENESS_WEIGHT * (thickness / THICK).clamp_max(1) / fitted.shots**0.5
    scores = scores + weight[:, None, None] * (likeness - likeness.mean((1, 2), keepdim=True))
    return blur(scores, (BLUR * thickness * math.sqrt(scores[0].numel())).clamp_max(WIDEST_BLUR))


def find_windows(fitted: Fitted, logits: Tensor, peaks: Tensor, shape: torch.Size) -> list[Window]:
    """Windows round the small objects in the overview's logits [C, h, w], whose scores peak at `peaks` [C]."""
    logits = resize(logits, [OUTLINE_CELLS * side for side in logits.shape[1:]], "bicubic")
    best, winners = logits.max(0)
    areas, perimeters = measure_outlines(((winners + 1) * (best > 0)).byte(), len(logits))
    # A find is never thinner than a token, and the supports' objects may be of another size, so each has half a say.
    thickness = (fitted.thickness * areas / perimeters).sqrt()
    small = is_small(thickness) & (fitted.thickness > 0)
    if not small.any():
        return []
    interests = F.normalize((logits[small] + DOUBT).clamp_min(0).square().flatten(1), p=1)
    interest = (peaks[small].clamp_min(1e-3) @ interests).view_as(best)
    return choose_windows(interest, float(thickness[small].min()), shape)


class CloserLook:
    """An overview's scores and those of its close-ups, on a grid that is fine enough for them."""

    def __init__(self, scores: Tensor, shape: torch.Size, overview: View, close_up: View) -> None:
        """`scores` [C, h, w] are the overview's. All close-ups have the size of this one."""
        self.shape, self.side = shape, max(close_up.window.shape)
        tokens_of_a_side = scores.shape[1] / overview.shape[0] * close_up.shape[0]
        grid = [max(1, round(length * CELLS_OF_A_TOKEN * tokens_of_a_side / self.side)) for length in shape]
        shrink = min(1, math.sqrt(MOST_SCORES / (len(scores) * math.prod(grid))))
        grid = [max(1, round(cells * shrink)) for cells in grid]
        self.afar = resize(scores, grid, "bicubic")
        self.close = Mosaic(self.afar.clone(), shape, weight=0)

    def add(self, window: Window, scores: Tensor) -> None:
        self.close.add(window, resize(scores, self.close.place(window).shape, "bicubic"))

    def follow(self) -> list[Window]:
        """A window where an object runs out of the close-ups, if one does. The overview may have missed part of it."""
        is_unseen = self.close.weights == 0
        is_rim = (F.max_pool2d(is_unseen[None].float(), 3, stride=1, padding=1)[0] > 0) & ~is_unseen
        scores = self.close.maps.amax(0)
        at_rim = scores * is_rim
        if at_rim.max() <= max(0, FOLLOWED_HEIGHT * float(scores.max())):
            return []
        row, column = divmod(int(at_rim.argmax()), scores.shape[1])
        down, across = (length / cells for length, cells in zip(self.shape, scores.shape, strict=True))
        return [Window.around((row + 0.5) * down, (column + 0.5) * across, self.side, self.shape)]

    def blend(self) -> Tensor:
        return self.afar.lerp(self.close.maps, CLOSE_WEIGHT * (self.close.weights / RIM).clamp_max(1))
