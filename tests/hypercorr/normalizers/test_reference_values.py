"""Against values from the released RobustNet and SAN-SAW code."""

import numpy as np
import pytest
import torch
from torch.testing import assert_close

from hypercorr.normalizers import ISW, Place, instance_norm
from hypercorr.normalizers.san import SAN
from hypercorr.normalizers.saw import SAW
from hypercorr.normalizers.statistics import as_rows, block_covariance
from hypercorr.normalizers.whitening import GIW, IRW, IW
from tests.hypercorr.normalizers.uses import forward_with_losses

PLACE = Place(16, 6, (0, 1, 2))
GROUPS = 5  # the released SAW and GIW add their groups, where we average


@pytest.fixture(scope="module")
def golden(shared):
    with np.load(shared / "golden" / "normalizers.npz") as file:
        return {key: torch.from_numpy(value) for key, value in file.items()}


@pytest.fixture(params=[torch.contiguous_format, torch.channels_last], ids=["channels first", "channels last"])
def x(golden, request):
    return golden["x"].clone(memory_format=request.param).requires_grad_()


def close(actual, expected, atol=1e-5):
    assert_close(actual, expected, rtol=1e-4, atol=atol)


def check_loss(normalizer, x, loss, gradient=None, times=1):
    actual = forward_with_losses(normalizer, x)[1]["whiten"] * times / 0.6
    close(actual, loss)
    if gradient is not None:
        close(torch.autograd.grad(actual, x)[0], gradient, atol=1e-7)


def test_instance_norm_and_covariance(golden, x):
    close(instance_norm(x), golden["z"])
    close(block_covariance(instance_norm(x), 16)[:, 0], golden["cov"])


def test_iw_irw_and_giw(golden, x):
    check_loss(IW(PLACE), x, golden["iw_loss"], golden["iw_grad"])
    check_loss(IRW(PLACE), x, golden["irw_loss_d64"])
    check_loss(IRW(PLACE, relaxation=7), x, golden["irw_loss_d7"])
    check_loss(GIW(PLACE), x, golden["giw_loss"], times=GROUPS)


def test_isw(golden, x):
    isw = ISW(PLACE)
    for index in range(2):
        isw.begin_pass()
        isw.compare(*(block_covariance(instance_norm(golden[key][index]), 16) for key in ("isw_clean", "isw_aug")))
        isw.end_pass()
        close(isw.variance[0], golden["isw_var"][index])
        assert torch.equal(isw.mask[0], golden["isw_mask"][index])
    isw.fitted.fill_(True)
    check_loss(isw, x, golden["isw_loss"], golden["isw_grad"])


def test_saw(golden, x):
    saw = SAW(Place(16, 6, tuple(golden["saw_classes"].tolist())))
    saw.classifier.weight.data = golden["saw_weight"][..., None, None]
    check_loss(saw, x, golden["saw_loss"], golden["saw_grad"], times=GROUPS)


def test_san(golden):
    san = SAN(Place(8, 3, (0, 1, 2)))
    san.gates.data = golden["san_cfr"]
    san.scale.data[1], san.shift.data[1] = golden["san_gamma"], golden["san_beta"]
    rows = as_rows(golden["san_x"])
    gain, hot = san.refine(rows, golden["san_logits"])
    close(gain[:, :, None] * rows.mT[:, None], golden["san_refined"].flatten(3))
    assert torch.equal(hot, golden["san_hot"].flatten(2))
    regions = hot * torch.tensor([0.0, 1.0, 0.0])[:, None]
    close(san.normalize_regions(rows, regions, gain)[0, hot[0, 1]].T, golden["san_regional"])
