"""Working a block at a time, so that a large job needs little more memory than its result."""

from collections.abc import Sequence

import torch
from torch import Tensor

# Full-size maps, such as one for each class, are worked on this many pixels at a time: 16 MB in float32.
PIXELS_AT_ONCE = 2**22


def slices(length: int, step: int) -> list[slice]:
    """Consecutive runs of at most `step`, or else of one, that cover `length` items."""
    step = max(1, step)
    return [slice(start, min(start + step, length)) for start in range(0, length, step)]


def maps_at_once(like: Tensor) -> int:
    """How many maps the size of `like` [..., H, W] make a block."""
    return max(1, PIXELS_AT_ONCE // (like.shape[-2] * like.shape[-1]))


class Joined:
    """`torch.cat` for parts that come one by one, which never holds both all the parts and the whole.

    Args:
        length: that of the whole along `dim`.
    """

    def __init__(self, length: int, dim: int = 0) -> None:
        self.length, self.dim = length, dim
        self.parts: list[Tensor] = []
        self.filled = 0

    def add(self, part: Tensor) -> None:
        count = part.shape[self.dim]
        # Autograd keeps the parts anyway, and would copy the whole gradient for each write in place.
        if torch.is_grad_enabled() or count == self.length:
            self.parts.append(part)
            return
        if not self.parts:
            shape = list(part.shape)
            shape[self.dim] = self.length
            self.parts.append(part.new_empty(shape))
        self.parts[0].narrow(self.dim, self.filled, count).copy_(part)
        self.filled += count

    def whole(self) -> Tensor:
        return self.parts[0] if len(self.parts) == 1 else torch.cat(self.parts, self.dim)


class JoinedEach:
    """`Joined`, for parts that come as several tensors."""

    def __init__(self, length: int, dim: int = 0) -> None:
        self.length, self.dim = length, dim
        self.joined: list[Joined] = []

    def add(self, parts: Sequence[Tensor]) -> None:
        self.joined = self.joined or [Joined(self.length, self.dim) for _ in parts]
        for joined, part in zip(self.joined, parts, strict=True):
            joined.add(part)

    def wholes(self) -> list[Tensor]:
        return [joined.whole() for joined in self.joined]
