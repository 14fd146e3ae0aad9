"""Building a network without drawing random weights, which takes most of the time, when they will not be used."""

from collections.abc import Callable, Sequence
from typing import Any

from torch import Tensor, nn
from torch.overrides import TorchFunctionMode

# PyTorch's layers use the first three, and timm's truncated normal distribution the rest.
DRAWING_STEPS = {
    nn.init.uniform_,
    nn.init.normal_,
    nn.init.kaiming_uniform_,
    Tensor.uniform_,
    Tensor.normal_,
    Tensor.erfinv_,
    Tensor.clamp_,
}


class BlankWeights(TorchFunctionMode):
    """Within this context, parameters that would be random are zero. Buffers and other tensors are made as ever."""

    def __torch_function__(
        self, function: Callable, types: Any, args: Sequence = (), kwargs: dict[str, Any] | None = None
    ) -> Any:
        kwargs = kwargs or {}
        target = args[0] if args else kwargs.get("tensor")
        if function in DRAWING_STEPS and isinstance(target, nn.Parameter):
            target.detach().zero_()
            return target
        return function(*args, **kwargs)
