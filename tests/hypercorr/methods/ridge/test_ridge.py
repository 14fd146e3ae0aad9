"""The training-free method, on a small hand-made backbone and painted scenes."""

import pytest
import torch
from torch import nn
from torch.nn import functional as F

from hypercorr.backbone import Backbone
from hypercorr.methods.base import IGNORE
from hypercorr.methods.ridge import Ridge, Steps
from hypercorr.methods.ridge.score_maps import steepest_level
from hypercorr.methods.ridge.tokens import MAX_TAP_CHANNELS, MAX_TAPS, extract_tokens, position_directions

SIZE = 96
COLOURS = torch.tensor([[120, 120, 120], [220, 40, 40], [40, 60, 220]])


class Colours(nn.Module):
    """Random waves over each patch's mean colour, so that like colours give like tokens. One map per stride."""

    def __init__(self, strides=(8,), channels=128, position=0.0):
        super().__init__()
        self.strides, self.position = strides, position
        self.register_buffer("waves", torch.randn(channels, 3, 1, 1, generator=torch.Generator().manual_seed(0)))

    def forward(self, images):
        maps = [F.conv2d(F.avg_pool2d(images, stride), self.waves).cos() for stride in self.strides]
        for each in maps:
            each[:, 0] += self.position * torch.linspace(-1, 1, each.shape[-1])
        return maps


def scene(*boxes, size=(SIZE, SIZE)):
    """An image and its labels, from boxes (label, top, left, height, width)."""
    labels = torch.zeros(size, dtype=torch.uint8)
    for label, top, left, height, width in boxes:
        labels[top : top + height, left : left + width] = label
    noise = torch.randint(-6, 7, (3, *size), generator=torch.Generator().manual_seed(int(labels.sum())))
    return (COLOURS[labels.long()].movedim(-1, 0) + noise).byte(), labels


def segment(supports, query, classes=1, steps=None, network=None):
    method = Ridge(Backbone(network or Colours()), steps)
    images, labels = (torch.stack(part)[None] for part in zip(*supports, strict=True))
    logits = method.predict(method.prepare(images, labels, classes), query[None])
    assert logits.shape == (1, 1 + classes, *query.shape[1:])
    assert logits.dtype == torch.float32
    assert logits.isfinite().all()
    return logits[0].argmax(0)


def iou(predicted, labels, label=1):
    return ((predicted == label) & (labels == label)).sum() / ((predicted == label) | (labels == label)).sum()


SUPPORT = scene((1, 10, 12, 35, 30))
QUERY, TRUTH = scene((1, 45, 37, 38, 45))


@pytest.mark.parametrize("network", [Colours(), Colours(channels=8), Colours((2, 4, 8, 8, 16), channels=600)])
def test_finds_the_class_elsewhere_with_any_backbone(network):
    assert iou(segment([SUPPORT], QUERY, network=network), TRUTH) > 0.85


def test_query_may_differ_in_size_and_shape():
    query, truth = scene((1, 20, 60, 30, 41), size=(71, 125))
    assert iou(segment([SUPPORT], query), truth) > 0.8


def test_edges_are_finer_than_tokens():
    rough = segment([SUPPORT], QUERY, steps=Steps(snap_to_edges=False))
    assert iou(segment([SUPPORT], QUERY), TRUTH) > iou(rough, TRUTH)


def test_classes_may_come_from_different_supports():
    query, truth = scene((2, 8, 8, 30, 40), (1, 50, 50, 36, 30))
    predicted = segment([SUPPORT, scene((2, 50, 40, 30, 30)), scene()], query, classes=2)
    assert min(iou(predicted, truth, label) for label in (0, 1, 2)) > 0.85


@pytest.mark.parametrize("query", [scene()[0], scene((2, 30, 30, 40, 40))[0]])
def test_absent_class_gives_an_empty_mask(query):
    assert not segment([SUPPORT], query).any()
    assert segment([SUPPORT], query, steps=Steps(test_presence=False)).any()


