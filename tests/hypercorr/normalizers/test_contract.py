"""What every normalizer promises, in episodes and in ordinary networks."""

import copy

import pytest
import torch
from torch.testing import assert_close

from hypercorr.errors import ModelError
from hypercorr.normalizers import NORMALIZERS, Place, PyramidNormalizer, covariances, needs_masks, record_losses
from tests.hypercorr.normalizers.uses import (
    CLASSES,
    Centre,
    Episodic,
    Ordinary,
    fit,
    flat,
    forward_with_losses,
    pictures,
    stripes,
)

KINDS = [*NORMALIZERS, Centre]
CLOSE = {"rtol": 1e-3, "atol": 1e-3}


def same(first, second):
    assert_close(first, second, rtol=0, atol=0)


@pytest.fixture(params=KINDS)
def kind(request):
    return request.param


@pytest.fixture(params=[Episodic, Ordinary])
def network(request, kind):
    return fit(request.param(kind))


def test_features_ignore_batch_labels_and_mode(network):
    images = pictures(3)
    output, _ = forward_with_losses(network, images, stripes(3))
    same(forward_with_losses(network, images, stripes(3).flip(2))[0], output)
    same(network(images), output)
    evaluated, losses = forward_with_losses(network.eval(), images, stripes(3))
    same(evaluated, output)
    assert losses == {}
    assert_close(network(images[1:2]), output[1:2], **CLOSE)


def test_losses_are_the_same_for_a_batch_in_parts(network):
    images, labels = pictures(3), stripes(3)
    with record_losses(network, labels) as losses:
        network(images[:2])
        network(images[2:])
    network(images)
    if isinstance(network, Episodic):  # its supports count once for each part
        with record_losses(network, labels) as whole:
            network(images)
            network.normalizer.supports(network.pyramid(network.shots), network.shot_labels[None], CLASSES - 1)
        expected = whole.weighted()
    else:
        _, expected = forward_with_losses(network, images, labels)
    assert_close(losses.weighted(), expected, rtol=1e-3, atol=1e-6)


def test_every_weight_but_a_frozen_one_gets_a_gradient(network):
    output, losses = forward_with_losses(network, pictures(2), stripes(2))
    (output.square().mean() + sum(losses.values())).backward()
    for name, weight in network.named_parameters():
        assert weight.grad.isfinite().all() if weight.requires_grad else weight.grad is None, name


def test_a_state_dict_restores_features_and_losses(network, kind):
    with torch.no_grad():
        for weight in network.parameters():
            weight += 0.02 * torch.randn_like(weight)
    fresh = type(network)(kind)
    fresh.load_state_dict(network.state_dict())
    assert not needs_masks(fresh)
    expected = forward_with_losses(network, pictures(2), stripes(2))
    for restored in fresh, copy.deepcopy(network):
        same(forward_with_losses(restored, pictures(2), stripes(2)), expected)


def test_nothing_is_read_from_the_device(network):
    expected = network(pictures(2))
    network.to("meta")
    assert forward_with_losses(network, pictures(2), stripes(2))[0].shape == expected.shape
    assert network.eval()(pictures(2)).shape == expected.shape


def test_covariances_cover_every_place(network, kind):
    measured = covariances(network, network, pictures(4).split(2))
    assert len(measured) >= 2 and network.training
    for place in measured:
        width = network.get_submodule(place.name).place.block
        assert place.before.shape == place.after.shape and place.after.shape[1:] == (width, width)
        assert (place.mask is not None) == (kind == "isw")


@pytest.mark.parametrize("classes", [0, CLASSES], ids=["episodic", "ordinary"])
@pytest.mark.parametrize("dtype", [torch.float32, torch.bfloat16, torch.float16], ids=str)
def test_degenerate_input_stays_finite_and_unmodified(kind, classes, dtype):
    normalizer = NORMALIZERS.get(kind, kind)(Place(6, classes, tuple(range(classes))))
    one_pixel = torch.zeros(2, 8, 8, dtype=torch.uint8)
    one_pixel[:, 3, 3] = 1
    for side, labels in [(8, one_pixel), (8, one_pixel * 0), (8, one_pixel * 0 + 1), (1, one_pixel * 0 + 255)]:
        x = torch.randn(2, side, side, 6).index_fill(3, torch.tensor([0]), 3).permute(0, 3, 1, 2).to(dtype)
        original = x.clone()
        x.requires_grad_()
        regions = torch.stack([labels[:, :side, :side] == label for label in range(CLASSES)], 1).flatten(2).float()
        with record_losses(normalizer, labels) as losses:
            output = normalizer(x, None if classes else normalizer.support(x, regions)[1])
        (output.float().mean() + sum(losses.weighted().values())).backward()
        assert output.dtype == dtype and output.shape == x.shape
        gradients = [weight.grad for weight in (x, *normalizer.parameters())]
        assert all(each.isfinite().all() for each in (output, *gradients, *losses.weighted().values()))
        same(x.detach(), original)


