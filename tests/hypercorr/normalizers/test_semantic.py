"""SAN and SAW."""

import pytest
import torch
import torch.nn.functional as F
from torch.testing import assert_close

from hypercorr.normalizers import NORMALIZERS, Place, instance_norm, record_losses
from hypercorr.normalizers.regions import Moments, label_regions, one_hot
from hypercorr.normalizers.san import SAN, EpisodicSAN
from hypercorr.normalizers.saw import EpisodicSAW
from hypercorr.normalizers.statistics import as_rows
from tests.hypercorr.normalizers.uses import forward_with_losses, stripes

PLACE = Place(8, 3, (2, 0))


def standardized(rows):
    return (rows - rows.mean(dim=0)) / (rows.var(dim=0, correction=0) + 1e-5).sqrt()


def reached(loss, normalizer, x):
    """The names of the weights, and "x", to which the loss sends a gradient."""
    inputs = {"x": x, **dict(normalizer.named_parameters())}
    gradients = torch.autograd.grad(loss, list(inputs.values()), retain_graph=True, allow_unused=True)
    return {name for name, gradient in zip(inputs, gradients, strict=True) if gradient is not None}


def test_regions_are_standardized_and_the_rest_takes_whole_image_statistics():
    rows, gain = torch.rand(1, 60, 8), 0.5 + torch.rand(1, 2, 60)
    labels = torch.tensor([[0] * 30 + [1] * 7 + [2] * 23])
    y = SAN(PLACE).normalize_regions(rows, one_hot(labels, 2), gain)[0]
    assert_close(y[:30], standardized((rows[0] * gain[0, 0, :, None])[:30]))
    assert_close(y[30:], standardized(rows[0])[30:])


def test_moments_have_the_gradients_of_plain_sums():
    rows, gain = torch.randn(2, 30, 8, requires_grad=True), torch.rand(2, 3, 30, requires_grad=True)
    regions, pulls = one_hot(torch.randint(4, (2, 30)), 3), tuple(torch.randn(2, 2, 3, 8))
    refined = (regions * gain)[..., None] * rows[:, None]
    actual, expected = Moments.of(rows, regions, gain)[1:], (refined.sum(dim=2), refined.square().sum(dim=2))
    assert_close(actual, expected)
    assert_close(*(torch.autograd.grad(each, (rows, gain), pulls) for each in (actual, expected)))


def test_each_gate_with_a_region_learns():
    san = SAN(PLACE)
    san.classifier.weight.data = 5 * torch.eye(3, 8)[..., None, None]
    san(torch.randn(2, 8, 12, 12)).square().sum().backward()
    assert (san.gates.grad.flatten(1).abs().amax(dim=1) > 1e-3).all()


@pytest.mark.parametrize("name", ["saw", "san-saw"])
def test_seg_trains_only_the_classifier(name):
    normalizer, x = NORMALIZERS[name](PLACE), torch.randn(2, 8, 12, 12, requires_grad=True)
    _, losses = forward_with_losses(normalizer, x, stripes(2))
    assert reached(losses["seg"], normalizer, x) == {"classifier.weight", "classifier.bias"}
    logits = F.interpolate(normalizer.classifier(x.relu()), 24, mode="bilinear")
    assert_close(losses["seg"], 0.1 * F.cross_entropy(logits, stripes(2).long(), ignore_index=255))


def test_saw_does_not_train_the_classifier():
    saw, x = NORMALIZERS["saw"](PLACE), torch.randn(2, 8, 12, 12, requires_grad=True)
    assert reached(forward_with_losses(saw, x, stripes(2))[1]["whiten"], saw, x) == {"x"}


def test_align_pulls_towards_the_true_regions():
    x, labels = torch.randn(1, 8, 24, 24), stripes(1)
    output, losses = forward_with_losses(SAN(PLACE), x, labels)
    rows, labels = as_rows(x.relu())[0], labels.flatten()
    target = standardized(rows)
    for chosen in PLACE.chosen:
        target[labels == chosen] = standardized(rows[labels == chosen])
    assert_close(losses["align"], 0.1 * F.smooth_l1_loss(as_rows(output)[0, labels < 3], target[labels < 3].relu()))


