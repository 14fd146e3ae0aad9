"""Matrix products and attention through oneDNN, which is up to twice as fast on a CPU as what PyTorch picks.

PyTorch gives float32 products to MKL, which leaves out AVX-512 on AMD processors, and its fused attention gains
nothing from bfloat16.
"""

from collections.abc import Callable, Sequence
from functools import cache
from typing import Any

import torch
from torch import Tensor
from torch.nn import functional as F
from torch.overrides import TorchFunctionMode

# Below this many multiplications, setting up oneDNN costs more than it saves.
SMALL_PRODUCT = 2**22
# Attention works on as many rows at a time as keep this many scores, which stay in the processor's cache.
SCORES_AT_ONCE = 2**21


def linear(inputs: Tensor, weight: Tensor, bias: Tensor | None = None) -> Tensor:
    """`F.linear`: inputs [..., D] and weight [M, D] → [..., M]."""
    tensors = (inputs, weight) if bias is None else (inputs, weight, bias)
    if not _suits_onednn(*tensors) or inputs.numel() * len(weight) < SMALL_PRODUCT:
        return F.linear(inputs, weight, bias)
    return torch.ops.mkldnn._linear_pointwise(inputs, weight.contiguous(), bias, "none", [], "")


def attend(queries: Tensor, keys: Tensor, values: Tensor) -> Tensor:
    """`F.scaled_dot_product_attention` of [B, heads, N, D], as two products and a softmax for each head."""
    queries = queries * queries.shape[-1] ** -0.5
    # Softmax ignores a shift, and smaller scores lose less to bfloat16's rounding.
    keys = keys - keys.mean(2, keepdim=True)
    rows = max(1, SCORES_AT_ONCE // keys.shape[2])
    attended = values.new_empty(len(queries), queries.shape[2], queries.shape[1], values.shape[3]).transpose(1, 2)
    for image in range(len(queries)):
        for head in range(queries.shape[1]):
            for part, out in zip(queries[image, head].split(rows), attended[image, head].split(rows), strict=True):
                out.copy_(linear(linear(part, keys[image, head]).softmax(1), values[image, head].T))
    return attended


class FastProducts(TorchFunctionMode):
    """Within this context, a network's linear layers and plain attention go through the functions above."""

    def __torch_function__(
        self, function: Callable, types: Any, args: Sequence = (), kwargs: dict[str, Any] | None = None
    ) -> Any:
        kwargs = kwargs or {}
        if function is F.linear and not kwargs:
            return linear(*args)
        if function is F.scaled_dot_product_attention and len(args) == 3 and args[0].ndim == 4:
            is_plain = kwargs.get("attn_mask") is kwargs.get("scale") is None and not any(kwargs.values())
            has_own_heads = all(each.shape[:-2] == args[0].shape[:2] for each in args)
            is_large = args[0].shape[2] * args[1].shape[-2:].numel() >= SMALL_PRODUCT
            if is_plain and has_own_heads and is_large and _suits_onednn(*args):
                return attend(*args)
        return function(*args, **kwargs)


def _suits_onednn(first: Tensor, *others: Tensor) -> bool:
    needs_gradient = torch.is_grad_enabled() and any(each.requires_grad for each in (first, *others))
    same_type = all(each.dtype == first.dtype for each in others)
    if torch.is_autocast_enabled("cpu") and first.dtype != torch.get_autocast_dtype("cpu"):
        return False
    return first.is_cpu and first.dtype in _onednn_types() and same_type and not needs_gradient


@cache
def _onednn_types() -> tuple[torch.dtype, ...]:
    """The gain was measured on x86 only, so other processors keep PyTorch's choice."""
    if not torch.backends.mkldnn.is_available() or not torch.backends.cpu.get_cpu_capability().startswith("AVX"):
        return ()
    return (torch.float32, torch.bfloat16) if torch.cpu._is_avx512_bf16_supported() else (torch.float32,)
