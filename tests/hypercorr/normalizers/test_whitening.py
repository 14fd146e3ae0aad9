import pytest
import torch
from scipy.linalg import hadamard
from torch.testing import assert_close

from hypercorr.normalizers import ISW, NORMALIZERS, Place, covariances, instance_norm
from hypercorr.normalizers.whitening import GIW, IRW, IW
from tests.hypercorr.normalizers.uses import Episodic, forward_with_losses, pictures

PLACE = Place(12, 3, (0, 1, 2))
WHITENING = ["iw", "irw", "isw", "giw", "saw"]


def build(name):
    normalizer = NORMALIZERS[name](PLACE)
    if isinstance(normalizer, ISW):
        normalizer.fitted.fill_(True)
    return normalizer


def whiten(normalizer, x):
    return forward_with_losses(normalizer, x)[1]["whiten"] / 0.6


def correlated(channels=12):
    return torch.randn(2, channels, 6, 6) + torch.randn(2, 1, 6, 6)


def test_instance_norm_ignores_scale_and_shift():
    x = correlated()
    moved = x * (0.5 + torch.rand(12, 1, 1)) + 10 * torch.randn(12, 1, 1)
    assert_close(instance_norm(moved), instance_norm(x), rtol=1e-4, atol=1e-4)


@pytest.mark.parametrize("layout", [torch.contiguous_format, torch.channels_last], ids=str)
def test_bfloat16_statistics_survive_a_large_mean(layout):
    x = (20 + 0.1 * torch.randn(2, 8, 50, 50)).to(torch.bfloat16, memory_format=layout)
    z = instance_norm(x)
    assert z.is_contiguous(memory_format=layout)
    assert_close(z.float(), instance_norm(x.float()), rtol=0.01, atol=0.01)


@pytest.mark.parametrize("name", WHITENING)
def test_whitening_is_only_a_loss_and_ignores_pixel_order(name):
    normalizer, x = build(name), correlated()
    assert torch.equal(normalizer(x), instance_norm(x).relu())
    assert whiten(normalizer, x) > 0.01
    assert_close(whiten(normalizer, x.flatten(2)[..., torch.randperm(36)].view_as(x)), whiten(normalizer, x))


@pytest.mark.parametrize("name", WHITENING)
def test_decorrelated_channels_cost_nothing(name):
    x = torch.from_numpy(hadamard(16)[1:13]).float().view(1, 12, 4, 4)
    assert whiten(build(name), x) < 1e-7


def test_iw_against_its_relatives():
    x = correlated()
    loss = whiten(IW(PLACE), x)
    assert_close(whiten(IW(PLACE), x[:, torch.randperm(12)]), loss)
    assert_close(whiten(IW(PLACE), x[:, :1].repeat(1, 12, 1, 1)), torch.tensor(36 / 35), rtol=1e-4, atol=0)
    assert whiten(IRW(PLACE), x) < loss
    assert whiten(build("isw"), x) == loss


def test_episodic_iw_whitens_blocks_of_64():
    x = correlated(128)
    assert whiten(IW(Place(128)), x) == whiten(GIW(Place(128, 64, tuple(range(64)))), x)


def test_the_loss_trains_the_adapters_and_the_covariances_show_it():
    network, images = Episodic("iw"), pictures(2)
    start = covariances(network, network, [images], standardize=True)
    optimizer = torch.optim.Adam(network.normalizer.parameters(), 0.02)
    for _ in range(10):
        optimizer.zero_grad()
        whiten(network, images).backward()
        optimizer.step()
    for early, late in zip(start, covariances(network, network, [images], standardize=True), strict=True):
        assert torch.equal(late.before, early.before)
        assert late.after.triu(1).sum() < 0.95 * early.after.triu(1).sum()
