"""Normalizers in an ordinary network: where the papers put them in a ResNet."""

from collections.abc import Sequence
from typing import Any, TypeVar

from timm.models import resnet as timm_resnet
from torch import Tensor, nn
from torchvision.models import resnet as torchvision_resnet

from hypercorr.errors import ModelError
from hypercorr.normalizers.base import Factory, Normalizer, Place, normalizers_in
from hypercorr.normalizers.rescale import RescaledReLU
from hypercorr.normalizers.table import build_normalizer

Model = TypeVar("Model", bound=nn.Module)

DEFAULT_CHOSEN = 5  # How many classes SAN and SAW treat. Each costs a pass over the features.
STAGES = ("layer1", "layer2")
TIMM_BLOCKS = (timm_resnet.BasicBlock, timm_resnet.Bottleneck)
TORCHVISION_BLOCKS = (torchvision_resnet.BasicBlock, torchvision_resnet.Bottleneck)


def insert_normalizers(model: Model, kind: str | Factory, classes: int, chosen: Sequence[int] | None = None) -> Model:
    """Put a normalizer at the end of stages 1 and 2 of each ResNet in `model`, in place.

    IN, IW, IRW and ISW also replace the stem's BatchNorm. Every other weight keeps its name and value. `chosen` is the
    classes that SAN and SAW treat, by default the first five. If the model is pretrained, follow this with
    `match_pretrained`.
    """
    chosen = tuple(range(min(classes, DEFAULT_CHOSEN)) if chosen is None else map(int, chosen))
    if not chosen or len(set(chosen)) < len(chosen) or not all(0 <= each < classes for each in chosen):
        raise ModelError(f"The chosen classes {list(chosen)} must be some of the {classes} classes, from 0, each once.")
    if normalizers_in(model):
        raise ModelError(f"This {type(model).__name__} has normalizers already. Insert them into a fresh model.")
    resnets: list[Any] = [module for module in model.modules() if is_resnet(module)]
    if not resnets:
        raise ModelError(
            f"This {type(model).__name__} has no ResNet to put normalizers in. "
            "Use one of timm's or torchvision's as the encoder, such as resnet18 or resnet50."
        )

    def build(channels: int, block: Any, replaced: nn.Module | None = None) -> Normalizer:
        normalizer = build_normalizer(kind, Place(channels, classes, chosen))
        normalizer.activation = RescaledReLU(channels, replaced)
        return normalizer.to(block.conv1.weight.device, block.conv1.weight.dtype).train(block.training)

    for resnet in resnets:
        for name in STAGES:
            stage = getattr(resnet, name)
            normalizer = build(getattr(stage[-1], f"conv{depth(stage[-1])}").out_channels, stage[-1])
            stage[-1] = ending_with(stage[-1], normalizer)
        if normalizer.replaces_stem_norm:
            first = resnet.layer1[0]
            stem = build(first.conv1.in_channels, first, resnet.bn1)
            setattr(resnet, "act1" if hasattr(resnet, "act1") else "relu", stem)
            resnet.bn1 = nn.Identity()
    return model


def is_resnet(module: nn.Module) -> bool:
    """Goes by the parts, since feature extractors take a ResNet's children and drop its class."""
    stages = [getattr(module, name, None) for name in STAGES]
    return hasattr(module, "bn1") and all(
        isinstance(stage, nn.Sequential) and isinstance(stage[-1], TIMM_BLOCKS + TORCHVISION_BLOCKS) for stage in stages
    )


def depth(block: nn.Module) -> int:
    return 3 if hasattr(block, "conv3") else 2


def ending_with(block: nn.Module, normalizer: Normalizer) -> nn.Module:
    """The block, with the normalizer in place of the ReLU that follows its residual sum."""
    if isinstance(block, TORCHVISION_BLOCKS):
        return NormalizedBlock(block, normalizer)
    setattr(block, f"act{depth(block)}", normalizer)
    return block


class NormalizedBlock(nn.Module):
    """A torchvision block's layers under their own names. Its one ReLU serves throughout, so cannot be swapped."""

    relu: nn.Module
    downsample: nn.Module | None

    def __init__(self, block: nn.Module, normalizer: Normalizer) -> None:
        super().__init__()
        self.training = block.training
        self.downsample = None
        for name, child in block.named_children():
            setattr(self, name, child)
        self.normalizer = normalizer

    def forward(self, x: Tensor) -> Tensor:
        y = x
        for layer in range(1, depth(self) + 1):
            y = getattr(self, f"conv{layer}")(y if layer == 1 else self.relu(y))
            y = getattr(self, f"bn{layer}")(y)
        y += x if self.downsample is None else self.downsample(x)
        return self.normalizer(y)
