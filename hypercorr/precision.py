"""Float32 that means float32, whatever the calling program has asked of PyTorch."""

from collections.abc import Iterator
from contextlib import AbstractContextManager, ExitStack, contextmanager, nullcontext
from typing import Any

import torch
from torch import backends

REDUCED = ("tf32", "bf16")


def computing_in(dtype: torch.dtype, device: torch.device) -> AbstractContextManager[Any]:
    """Run products in `dtype`, whatever autocast the caller has chosen."""
    if not torch.amp.is_autocast_available(device.type):
        return nullcontext()
    if dtype in (torch.bfloat16, torch.float16):
        return torch.autocast(device.type, dtype)
    return torch.autocast(device.type, enabled=False)


@contextmanager
def all_float32_digits(device: torch.device) -> Iterator[None]:
    """Keep libraries from cutting float32 products to ten bits or fewer, as cuDNN does by default."""
    with ExitStack() as stack:
        # These settings came with PyTorch 2.9. Once a caller has used one, reading the older ones raises an error.
        if hasattr(backends, "fp32_precision"):
            for operation in _operations(device):
                if operation.fp32_precision in REDUCED:
                    stack.callback(_restore, operation, operation.fp32_precision)
                    operation.fp32_precision = "ieee"
        else:
            stack.callback(setattr, backends.cudnn, "allow_tf32", backends.cudnn.allow_tf32)
            stack.callback(torch.set_float32_matmul_precision, torch.get_float32_matmul_precision())
            backends.cudnn.allow_tf32 = False
            torch.set_float32_matmul_precision("highest")
        yield


def _operations(device: torch.device) -> list[Any]:
    libraries: Any = backends
    if device.type == "cuda":
        return [libraries.cuda.matmul, libraries.cudnn.conv]
    return [libraries.mkldnn.matmul, libraries.mkldnn.conv]


def _restore(operation: Any, precision: str) -> None:
    """A precision that the operation took from a wider setting goes on following that setting."""
    operation.fp32_precision = "none"
    if operation.fp32_precision != precision:
        operation.fp32_precision = precision