def episode(channels):
    """A support and a query [1, channels, 24, 24] in which each class has a look of its own, and their labels."""
    labels = stripes(1)
    looks = torch.randn(256, channels)[labels.long()].permute(0, 3, 1, 2)
    return looks + 0.3 * torch.randn_like(looks), looks + torch.randn_like(looks), labels


def test_episodic_san_against_its_definition():
    support, query, labels = episode(8)
    san = EpisodicSAN(Place(8))
    normalized, context = san.support(support, label_regions(labels, 3, (24, 24)))
    assert torch.equal(normalized, instance_norm(support).relu())
    with record_losses(san, labels) as losses:
        output = as_rows(san(query, context))[0]

    shot, z, truth = as_rows(instance_norm(support))[0], as_rows(instance_norm(query))[0], labels.flatten().long()
    prototypes = torch.stack([shot[truth == label].relu().mean(dim=0) for label in range(3)])
    logits = 20 * torch.cosine_similarity(z.relu()[:, None], prototypes, dim=2)

    def moved(regions):
        y = z.clone()
        for label in range(3):
            variance, mean = torch.var_mean(shot[truth == label], dim=0, correction=0)
            y[regions == label] = standardized(z[regions == label]) * (variance + 1e-5).sqrt() + mean
        return ((z + y) / 2).relu()

    assert_close(output, moved(logits.argmax(dim=1)))
    kept = (truth < 3) & (torch.arange(24 * 24) % 5 == 0)  # the least step that leaves 256 and is coprime to 24
    assert_close(losses.weighted()["seg"], 0.1 * F.cross_entropy(logits[kept], truth[kept]))
    assert_close(losses.weighted()["align"], 0.1 * F.smooth_l1_loss(output[kept], moved(truth)[kept]))


def test_episodic_san_in_bfloat16_follows_float32():
    support, query, labels = episode(32)
    pull = torch.randn_like(query)

    def run(dtype):
        san, x = EpisodicSAN(Place(32)), query.to(dtype, copy=True).requires_grad_()
        output = san(x, san.support(support.to(dtype), label_regions(labels, 3, (24, 24)))[1])
        return output.float(), torch.autograd.grad((output.square() * pull).sum(), x)[0].float()

    for rough, exact in zip(run(torch.bfloat16), run(torch.float32), strict=True):
        assert (rough - exact).abs().mean() < 0.03 * exact.abs().mean()


def test_episodic_san_leaves_a_class_too_small_in_the_support():
    support, query, _ = episode(8)
    labels = torch.full((1, 24, 24), 255)
    labels[0, 0, :7], labels[0, 1, :7] = 0, 1
    san = EpisodicSAN(Place(8))
    _, context = san.support(support, label_regions(labels, 2, (24, 24)))
    assert_close(san(query, context), instance_norm(query).relu())


def test_episodic_saw_against_its_definition():
    support, query, labels = episode(40)
    saw = EpisodicSAW(Place(40))
    with record_losses(saw, labels) as losses:
        saw(query, saw.support(support, label_regions(labels, 2, (24, 24)))[1])
    shot, z, truth = as_rows(instance_norm(support))[0], as_rows(instance_norm(query))[0], labels.flatten()
    contrast = shot[truth == 1].mean(dim=0) - shot[truth == 0].mean(dim=0)
    order, weighted = contrast.argsort(), z * contrast.abs().sigmoid()
    groups = [torch.cat([order[start : start + 8], order.flip(0)[start : start + 8]]) for start in (0, 8)]
    expected = sum(weighted[:, group].T.cov().abs().triu(1).sum() / 120 for group in groups) / 2
    assert_close(losses.weighted(), {"whiten": 0.6 * expected})
