import logging
from functools import partial

import pytest
import torch

from hypercorr import devices
from hypercorr.adaptation import ADAPTATIONS
from hypercorr.backbone import Backbone
from hypercorr.compute import Compute
from hypercorr.errors import ModelError
from hypercorr.methods import METHODS
from tests.helpers import colour_backbone, random_episodes, run

NEWER_SETTINGS = pytest.mark.skipif(not hasattr(torch.backends, "fp32_precision"), reason="needs PyTorch 2.9")


def pretend_gpu(monkeypatch, capability, builds):
    answers = {
        "is_available": True,
        "device_count": 1,
        "get_device_capability": capability,
        "get_device_name": "Some GPU",
        "get_arch_list": builds.split(),
    }
    for name, answer in answers.items():
        monkeypatch.setattr(torch.cuda, name, lambda *_, answer=answer: answer)
    devices.warn_once.cache_clear()


@pytest.mark.parametrize(
    ("capability", "builds", "device"),
    [
        ((6, 1), "sm_75 sm_80 sm_120 compute_120", "cpu"),
        ((7, 0), "sm_75 sm_80", "cpu"),
        ((8, 9), "sm_75 sm_86 sm_90", "cuda"),
        ((12, 0), "sm_80 sm_90", "cpu"),
        ((12, 0), "sm_80 sm_90 compute_90", "cuda"),
        ((12, 0), "sm_90a compute_90a", "cpu"),
        ((9, 0), "sm_90a", "cuda"),
        ((10, 3), "sm_100a", "cpu"),
        ((10, 3), "sm_100f", "cuda"),
        ((9, 4), "gfx90a gfx942", "cuda"),
    ],
)
def test_auto_takes_only_a_gpu_that_pytorch_has_code_for(capability, builds, device, monkeypatch):
    pretend_gpu(monkeypatch, capability, builds)
    assert Compute.choose().device.type == device


def test_a_gpu_that_cannot_run_is_reported_once_and_refused_by_name(monkeypatch, caplog):
    pretend_gpu(monkeypatch, (6, 1), "sm_75")
    with caplog.at_level(logging.WARNING):
        assert Compute.choose() == Compute.choose() == Compute.choose("cpu")
    (message,) = caplog.messages
    assert "Using the CPU" in message and "Some GPU" in message
    with pytest.raises(ModelError, match=r"Some GPU, compute capability 6\.1.*cpu"):
        Compute.choose("cuda:0")


@pytest.mark.parametrize("name", METHODS)
@pytest.mark.parametrize("precision", ["float32", "bfloat16"])
def test_a_callers_autocast_and_matmul_precision_change_nothing(name, precision):
    def segment():
        torch.manual_seed(0)
        method = METHODS[name](Backbone(colour_backbone(), compute=Compute.choose("cpu", precision))).eval()
        method = method.with_adaptation(ADAPTATIONS[method.default_tfi]())
        return run(method, *random_episodes(1, 2, (64, 64)))

    expected = segment()
    for dtype in (torch.bfloat16, torch.float16):
        with torch.autocast("cpu", dtype):
            assert torch.equal(segment(), expected)
    torch.set_float32_matmul_precision("medium")
    try:
        assert torch.equal(segment(), expected)
        assert torch.get_float32_matmul_precision() == "medium"
    finally:
        torch.set_float32_matmul_precision("highest")


@NEWER_SETTINGS
@pytest.mark.filterwarnings("ignore:.*CUDA is not available")
@pytest.mark.parametrize("chosen", ["ieee", "tf32"])
def test_the_newer_tf32_settings_are_overridden_and_put_back(chosen, request):
    operations = (torch.backends.cudnn.conv, torch.backends.cuda.matmul)
    for operation in operations:
        request.addfinalizer(partial(setattr, operation, "fp32_precision", operation.fp32_precision))
        operation.fp32_precision = chosen
    with Compute(torch.device("cuda")).running():
        assert [operation.fp32_precision for operation in operations] == ["ieee"] * 2
    assert [operation.fp32_precision for operation in operations] == [chosen] * 2
