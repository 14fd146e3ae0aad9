import pytest
import torch
from torch.testing import assert_close

from hypercorr.normalizers.product import product


@pytest.mark.parametrize("shape", [(20, 2, 30), (2, 20, 30), (2, 30, 20), (1, 1, 1)])
@pytest.mark.parametrize("transposed", [False, True])
@pytest.mark.parametrize("batches", [(3, 3), (1, 3), (3, 1)])
def test_values_and_gradients_are_those_of_a_plain_product(shape, transposed, batches):
    factors = [torch.randn(batches[0], *shape[:2]), torch.randn(batches[1], *shape[1:])]
    left, right = ((each.mT.contiguous().mT if transposed else each).requires_grad_() for each in factors)
    with torch.autocast("cpu", torch.bfloat16):
        actual = product(left, right)
    expected, pull = left @ right, torch.randn_like(actual)
    assert_close(actual, expected)
    assert_close(*(torch.autograd.grad(each, (left, right), pull) for each in (actual, expected)))
