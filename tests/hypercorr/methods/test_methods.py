"""The contract that every method keeps."""

from functools import partial

import pytest
import torch

from hypercorr.backbone import Backbone, KeptFeatures
from hypercorr.compute import Compute
from hypercorr.methods import METHODS
from hypercorr.methods.base import IGNORE
from hypercorr.methods.correlation import volume
from hypercorr.methods.ridge import Ridge
from tests.helpers import colour_backbone, pictures, random_episodes, relative_error, run

SIZE = (72, 88)
episodes = partial(random_episodes, size=SIZE)
DEVICES = ["cpu", pytest.param("cuda", marks=pytest.mark.skipif(not torch.cuda.is_available(), reason="needs a GPU"))]


def build(name, device="cpu", precision="float32"):
    torch.manual_seed(0)
    return METHODS[name](Backbone(colour_backbone(), compute=Compute.choose(device, precision))).to(device).eval()


@pytest.fixture(params=METHODS)
def name(request):
    return request.param


@pytest.fixture(params=DEVICES)
def method(name, request):
    return build(name, request.param)


def test_episodes_in_a_batch_do_not_affect_each_other(method):
    images, labels, queries = episodes(3, 2)
    labels[1, 0] = 0
    together = run(method, images, labels, queries)
    assert together.shape == (3, 2, *SIZE)
    assert together.dtype == torch.float32
    for index in range(3):
        alone = run(method, images[index, None], labels[index, None], queries[index, None])
        assert relative_error(together[index], alone[0]) < 1e-3


def test_one_episode_serves_many_queries(method):
    images, labels, _ = episodes(1, 2)
    queries = pictures(3, *SIZE)
    assert relative_error(run(method, images, labels, queries)[2:], run(method, images, labels, queries[2:])) < 1e-3


@pytest.mark.parametrize("name", ["patnet", "hsnet"])
def test_nothing_is_read_back_from_the_device(name, monkeypatch):
    """The meta device holds no values, so reading one fails there, as mixing it with the host does.

    Ridge must read its scores, to choose where to look closer.
    """
    monkeypatch.setitem(volume.ENTRIES_AT_ONCE, "meta", 2**30)
    method = METHODS[name](Backbone(colour_backbone(), compute=Compute(torch.device("meta")))).to("meta").eval()
    images, labels, queries = episodes(2, 2)
    labels[:, :, -9, :] = 2
    logits = method.predict(method.prepare(images, labels, classes=2), queries)
    assert logits.is_meta and logits.shape == (2, 3, *SIZE)


def test_inputs_are_left_alone(method):
    inputs = episodes(1, 2)
    run(method, *inputs)
    assert all(torch.equal(used, fresh) for used, fresh in zip(inputs, episodes(1, 2), strict=True))


@pytest.mark.parametrize("precision", ["float32", "bfloat16"])
@pytest.mark.parametrize("case", ["empty", "full", "one pixel", "all ignored", "blank image"])
def test_degenerate_supports_stay_finite(name, case, precision):
    method = build(name, precision=precision)
    images, labels, queries = episodes(1, 1)
    if case == "blank image":
        images.zero_()
    else:
        labels.fill_({"full": 1, "all ignored": IGNORE}.get(case, 0))
    if case == "one pixel":
        labels[0, 0, 0, 0] = 1
    logits = method.predict(method.prepare(images, labels), queries)
    assert logits.isfinite().all()
    if method.needs_training:
        logits.square().mean().backward()
        assert all(parameter.grad.isfinite().all() for parameter in method.parameters())


def test_classes_follow_their_numbers(method):
    images, labels, queries = episodes(1, 2)
    labels[0, 0, -20:, -30:] = 2
    swapped = torch.tensor([0, 2, 1], dtype=torch.uint8)[labels.long()]
    logits = run(method, images, labels, queries, classes=2)
    assert logits.shape == (1, 3, *SIZE)
    assert relative_error(run(method, images, swapped, queries, classes=2)[:, [0, 2, 1]], logits) < 1e-3


def test_ignored_pixels_are_not_background(method):
    images, labels, queries = episodes(1, 1)
    with_void = labels.clone()
    with_void[..., -30:, :] = IGNORE
    difference = relative_error(run(method, images, with_void, queries), run(method, images, labels, queries))
    assert difference == 0 if type(method).__name__ == "HSNet" else difference > 1e-3  # HSNet reads no background.


@pytest.mark.parametrize("name", ["patnet", "hsnet"])
def test_a_support_without_the_class_has_no_say(name):
    method = build(name)
    images, labels, queries = episodes(1, 2)
    labels[0, 1] = 0
    assert torch.equal(run(method, images, labels, queries), run(method, images[:, :1], labels[:, :1], queries))


def test_parallel_anchors_stay_finite():
    method = build("patnet")
    for anchors in method.anchors:
        anchors.data[1] = anchors.data[0]
    images, labels, queries = episodes(1, 1)
    method.predict(method.prepare(images, labels), queries).square().mean().backward()
    assert all(parameter.grad.isfinite().all() for parameter in method.parameters())


def test_a_fit_on_kept_features_needs_no_backbone(method):
    images, labels, queries = episodes(1, 2)
    corrected = 1 - labels
    if method.most_pixels:  # Other labels may call for other close-ups.
        method = Ridge(method.backbone, effort="fast")
    expected = run(method, images, corrected, queries)
    method.backbone.cache, passes = KeptFeatures(limit=10**8), []
    run(method, images, labels, queries)
    method.backbone.maps.register_forward_hook(lambda *_: passes.append(1))
    assert relative_error(run(method, images, corrected, queries), expected) < 1e-4
    assert not passes