@pytest.mark.parametrize("use", [Episodic, Ordinary])
@pytest.mark.parametrize(
    ("name", "expected", "unlabelled"),
    [
        ("in", set(), set()),
        *((name, {"whiten"}, {"whiten"}) for name in ("iw", "irw", "isw", "giw")),
        ("san", {"seg", "align"}, set()),
        ("san-saw", {"seg", "align", "whiten"}, {"whiten"}),
        (Centre, {"drift"}, {"drift"}),
    ],
)
def test_which_losses_appear(use, name, expected, unlabelled):
    network = fit(use(name))
    _, losses = forward_with_losses(network, pictures(2), stripes(2))
    assert set(losses) == expected and all(loss > 0 and loss.requires_grad for loss in losses.values())
    assert set(forward_with_losses(network, pictures(2))[1]) == unlabelled
    _, ignored = forward_with_losses(network, pictures(2), torch.full_like(stripes(2), 255))
    assert all(ignored[name] == 0 for name in expected - unlabelled)


def test_context_adds_over_shots_and_slices_over_episodes(kind):
    network = Episodic(kind)
    shots, labels = pictures(4, seed=2).unflatten(0, (2, 2)), stripes(4).unflatten(0, (2, 2))
    queries = network.pyramid(pictures(2))

    def context(images, labels):
        return network.normalizer.supports(network.pyramid(images.flatten(0, 1)), labels, CLASSES - 1)[1]

    together = context(shots, labels)
    expected = flat(network.normalizer.queries(queries, together))
    groups = [context(shots[:, [shot]], labels[:, [shot]]) for shot in (1, 0)]
    added = [first + second for first, second in zip(*groups, strict=True)]
    assert_close(flat(network.normalizer.queries(queries, added)), expected, **CLOSE)
    second = flat(network.normalizer.queries(queries, [part[1:] for part in together]))
    assert_close([tap[1] for tap in second], [tap[1] for tap in expected], **CLOSE)


def test_renumbering_an_episodes_classes_changes_nothing(kind):
    network = Episodic(kind)
    swap = torch.arange(256, dtype=torch.uint8)
    swap[1], swap[2] = 2, 1
    expected = forward_with_losses(network, pictures(2), stripes(2))
    network.shot_labels = swap[network.shot_labels.long()]
    assert_close(forward_with_losses(network, pictures(2), swap[stripes(2).long()]), expected, **CLOSE)


@pytest.mark.parametrize("dtype", [torch.float32, torch.bfloat16], ids=str)
def test_taps_keep_their_layout_and_type_under_autocast(kind, dtype):
    normalizer = PyramidNormalizer(kind, [[24]])
    tap = torch.randn(2, 6, 5, 24).to(dtype)
    original = tap.clone()

    def both():
        supports, context = normalizer.supports([[tap]], stripes(2)[None], CLASSES - 1)
        return flat(supports + normalizer.queries([[tap]], context))

    with torch.no_grad():
        plain = both()
        with torch.autocast("cpu", torch.bfloat16):
            same(both(), plain)
    assert all(each.shape == tap.shape and each.dtype == dtype and each.is_contiguous() for each in plain)
    same(tap, original)


def test_prototypes_are_not_opposite():
    tap = torch.randn(1, 8, 8, 24) + 1
    labels = (torch.arange(8) >= 4).to(torch.uint8).expand(1, 1, 8, 8)
    for name in NORMALIZERS:
        [[support]], _ = PyramidNormalizer(name, [[24]]).supports([[tap]], labels, 1)
        assert torch.cosine_similarity(support[0, :, :4].mean((0, 1)), support[0, :, 4:].mean((0, 1)), dim=0) > 0


def test_mistakes_name_their_fix():
    with pytest.raises(ModelError, match="san-saw"):
        PyramidNormalizer("sansaw", [[8]])
    with pytest.raises(ModelError, match="Subclass"):
        PyramidNormalizer(torch.nn.Identity, [[8]])
    with pytest.raises(ModelError, match="Labels must be"):
        forward_with_losses(Ordinary("san"), pictures(3), stripes(2))