def test_label_that_no_support_shows_is_never_predicted():
    image, labels = scene((1, 0, 0, SIZE, 40), (2, 0, 40, SIZE, SIZE))
    assert segment([(image, labels)], image.flip(-1), classes=3).unique().tolist() == [1, 2]


def test_ignored_pixels_are_not_background():
    image, labels = scene((1, 8, 8, 24, 24), (1, 40, 8, 48, 80))
    labels[40:] = IGNORE
    assert iou(segment([(image, labels)], QUERY), TRUTH) > 0.85


@pytest.mark.parametrize(("label", "expected"), [(0, 0), (1, 1), (IGNORE, 0)])
def test_uniform_mask_gives_a_uniform_answer(label, expected):
    image, labels = SUPPORT
    assert (segment([(image, torch.full_like(labels, label))], image) == expected).all()


def test_blank_images_stay_finite():
    blank = torch.zeros_like(QUERY)
    segment([(blank, scene((1, 5, 5, 1, 50))[1])], blank)


def test_one_pixel_of_a_large_grey_image_stays_finite():
    image, labels = scene((2, 200, 200, 1, 1), size=(448, 448))
    grey = image[2:].expand(3, -1, -1)
    segment([(grey, labels // 2)], grey)


def test_learns_from_one_labelled_pixel():
    image, labels = scene((1, 16, 16, 8, 8))
    labels = torch.zeros_like(labels)
    labels[20, 20] = 1
    query, truth = scene((1, 64, 48, 8, 8))
    predicted = segment([(image, labels)], query)
    assert predicted[truth == 1].any()
    assert predicted.float().mean() < 0.02


def test_lines_thinner_than_a_token():
    support = scene((1, 20, 5, 2, 80), (1, 30, 61, 60, 2))
    query, truth = scene((1, 5, 27, 85, 2), (1, 67, 40, 2, 50))
    assert iou(segment([support], query), truth) > 0.9
    assert iou(segment([support], query, steps=Steps(detail=False, snap_to_edges=False)), truth) < 0.5


def test_episodes_and_queries_do_not_affect_each_other():
    method = Ridge(Backbone(Colours()))
    image, labels = SUPPORT
    images, labels = torch.stack([image, image])[:, None], torch.stack([labels, 1 - labels])[:, None]
    queries = torch.stack([QUERY, image])
    together = method.predict(method.prepare(images, labels), queries)
    for i in range(2):
        alone = method.prepare(images[i : i + 1], labels[i : i + 1])
        torch.testing.assert_close(method.predict(alone, queries)[i], together[i], atol=1e-3, rtol=0)


def test_level_follows_scores_that_have_shrunk():
    scores = torch.zeros(1, 16, 16)
    scores[:, 4:12, 4:12] = 0.3
    assert torch.equal(scores > steepest_level([scores]), scores > 0)


def test_level_moves_to_the_steep_edge():
    scores = torch.zeros(1, 32, 32)
    scores[:, 4:28, 4:28] = torch.linspace(0.42, 1, 24)
    assert torch.equal(scores > steepest_level([scores]), scores > 0)


def test_position_is_removed_from_tokens():
    backbone = Backbone(Colours(position=10))
    blank = torch.full((1, 3, SIZE, SIZE), 128, dtype=torch.uint8)
    before, after = (extract_tokens(backbone, blank, each)[0, 0] for each in (None, position_directions(backbone)))
    assert before[0] @ before[-1] < 0.5 < 0.95 < after[0] @ after[-1]


def test_tokens_are_bounded_for_a_wide_fine_backbone():
    tokens = extract_tokens(Backbone(Colours((2, 4, 4, 8, 16), channels=600), taps=range(5)), QUERY[None])
    assert tokens.shape == (1, 32, 32, MAX_TAPS * MAX_TAP_CHANNELS)
