"""The quicker products give what PyTorch's own do."""

import pytest
import torch
from torch.nn import functional as F

from hypercorr import products
from hypercorr.products import FastProducts, attend, linear

TOLERANCE = {torch.float32: 1e-4, torch.bfloat16: 0.04}
TOKENS, DEPTH = 300, 64


def draw(*shapes, dtype=torch.float32):
    random = torch.Generator().manual_seed(0)
    return [torch.randn(shape, generator=random).to(dtype) for shape in shapes]


def draw_attention(keys=TOKENS, dtype=torch.float32):
    assert TOKENS * keys * DEPTH >= products.SMALL_PRODUCT
    return draw((2, 2, TOKENS, DEPTH), (2, 2, keys, DEPTH), (2, 2, keys, DEPTH // 2), dtype=dtype)


def assert_close(found, expected, dtype=torch.float32):
    assert found.dtype == dtype
    torch.testing.assert_close(found.float(), expected, atol=TOLERANCE[dtype], rtol=TOLERANCE[dtype])


@pytest.mark.parametrize("dtype", TOLERANCE)
@pytest.mark.parametrize("has_bias", [False, True])
@pytest.mark.parametrize("rows", [(3,), (2, 200)])
def test_linear(rows, has_bias, dtype):
    inputs, weight, bias = draw((*rows, 256), (128, 96), (96,), dtype=dtype)
    inputs, weight = inputs[..., ::2], weight.T  # Neither is contiguous.
    expected = F.linear(inputs.float(), weight.float(), bias.float() if has_bias else None)
    assert_close(linear(inputs, weight, bias if has_bias else None), expected, dtype)


@pytest.mark.parametrize("dtype", TOLERANCE)
@pytest.mark.parametrize("scores_at_once", [products.SCORES_AT_ONCE, 70 * 250])
def test_attention(scores_at_once, dtype, monkeypatch):
    monkeypatch.setattr(products, "SCORES_AT_ONCE", scores_at_once)
    parts = draw_attention(250, dtype)
    assert_close(attend(*parts), F.scaled_dot_product_attention(*(part.float() for part in parts)), dtype)


@pytest.mark.parametrize(
    ("arguments", "options"),
    [
        ((), {}),
        ((), {"attn_mask": None, "dropout_p": 0.0, "is_causal": False}),
        ((), {"attn_mask": torch.ones(TOKENS, TOKENS, dtype=torch.bool).triu()}),
        ((), {"attn_mask": draw((TOKENS, TOKENS))[0]}),
        ((torch.ones(TOKENS, TOKENS, dtype=torch.bool).triu(),), {}),
        ((), {"is_causal": True}),
        ((), {"scale": 0.5}),
        ((), {"scale": 0.0}),
    ],
)
def test_attention_keeps_its_masks_and_options(arguments, options):
    parts = draw_attention()
    with FastProducts():
        found = F.scaled_dot_product_attention(*parts, *arguments, **options)
    assert_close(found, F.scaled_dot_product_attention(*parts, *arguments, **options))


def test_heads_may_share_their_keys_and_values():
    queries, keys, values = draw_attention()
    parts = queries, keys[:, :1], values[:, :1]
    with FastProducts():
        found = F.scaled_dot_product_attention(*parts)
    assert_close(found, F.scaled_dot_product_attention(*parts))


@pytest.mark.parametrize("learned", range(3))
@pytest.mark.parametrize(
    ("function", "parts"),
    [(F.linear, draw((400, 128), (96, 128), (96,))), (F.scaled_dot_product_attention, draw_attention())],
    ids=["linear", "attention"],
)
def test_gradients_reach_any_one_argument(function, parts, learned):
    parts = [part.clone().requires_grad_(position == learned) for position, part in enumerate(parts)]
    with FastProducts():
        found = function(*parts)
    gradients = [torch.autograd.grad(each.square().sum(), parts[learned])[0] for each in (found, function(*parts))]
    assert_close(*gradients)


def test_autocast_decides_the_type():
    inputs, weight = draw((400, 128), (96, 128))
    with torch.autocast("cpu", torch.bfloat16):
        assert linear(inputs, weight).dtype == F.linear(inputs, weight).dtype == torch.bfloat16
