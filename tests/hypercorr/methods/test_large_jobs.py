"""Large jobs are done in blocks. With the blocks made tiny, a small job must come out as it does in one piece."""

import pytest
import torch
import torch.nn.functional as F
from hypothesis import given
from hypothesis import strategies as st
from torch.utils._python_dispatch import TorchDispatchMode
from torch.utils._pytree import tree_leaves

from hypercorr import blocks
from hypercorr.adaptation import ADAPTATIONS, support
from hypercorr.backbone import Backbone
from hypercorr.errors import ModelError
from hypercorr.labels import IGNORE, label_perimeters, label_shares
from hypercorr.methods import METHODS
from hypercorr.methods.correlation import conv4d, patnet, supports
from hypercorr.methods.ridge import fitting
from tests.helpers import colour_backbone, overlap, relative_error, run

SIZE = 64


def build(name, tfi="none", **options):
    torch.manual_seed(0)
    return METHODS[name](Backbone(colour_backbone()), **options).eval().with_adaptation(ADAPTATIONS[tfi]())


def bands(shots, classes, each, thickness=12):
    """Supports [1, K, …] that show `each` of the classes in turn, as bands of a colour of their own."""
    random = torch.Generator().manual_seed(0)
    colours = torch.randint(20, 236, (1 + classes, 3), generator=random)
    labels = torch.zeros(shots, SIZE, SIZE, dtype=torch.uint8)
    for shot in range(shots):
        for band in range(each):
            top = 4 + shot % 3 + band * (SIZE - 8) // each
            labels[shot, top : top + thickness, 5 + shot % 7 :] = 1 + (shot * each + band) % classes
    noise = torch.randint(-9, 10, (shots, 3, SIZE, SIZE), generator=random)
    return (colours[labels.long()].permute(0, 3, 1, 2) + noise).byte()[None], labels[None]


@given(st.integers(0, 99), st.integers(3, 40), st.integers(3, 40), st.integers(1, 12), st.sampled_from([1, 3, 254]))
def test_labels_measure_as_their_one_hot_maps_do(seed, height, width, cells, classes):
    labels = torch.randint(1 + classes, (2, height, width), generator=torch.Generator().manual_seed(seed)).byte()
    labels[:, 1] = IGNORE
    masks = labels[:, None] == torch.arange(1 + classes)[:, None, None]
    expected = F.adaptive_avg_pool2d(masks.float(), (cells, cells + 1))
    torch.testing.assert_close(label_shares(labels, classes, (cells, cells + 1)), expected)
    sides = sum(masks[:, 1:].diff(dim=axis).count_nonzero((0, 2, 3)) for axis in (2, 3))
    assert torch.equal(label_perimeters(labels, classes), sides)


def test_ridge_in_blocks_is_ridge_in_one_piece(monkeypatch):
    method, (images, labels) = build("ridge"), bands(7, 3, 2)
    labels[0, 0] = IGNORE
    expected = run(method, images, labels, images[0, 1:3], classes=3)
    monkeypatch.setattr(blocks, "PIXELS_AT_ONCE", 1)
    assert relative_error(run(method, images, labels, images[0, 1:3], classes=3), expected) < 5e-3


def test_a_small_sample_of_tokens_keeps_every_class(monkeypatch):
    monkeypatch.setattr(fitting, "GATHERED_TOKENS", 100)
    monkeypatch.setattr(fitting, "LARGEST_SAMPLE", 80)
    images, labels = bands(12, 6, 2)
    predicted = run(build("ridge"), images, labels, images[0, :3], classes=6).argmax(1)
    assert all(overlap(predicted == label, labels[0, :3] == label) > 0.8 for label in range(1, 7))


def test_each_thin_class_is_learned_from_the_supports_that_show_it(monkeypatch):
    monkeypatch.setattr(fitting, "LESSONS", 1)
    images, labels = bands(9, 3, 1, thickness=1)
    predicted = run(build("ridge", effort="fast"), images, labels, images[0, :3], classes=3).argmax(1)
    assert all(overlap(predicted == label, labels[0, :3] == label) > 0.9 for label in (1, 2, 3))


@pytest.mark.parametrize(("name", "tfi"), [("patnet", "support"), ("patnet", "search"), ("hsnet", "none")])
@pytest.mark.parametrize("combine", ["mean", "vote"])
def test_examples_in_blocks_are_examples_in_one_piece(name, tfi, combine, monkeypatch):
    method, (images, labels) = build(name, tfi, combine=combine), bands(2, 3, 2)
    expected = run(method, images, labels, images[0, :1], classes=3)
    monkeypatch.setattr(blocks, "PIXELS_AT_ONCE", 1)
    monkeypatch.setattr(conv4d, "LARGEST_WHOLE", 1000)
    monkeypatch.setattr(patnet, "KEPT_OUTLINE_BYTES", 1)
    assert relative_error(run(method, images, labels, images[0, :1], classes=3), expected) < 1e-4


def test_the_probe_learns_as_much_from_a_sample_of_many_supports(monkeypatch):
    method, (images, labels) = build("patnet", "support"), bands(12, 3, 1)
    expected, _ = method.prepare(images, labels, 3).adapted
    monkeypatch.setattr(support, "MOST_TOKENS", 12 * 24)
    sampled, _ = method.prepare(images, labels, 3).adapted
    assert 0 < relative_error(sampled, expected) < 0.2


class LargestTensor(TorchDispatchMode):
    numbers = 0

    def __torch_dispatch__(self, function, types, args=(), kwargs=None):
        result = function(*args, **kwargs or {})
        made = [each.numel() for each in tree_leaves(result) if isinstance(each, torch.Tensor)]
        self.numbers = max([self.numbers, *made])
        return result


@pytest.mark.parametrize("name", METHODS)
@torch.no_grad()
def test_fitting_never_makes_a_map_for_every_class(name, monkeypatch):
    monkeypatch.setattr(fitting, "LARGEST_SAMPLE", 2048)  # Ridge's kernel has this side, whatever the job.
    method, (images, labels) = build(name), bands(127, 254, 2)
    with LargestTensor() as largest:
        method.prepare(images, labels, 254)
    assert largest.numbers < labels.numel() * 254 / 10


@torch.no_grad()
def test_more_examples_than_fit_are_refused_after_one_support(monkeypatch):
    monkeypatch.setattr(supports, "HOST_BYTES", 55_000)
    method, passes = build("hsnet"), []
    method.backbone.maps.register_forward_hook(lambda *_: passes.append(1))
    with pytest.raises(ModelError, match=r"make 20 such examples.*memory for 3\..*fewer supports.*ridge"):
        method.prepare(*bands(10, 3, 2), 3)
    assert len(passes) == 1
