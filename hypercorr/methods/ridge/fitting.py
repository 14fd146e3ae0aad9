"""What one episode's supports teach. However many they are, only a group of them is worked on at a time."""

from collections.abc import Callable, Iterator
from typing import NamedTuple

import torch
from torch import Tensor

from hypercorr.blocks import Joined, slices
from hypercorr.compute import Compute
from hypercorr.labels import draw_evenly, label_areas, label_perimeters, label_shares
from hypercorr.methods.ridge.detail import Detail, Lessons, fit_detail
from hypercorr.methods.ridge.regression import Regression, regress
from hypercorr.methods.ridge.score_maps import cut

GROUP_BYTES = 160 * 2**20  # Of tokens: 26 supports at the default size, or 5 at the largest.
KEPT_BYTES = 640 * 2**20  # Of tokens: 100 supports' at the default size. With more, the backbone runs twice on each.
THIN_BELOW = 0.5  # A class is thin if it fills less than this share of its tokens.
EXEMPLARS = 128  # Tokens of each class with which a query's are compared.
DETAIL_SUPPORTS = 16  # A thin class's pixel classifier draws a fixed number of samples, from at most this many.


class Fitted(NamedTuple):
    """Its size does not depend on the number of supports."""

    regression: Regression
    peak: Tensor  # [C], the highest score on the supports
    exemplars: Tensor  # [C, EXEMPLARS, D], tokens of each class
    thickness: Tensor  # [C], area over perimeter, in tokens
    shots: int
    detail: Detail | None


class SupportTokens:
    """The tokens of images [K, 3, H, W], in groups. `extract` takes images to tokens [k, h, w, D]."""

    def __init__(self, images: Tensor, extract: Callable[[Tensor], Tensor], at_once: int) -> None:
        self.images, self.extract, self.at_once = images, extract, at_once
        self.first = extract(images[:at_once])
        self.grid, self.width = self.first.shape[1:3], self.first.shape[3]
        image_bytes = self.first[0].nbytes
        self.groups = slices(len(images), max(len(self.first), GROUP_BYTES // image_bytes))
        self.all_fit = len(images) * image_bytes <= KEPT_BYTES
        self.kept: dict[int, Tensor] = {}

    def __iter__(self) -> Iterator[tuple[slice, Tensor]]:
        """→ which supports each group has, and their tokens [k, h, w, D]."""
        for index, group in enumerate(self.groups):
            tokens = self.kept[index] if index in self.kept else self._extract_group(group)
            if self.all_fit:
                self.kept[index] = tokens
            yield group, tokens

    def _extract_group(self, group: slice) -> Tensor:
        images = self.images[group]
        tokens = Joined(len(images))
        for part in slices(len(images), self.at_once):
            tokens.add(self.first if group.start + part.start == 0 else self.extract(images[part]))
        return tokens.whole()


def fit(
    tokens: SupportTokens, labels: Tensor, classes: int, compute: Compute, *, detail: bool, adapt_level: bool
) -> Fitted:
    """labels [K, H, W]. They are measured on the host, where they usually arrive, which leaves a GPU running."""
    labels, move = labels.cpu(), compute.move

    def shares_of(group: slice) -> Tensor:
        """→ [1 + C, k·h·w]"""
        return label_shares(labels[group], classes, tokens.grid).transpose(0, 1).flatten(1)

    coverage, fullness = torch.zeros(1 + classes), torch.zeros(classes, len(tokens.groups))
    for index, group in enumerate(tokens.groups):
        last_shares = shares_of(group)
        coverage += last_shares.sum(1)
        fullness[:, index] = last_shares[1:].square().sum(1)
    exemplars = Exemplars(fullness, tokens.width, compute)

    def examples() -> Iterator[tuple[Tensor, Tensor]]:
        for index, (group, group_tokens) in enumerate(tokens):
            shares = last_shares if group == tokens.groups[-1] else shares_of(group)
            exemplars.draw(index, group_tokens.flatten(0, 2), shares[1:].square())
            yield group_tokens.flatten(0, 2), move(shares).T

    # The penalty shrinks with the number of supports, until it no longer covers bfloat16's rounding.
    dtype = compute.dtype if len(tokens.groups) == 1 else torch.float32
    regression = regress(examples(), move(coverage), len(labels) * tokens.grid.numel(), len(labels), dtype)

    areas = label_areas(labels, classes)
    thin = (fullness.sum(1) < THIN_BELOW * coverage[1:]) & detail
    lessons = choose_lessons(areas, thin)
    peak, scores, rivals = score_supports(regression, tokens, lessons, compute)
    pixel_classifier = None
    if thin.any():
        # One cut for a class's supports side by side, since some may lack it.
        coarse = cut(scores.flatten(1, 2), rivals.flatten(1, 2), adapt_level).view_as(scores)
        pixel_classifier = fit_detail(tokens.images, labels, lessons, coarse, classes, compute)
    thickness = areas.sum(0) / (label_perimeters(labels, classes) + 1) * tokens.grid[0] / labels.shape[1]
    return Fitted(regression, peak, exemplars.tokens, move(thickness), len(labels), pixel_classifier)


class Exemplars:
    """Tokens of each class, drawn from each group in proportion to the class's `fullness` [C, groups] there."""

    def __init__(self, fullness: Tensor, width: int, compute: Compute) -> None:
        self.move = compute.move
        # Shuffled, so that the places that one group fills are spread over all of its own draw.
        shuffle = torch.randperm(EXEMPLARS, generator=torch.Generator().manual_seed(0))
        self.sources = draw_evenly(fullness, EXEMPLARS)[:, shuffle]
        self.tokens = torch.empty(len(fullness), EXEMPLARS, width, dtype=compute.dtype, device=compute.device)

    def draw(self, group: int, tokens: Tensor, density: Tensor) -> None:
        """Fill the places that fall to a group, from its tokens [n, D] and each class's density [C, n] on them."""
        places = (self.sources == group).flatten().nonzero()[:, 0]
        drawn = draw_evenly(density, EXEMPLARS).flatten()[places]
        self.tokens.flatten(0, 1)[self.move(places)] = tokens[self.move(drawn)].to(self.tokens.dtype)


def choose_lessons(areas: Tensor, thin: Tensor) -> Lessons:
    """For each class that is thin [C], the supports that show most of it, by their areas [K, C]."""
    largest = areas.T[thin].argsort(dim=1, descending=True, stable=True)[:, :DETAIL_SUPPORTS]
    return Lessons(thin.nonzero()[:, 0], largest.sort(dim=1).values)


def score_supports(
    regression: Regression, tokens: SupportTokens, lessons: Lessons, compute: Compute
) -> tuple[Tensor, Tensor, Tensor]:
    """→ each class's peak [C]; then for each lesson its class's scores and any class's best, both [T, n, h, w]."""
    peaks = []
    own, best = torch.empty(2, *lessons.supports.shape, *tokens.grid, device=compute.device)
    for group, group_tokens in tokens:
        scores = regression.scores(group_tokens)
        peaks.append(scores.amax((0, 2, 3)))
        rows, places = ((group.start <= lessons.supports) & (lessons.supports < group.stop)).nonzero(as_tuple=True)
        shots = compute.move(lessons.supports[rows, places] - group.start)
        where = compute.move(rows), compute.move(places)
        own[where] = scores[shots, compute.move(lessons.classes[rows])]
        best[where] = scores.amax(1)[shots]
    return torch.stack(peaks).amax(0), own, best
