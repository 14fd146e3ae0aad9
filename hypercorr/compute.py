"""Where, and in what precision, a model runs."""

import ctypes
import platform
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from functools import cache

import torch
from torch import Tensor

from hypercorr.devices import choose_device
from hypercorr.errors import ModelError
from hypercorr.precision import all_float32_digits, computing_in

PRECISIONS = {"float32": torch.float32, "bfloat16": torch.bfloat16}
USUAL_PIXELS = 400**2  # Training on a pair of this size takes under a gigabyte.
MOST_GIGABYTES, LARGEST_BATCH = 32, 256  # A GPU is busy by then.


@dataclass(frozen=True)
class Compute:
    """A device, and the type of the large products on it."""

    device: torch.device = torch.device("cpu")  # noqa: RUF009 (immutable)
    dtype: torch.dtype = torch.float32

    @classmethod
    def choose(cls, device: str = "auto", precision: str = "auto") -> "Compute":
        """Resolve "auto" to the fastest that this machine does well."""
        if precision not in ("auto", *PRECISIONS):
            raise ModelError(f"Unknown precision {precision!r}. Choose auto, {' or '.join(PRECISIONS)}.")
        place = choose_device(str(device))
        if place.type == "cpu":
            keep_freed_memory()
        fastest = torch.bfloat16 if has_bfloat16(place) else torch.float32
        return cls(place, PRECISIONS.get(precision, fastest))

    @property
    def precision(self) -> str:
        return str(self.dtype).removeprefix("torch.")

    @contextmanager
    def running(self) -> Iterator[None]:
        """Run networks in this precision, whatever the caller has set."""
        with all_float32_digits(self.device), computing_in(self.dtype, self.device):
            yield

    @contextmanager
    def exact(self) -> Iterator[None]:
        """Compute in each tensor's own type, whatever autocast or TF32 setting the caller has chosen."""
        with all_float32_digits(self.device), computing_in(torch.float32, self.device):
            yield

    def move(self, tensor: Tensor) -> Tensor:
        """Copy to the device without waiting for the work that is queued there."""
        if self.device.type == "cuda" and tensor.device.type == "cpu":
            return tensor.pin_memory().to(self.device, non_blocking=True)
        return tensor.to(self.device)

    def at_once(self, images: Tensor) -> int:
        """How many images like these [..., H, W] to put through a network together.

        A processor is fastest while the work fits its caches. Given single images, it also rounds each alike
        whatever the batch. A GPU needs many to be busy.
        """
        pixels = images.shape[-2] * images.shape[-1]
        if self.device.type == "cuda":
            gigabytes = min(MOST_GIGABYTES, torch.cuda.get_device_properties(self.device).total_memory >> 30)
            # The 4D volumes grow with the square of the pixels.
            return max(1, min(LARGEST_BATCH, int(gigabytes * (USUAL_PIXELS / pixels) ** 2)))
        return max(1, USUAL_PIXELS // pixels) if torch.is_grad_enabled() else 1


def has_bfloat16(device: torch.device) -> bool:
    """Whether the hardware multiplies bfloat16 itself. Emulating it is slower than float32."""
    if device.type == "cuda":
        return torch.cuda.get_device_capability(device) >= (8, 0)
    return torch.backends.mkldnn.is_available() and torch.cpu._is_avx512_bf16_supported()


@cache
def keep_freed_memory() -> None:
    """Have glibc reuse tensors' memory. Handing it back and faulting it in again takes up to a third of an episode."""
    if platform.libc_ver()[0] == "glibc":
        trim_threshold, mmap_threshold = -1, -3  # mallopt's names for them
        libc = ctypes.CDLL(None)
        libc.mallopt(trim_threshold, 512 << 20)
        libc.mallopt(mmap_threshold, 32 << 20)
