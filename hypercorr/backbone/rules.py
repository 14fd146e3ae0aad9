"""How each family of networks gives up its feature maps."""

import inspect
from collections.abc import Mapping, Sequence
from itertools import pairwise
from typing import Any

import timm
import torch
from torch import Tensor, nn
from torch.nn.utils import fuse_conv_bn_eval

from hypercorr.errors import ModelError


class Maps(nn.Module):
    """A network that returns its feature maps itself. Subclasses adapt those that do not."""

    def __init__(self, network: nn.Module) -> None:
        super().__init__()
        self.network = network

    @staticmethod
    def suits(network: nn.Module) -> bool:
        return True

    def offered(self, images: Tensor) -> list[Tensor]:
        """images [B, 3, H, W] → every map [B, C, h, w] that can be tapped, shallowest first."""
        output = self.network(images)
        maps = list(output.values()) if isinstance(output, Mapping) else output
        maps = list(maps) if isinstance(maps, Sequence) else [maps]
        if not maps or not all(isinstance(each, Tensor) and each.ndim == 4 for each in maps):
            found = [tuple(each.shape) if isinstance(each, Tensor) else type(each).__name__ for each in maps]
            raise ModelError(f"A backbone must return a list of [B, C, H, W] feature maps, but it returned {found}.")
        channels_at_end = getattr(self.network, "output_fmt", None) == "NHWC"  # as timm marks Swin's features
        return [each.permute(0, 3, 1, 2) for each in maps] if channels_at_end else maps

    def forward(self, images: Tensor, taps: Sequence[int]) -> list[Tensor]:
        maps = self.offered(images)
        return [maps[tap] for tap in taps]

    def default_taps(self, maps: Sequence[Tensor]) -> list[int]:
        """All maps of the three coarsest sizes or, where all have one size, four from the deeper half."""
        grids = list(dict.fromkeys(each.shape[-2:] for each in maps))
        if len(grids) == 1 and len(maps) > 4:
            return sorted({round(len(maps) * sixths / 6) - 1 for sixths in (3, 4, 5, 6)})
        return [index for index, each in enumerate(maps) if each.shape[-2:] in grids[-3:]]


class ResNetMaps(Maps):
    """Each residual block's sum before its last ReLU, as in HSNet."""

    def __init__(self, network: Any) -> None:
        stem = nn.Sequential(network.conv1, network.bn1, network.act1, network.maxpool)
        blocks = [*network.layer1, *network.layer2, *network.layer3, *network.layer4]
        super().__init__(nn.Sequential(stem, *blocks))
        self.activations = nn.ModuleList()
        for block in blocks:
            last = "act3" if hasattr(block, "act3") else "act2"
            self.activations.append(type(getattr(block, last))())  # a fresh one does not overwrite its input
            setattr(block, last, nn.Identity())
        fold_batch_norms(self.network)

    @staticmethod
    def suits(network: Any) -> bool:
        blocks = (timm.models.resnet.BasicBlock, timm.models.resnet.Bottleneck)
        is_plain_resnet = type(network) is timm.models.ResNet
        return is_plain_resnet and isinstance(network.layer1[0], blocks)

    def offered(self, images: Tensor) -> list[Tensor]:
        stem, *blocks = self.network.children()
        maps = [blocks[0](stem(images))]
        for activation, block in zip(self.activations, blocks[1:], strict=False):
            maps.append(block(activation(maps[-1])))
        return maps


class VggMaps(Maps):
    """Each convolution before its ReLU, and the last pool, as in HSNet."""

    def __init__(self, network: timm.models.VGG) -> None:
        super().__init__(network.features)
        fold_batch_norms(self.network)
        for layer in self.network.children():
            if isinstance(layer, nn.ReLU):
                layer.inplace = False

    @staticmethod
    def suits(network: nn.Module) -> bool:
        return type(network) is timm.models.VGG

    def offered(self, images: Tensor) -> list[Tensor]:
        maps = []
        for layer in self.network.children():
            images = layer(images)
            if isinstance(layer, nn.Conv2d):
                maps.append(images)
        return [*maps, images]


class IntermediateMaps(Maps):
    """What timm's `forward_intermediates` gives: a transformer's blocks after its final norm, or a network's stages."""

    final_norm = True

    @staticmethod
    def suits(network: nn.Module) -> bool:
        return hasattr(network, "forward_intermediates")

    def offered(self, images: Tensor) -> list[Tensor]:
        return self(images, None)

    def forward(self, images: Tensor, taps: Sequence[int] | None) -> list[Tensor]:
        intermediates: Any = self.network.forward_intermediates
        options = {
            "indices": taps and list(taps),
            "norm": self.final_norm,
            "stop_early": True,
            "intermediates_only": True,
        }
        accepted = inspect.signature(intermediates).parameters
        return intermediates(images, **{name: value for name, value in options.items() if name in accepted})


class HieraMaps(IntermediateMaps):
    """Hiera and SAM 2's encoder take the keyword for a final norm, but refuse to apply one."""

    final_norm = False

    @staticmethod
    def suits(network: nn.Module) -> bool:
        return isinstance(network, timm.models.hiera.Hiera | timm.models.hieradet_sam2.HieraDet)


RULES: tuple[type[Maps], ...] = (ResNetMaps, VggMaps, HieraMaps, IntermediateMaps, Maps)


def rule_for(network: nn.Module) -> type[Maps]:
    return next(rule for rule in RULES if rule.suits(network))


@torch.no_grad()
def fold_batch_norms(network: nn.Module) -> None:
    """Merge each BatchNorm into the convolution declared just before it, which in a ResNet or VGG is its input."""
    for parent in list(network.modules()):
        for (conv_name, conv), (norm_name, norm) in pairwise(list(parent.named_children())):
            if isinstance(conv, nn.Conv2d) and type(norm) is nn.BatchNorm2d:
                setattr(parent, conv_name, fuse_conv_bn_eval(conv, norm))
                setattr(parent, norm_name, nn.Identity())
