"""What one episode's supports teach. They go through the backbone a view at a time, so their number costs no memory."""

import math
from collections.abc import Sequence
from typing import NamedTuple

import torch
from torch import Tensor
from torch.nn import functional as F

from hypercorr.labels import label_areas, label_perimeters
from hypercorr.methods.ridge.close_ups import choose_decoy_supports, plan_close_ups, plan_decoys
from hypercorr.methods.ridge.detail import Detail, Lesson, fit_detail
from hypercorr.methods.ridge.examples import Sample
from hypercorr.methods.ridge.judging import Expectation, expect
from hypercorr.methods.ridge.regression import Regression, regress
from hypercorr.methods.ridge.score_maps import find_cut
from hypercorr.methods.ridge.steps import Steps
from hypercorr.methods.ridge.tokens import Tokenizer
from hypercorr.methods.ridge.views import View

GATHERED_TOKENS = 32_768  # From all overviews together, before the sample is drawn: 200 MB in float32.
CLOSE_UP_TOKENS = 512  # From each close-up, which is all of them at the default size.
# The sample grows with the task. The fit's time grows with its cube, and is a few seconds at the most.
BASE_SAMPLE, SAMPLE_PER_SUPPORT, SAMPLE_PER_CLASS, LARGEST_SAMPLE = 1280, 128, 32, 6144
THIN = 0.25  # In the overview's tokens. A thinner class fills less than half of those that it touches.
# Views from which the thin classes' pixel classifier learns. More are taken for a class that few of them show.
LESSONS, LESSONS_OF_A_CLASS, MOST_LESSONS = 16, 12, 64
LESSON_TOKENS = 2**16  # In all of them together, which only a large size reaches.


class Fitted(NamedTuple):
    regression: Regression
    thickness: Tensor  # [C] on the host: area over perimeter, as a share of the image's side
    shots: int
    size: int  # of an overview
    detail: Detail | None
    expected: Expectation


class SupportView(NamedTuple):
    support: int
    image: Tensor  # [3, H, W]
    labels: Tensor  # [H, W]
    tokens: Tensor  # [h, w, D]

    def sample(self, classes: int) -> Sample:
        return Sample.of_view(self.tokens, self.labels, classes, self.support)


def fit(
    images: Sequence[Tensor], labels: Sequence[Tensor], classes: int, size: int, tokenizer: Tokenizer, steps: Steps
) -> Fitted:
    """images [3, H, W] and their labels [H, W], of any shapes, on the host."""

    def see(support: int, view: View) -> SupportView:
        image = view.of_image(images[support])
        return SupportView(support, image, view.of_labels(labels[support]), tokenizer(image[None])[0])

    outlines = torch.stack([measure_outlines(each, classes) for each in labels])
    thickness = outlines[:, 0].sum(0) / outlines[:, 1].sum(0).clamp_min(1e-9)
    decoy_supports = choose_decoy_supports(outlines)

    samples, mean_tokens, with_decoys, lessons = [], [], [], Lessons(classes)
    for support, each in enumerate(labels):
        overview = see(support, View.overview(each.shape, size))
        samples.append(overview.sample(classes).thin_out(GATHERED_TOKENS // len(labels)))
        mean_tokens.append(overview.tokens.float().mean((0, 1)))
        lessons.offer(overview)
        if support in decoy_supports:
            with_decoys.append(overview)
    thin = (thickness > 0) & (thickness * math.sqrt(overview.tokens[..., 0].numel()) < THIN) & steps.detail

    if steps.look_closer:
        prototypes = find_prototypes(Sample.join(samples))
        for seen in with_decoys:
            grid, shape = seen.tokens.shape[:2], labels[seen.support].shape
            for window in plan_decoys(seen.sample(classes), grid, prototypes, thickness, shape):
                samples.append(see(seen.support, View.close_up(window, size)).sample(classes).thin_out(CLOSE_UP_TOKENS))
        windows = plan_close_ups(labels, outlines, thickness)
        lessons = Lessons(classes) if windows else lessons
        for support, window in windows:
            close_up = see(support, View.close_up(window, size))
            samples.append(close_up.sample(classes).thin_out(CLOSE_UP_TOKENS))
            lessons.offer(close_up)

    wanted = BASE_SAMPLE + SAMPLE_PER_SUPPORT * len(images) + SAMPLE_PER_CLASS * classes
    sample = Sample.join(samples).thin_out(min(wanted, LARGEST_SAMPLE))
    if not len(sample.tokens):  # With nothing labelled, all is background.
        sample = overview._replace(labels=torch.zeros_like(overview.labels)).sample(classes)
    regression, recall = regress(sample, len(images))
    detail = lessons.teach(regression, thin, steps) if thin.any() else None
    return Fitted(regression, thickness, len(images), size, detail, expect(sample, recall, torch.stack(mean_tokens)))


def measure_outlines(labels: Tensor, classes: int) -> Tensor:
    """labels [H, W] → [2, C]: each class's area and perimeter, in an image whose area is 1."""
    side = math.sqrt(labels.numel())
    areas = label_areas(labels[None], classes)[0]
    return torch.stack([areas / side**2, (label_perimeters(labels[None], classes) + (areas > 0)) / side])


def find_prototypes(sample: Sample) -> Tensor:
    """→ [C, D]: the way from the mean token to each class's."""
    tokens, weights = sample.tokens.float(), sample.shares * sample.counts[:, None]
    return F.normalize(weights[:, 1:], p=1, dim=0).T @ tokens - F.normalize(weights.sum(1), p=1, dim=0) @ tokens


class Lessons:
    """Keeps a bounded number of the supports' views for the pixel classifier."""

    def __init__(self, classes: int) -> None:
        self.views: list[SupportView] = []
        self.counts = torch.zeros(classes)

    def offer(self, view: SupportView) -> None:
        shown = label_areas(view.labels[None], len(self.counts))[0] > 0
        # With many classes, each can have only a few.
        enough = min(LESSONS_OF_A_CLASS, max(1, MOST_LESSONS // len(self.counts)))
        wanted = MOST_LESSONS if (self.counts[shown] < enough).any() else LESSONS
        if len(self.views) < min(wanted, LESSON_TOKENS / view.tokens[..., 0].numel()):
            self.views.append(view)
            self.counts += shown

    def teach(self, regression: Regression, thin: Tensor, steps: Steps) -> Detail | None:
        """One cut serves all the views, since some may lack a class."""
        scores = [regression.compare(view.tokens).scores for view in self.views]
        cut = find_cut(scores, steps.adapt_level)
        pairs = zip(self.views, scores, strict=True)
        return fit_detail([Lesson(view.image, view.labels, cut.logits(each)) for view, each in pairs], thin)
