"""ISW's masks."""

import random
import threading

import pytest
import torch
from torch import distributed
from torch.testing import assert_close

from hypercorr.errors import ModelError
from hypercorr.normalizers import ISW, Place, fit_masks, jitter_style, needs_masks
from tests.hypercorr.normalizers.uses import Episodic, Ordinary, fit, forward_with_losses, pictures

both_uses = pytest.mark.parametrize("use", [Episodic, Ordinary])


def fresh(use):
    torch.manual_seed(0)
    return use("isw")


def places(network):
    return [module for module in network.modules() if isinstance(module, ISW)]


@both_uses
def test_the_loss_is_zero_until_masks_are_fitted_and_they_only_shrink(use):
    network = fresh(use)
    assert needs_masks(network) and forward_with_losses(network, pictures(2))[1]["whiten"] == 0
    places(network)[0].eval()
    modes = [module.training for module in network.modules()]
    fit(network, passes=3)
    assert [module.training for module in network.modules()] == modes
    assert not needs_masks(network) and forward_with_losses(network, pictures(2))[1]["whiten"] > 0
    longer, shorter = places(network), places(fit(fresh(use)))
    assert sum(place.selected for place in longer) < sum(place.selected for place in shorter)
    for late, early in zip(longer, shorter, strict=True):
        assert not early.mask.tril().any() and not (late.mask & ~early.mask).any()
        assert late.passes == 3 and late.variance.max() > 0


@both_uses
def test_an_interrupted_fit_resumes_to_the_same_state(use):
    def failing(index):
        yield from pictures(6, seed=index).split(2)
        if index == 1:
            raise InterruptedError

    network, resumed = fresh(use), use("isw")
    with pytest.raises(InterruptedError):
        fit_masks(network, network, failing, 3, 0)
    assert network.training
    resumed.load_state_dict(network.state_dict())
    assert needs_masks(resumed)
    assert_close(fit(resumed, passes=3).state_dict(), fit(fresh(use), passes=3).state_dict(), rtol=0, atol=0)


def test_run_may_split_its_batch():
    network = fresh(Ordinary)
    fit_masks(network, lambda batch: [network(one) for one in batch.split(1)], lambda _: pictures(6).split(2), 1, 0)
    assert_close(network.state_dict(), fit(fresh(Ordinary)).state_dict())


def test_processes_share_the_batches_and_agree_with_one(monkeypatch):
    networks, alone = [fresh(Ordinary), fresh(Ordinary)], fit(fresh(Ordinary), passes=2)
    barrier, offered = threading.Barrier(2, timeout=20), {}

    def all_reduce(tensor):
        offered[distributed.get_rank()] = tensor.clone()
        barrier.wait()
        tensor.copy_(offered[0] + offered[1])
        barrier.wait()

    monkeypatch.setattr(distributed, "is_initialized", lambda: True)
    monkeypatch.setattr(distributed, "get_world_size", lambda: 2)
    monkeypatch.setattr(distributed, "get_rank", lambda: int(threading.current_thread().name))
    monkeypatch.setattr(distributed, "all_reduce", all_reduce)
    threads = [threading.Thread(target=fit, args=(each, 2), name=str(rank)) for rank, each in enumerate(networks)]
    for thread in threads:
        thread.start()
    for thread in threads:
        thread.join()
    for network in networks:
        assert_close(network.state_dict(), alone.state_dict())


def test_no_reaction_selects_nothing_and_costs_nothing():
    isw = ISW(Place(8))
    isw.end_pass()
    isw.fitted.fill_(True)
    assert isw.selected == 0 and forward_with_losses(isw, torch.randn(1, 8, 4, 4))[1]["whiten"] == 0


def test_nothing_to_fit_reads_no_image_and_no_image_is_an_error():
    for network in Ordinary("iw"), fit(fresh(Ordinary)):
        fit_masks(network, network, lambda _: pytest.fail("images were read"), 2, 0)
    network = fresh(Ordinary)
    with pytest.raises(ModelError, match="No image"):
        fit_masks(network, network, lambda _: [], 2, 0)
    assert needs_masks(network)


def test_the_style_jitter_depends_only_on_its_arguments():
    images, states = pictures(2), (torch.get_rng_state(), random.getstate())
    altered = jitter_style(images, 1, 2, 3)
    assert torch.equal(jitter_style(images, 1, 2, 3), altered) and torch.equal(images, pictures(2))
    assert not any(torch.equal(jitter_style(images, *other), altered) for other in [(0, 2, 3), (1, 0, 3), (1, 2, 0)])
    assert torch.equal(torch.get_rng_state(), states[0]) and random.getstate() == states[1]


def test_the_style_jitter_moves_no_pixel():
    images = torch.zeros(8, 3, 16, 16, dtype=torch.uint8)
    images[:, :, 5, 9] = 255
    assert (jitter_style(images, 0).sum(dim=1).flatten(1).argmax(dim=1) == 5 * 16 + 9).all()
