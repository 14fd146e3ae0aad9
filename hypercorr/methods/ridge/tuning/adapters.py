"""Low-rank updates (LoRA) to a backbone's linear layers. They are added to each call, so the backbone never changes."""

from collections.abc import Callable, Sequence
from typing import Any

import torch
from torch import Tensor, nn
from torch.nn import functional as F
from torch.overrides import TorchFunctionMode

from hypercorr.backbone import Backbone
from hypercorr.products import linear

RANK = 8  # A few supports teach little, and the updates of a ViT-S then take 2.4 MB.


class Adapters(nn.Module):
    """A network without linear layers in blocks gets none. Nor does a user's module, which may lack gradients."""

    def __init__(self, backbone: Backbone, generator: torch.Generator) -> None:
        super().__init__()
        self.backbone = backbone
        layers = backbone.maps.named_modules() if backbone.from_timm else ()
        weights = [layer.weight for name, layer in layers if isinstance(layer, nn.Linear) and "blocks" in name]
        self.places = {id(weight): place for place, weight in enumerate(weights)}
        self.downs = nn.ParameterList(
            torch.randn(RANK, weight.shape[1], generator=generator) / weight.shape[1] ** 0.5 for weight in weights
        )
        self.ups = nn.ParameterList(torch.zeros(len(weight), RANK) for weight in weights)

    def forward(self, images: Tensor) -> list[Tensor]:
        """images [B, 3, H, W] uint8 → one map [B, C, h, w] per tap."""
        backbone = self.backbone
        if not self.places:
            return backbone.extract(images)
        with backbone.compute.running(), _Adapted(self):
            return backbone.run_network(images)

    def apply_layer(self, input: Tensor, weight: Tensor, bias: Tensor | None = None) -> Tensor:
        """`F.linear`, with the update of the layer that owns `weight`."""
        place = self.places.get(id(weight))
        if place is None:
            return linear(input, weight, bias)
        rows = input.flatten(0, -2).to(weight.dtype)
        # Autocast would go on using its first copy of a parameter, for as long as any caller's context is open.
        down, up = self.downs[place].to(weight.dtype), self.ups[place].to(weight.dtype)
        outputs = torch.addmm(_FrozenLinear.apply(rows, weight, bias), rows @ down.T, up.T)
        return outputs.view(*input.shape[:-1], -1)


class _Adapted(TorchFunctionMode):
    """Within this context, linear layers have their updates."""

    def __init__(self, adapters: Adapters) -> None:
        super().__init__()
        self.adapters = adapters

    def __torch_function__(
        self, function: Callable, types: Any, args: Sequence = (), kwargs: dict[str, Any] | None = None
    ) -> Any:
        kwargs = kwargs or {}
        if function is F.linear:
            return self.adapters.apply_layer(*args, **kwargs)
        if function is F.scaled_dot_product_attention and len(args) == 3 and args[0].is_cpu:
            has_options = any(torch.is_tensor(option) or option for option in kwargs.values())
            if not has_options:
                return _attend(*args)
        return function(*args, **kwargs)


def _attend(queries: Tensor, keys: Tensor, values: Tensor) -> Tensor:
    """Attention as plain products, since the fused kernel is slow on a CPU. `products.attend` has no gradient."""
    keys = keys - keys.detach().mean(-2, keepdim=True)
    return ((queries * queries.shape[-1] ** -0.5) @ keys.mT).softmax(-1) @ values


class _FrozenLinear(torch.autograd.Function):
    """`products.linear` with a gradient for its inputs, which oneDNN's product lacks."""

    @staticmethod
    def forward(context: Any, inputs: Tensor, weight: Tensor, bias: Tensor | None) -> Tensor:
        context.weight = weight
        return linear(inputs, weight, bias)

    @staticmethod
    def backward(context: Any, gradient: Tensor) -> tuple[Tensor, None, None]:
        if gradient.dtype == torch.float32:
            return linear(gradient, context.weight.T), None, None
        return gradient @ context.weight, None, None
