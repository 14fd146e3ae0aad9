import pytest
import torch
from torch.testing import assert_close

from hypercorr.normalizers import Adapter, PyramidNormalizer


@pytest.mark.parametrize("dtype", [torch.float32, torch.bfloat16], ids=str)
def test_a_new_adapter_is_the_identity(dtype):
    tap = torch.randn(2, 3, 4, 24).to(dtype)
    assert torch.equal(PyramidNormalizer("adapter", [[24]]).queries([[tap]], [])[0][0], tap)


def test_the_first_step_moves_only_up():
    adapter = Adapter(8)
    adapter(torch.randn(2, 8, 3, 3)).square().sum().backward()
    assert adapter.up.grad.all() and not adapter.down.grad.any()


def test_a_levels_taps_share_one():
    normalizer = PyramidNormalizer("iw", [[512] * 4, [1024] * 6, [2048] * 3])
    assert sum(weight.numel() for weight in normalizer.parameters()) == 229_376


def test_stacked_factors_load_and_average_the_members():
    members, merged, x = [Adapter(8), Adapter(8)], Adapter(8), torch.randn(2, 8, 3, 3)
    for member in members:
        torch.nn.init.normal_(member.up)
    down, up = torch.cat([each.down for each in members]), torch.cat([each.up for each in members], dim=1) / 2
    merged.load_state_dict({"down": down, "up": up})
    assert_close(merged(x), (members[0](x) + members[1](x)) / 2)
    with pytest.raises(RuntimeError, match="size mismatch"):
        merged.load_state_dict(Adapter(9).state_dict())
