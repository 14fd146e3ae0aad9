"""One interface to any frozen network: uint8 images in, tapped feature maps out."""

import copy
import hashlib
from collections.abc import Callable, Mapping, Sequence
from contextlib import nullcontext
from functools import cached_property, partial

import torch
import torch.nn.functional as F
from timm.data import IMAGENET_DEFAULT_MEAN, IMAGENET_DEFAULT_STD
from timm.layers import PatchEmbed
from torch import Tensor, nn

from hypercorr.backbone.caching import Extract, join_batches
from hypercorr.backbone.rules import rule_for
from hypercorr.backbone.zoo import create_network, full_name, load_state
from hypercorr.compute import Compute
from hypercorr.errors import ModelError
from hypercorr.products import FastProducts

PROBE_SIZE = 128  # Of the image that shows which maps a network offers: quick, and four cells at stride 32.
# Networks that add up maps of several strides, or tile windows, take only sides that are multiples of one of these.
COMMON_MULTIPLES = (32, 64, 128)


class Backbone:
    """A frozen network with its preprocessing and taps.

    It is no `nn.Module`, so a method's `parameters`, `state_dict` and `train` never reach it.

    Args:
        source: a timm name, or a module that returns feature maps. The module is copied and never changed.
        taps: positions among the maps that the network offers; negative ones count from the end.
        state: weights to use in place of the pretrained ones, or of the module's own.
        pretrained: False gives a timm network random weights.
    """

    def __init__(
        self,
        source: str | nn.Module,
        taps: Sequence[int] | None = None,
        *,
        state: Mapping[str, Tensor] | None = None,
        pretrained: bool = True,
        compute: Compute | None = None,
    ) -> None:
        self.compute = compute or Compute()
        self.device, self.dtype = self.compute.device, self.compute.dtype
        self.cache: Callable[[Tensor, Extract], list[Tensor]] | None = None
        """Optionally a `Cache`, such as `KeptFeatures`, which answers for images that it has seen."""

        if isinstance(source, str):
            self.name = full_name(source)
            network = create_network(self.name, pretrained, state)
        else:
            self.name = type(source).__name__
            network = copy.deepcopy(source).cpu().float()
            if state is not None:
                load_state(network, state, self.name)
        self.from_timm = isinstance(source, str)
        self.own_state: dict[str, Tensor] | None = None
        """The weights, where the name alone does not give them back."""
        if not (self.from_timm and pretrained and state is None):
            self.own_state = {key: value.clone() for key, value in network.state_dict().items()}
        first_layer = next((each for each in network.parameters() if each.ndim > 1), torch.empty(0))
        self.checksum = hashlib.sha256(first_layer.detach().flatten().numpy().data).hexdigest()[:16]
        """Tells one set of weights from another, on any device and in any precision."""

        self._read_preprocessing(network)
        self.maps = rule_for(network)(network.eval()).requires_grad_(False)
        self.maps.to(self.device)
        for layer in self.maps.modules():
            # A user's module may mix in tensors of its own, and BatchNorm has statistics: autocast alone serves them.
            cast = self.from_timm and not hasattr(layer, "running_mean")
            for parameter in layer.parameters(recurse=False):
                layout = torch.channels_last if parameter.ndim == 4 else torch.preserve_format
                parameter.data = parameter.data.to(self.dtype if cast else parameter.dtype, memory_format=layout)

        probe = torch.zeros(1, 3, PROBE_SIZE, PROBE_SIZE, dtype=torch.uint8)
        with torch.no_grad(), self.compute.running():
            offered = self._run(self.maps.offered, probe)
        self.taps = checked_taps(taps, len(offered)) if taps else self.maps.default_taps(offered)
        self.shapes = [offered[tap].shape[1:] for tap in self.taps]
        """[C, h, w] of each tap for a small square image."""

    def __call__(self, images: Tensor) -> list[Tensor]:
        """images [B, 3, H, W] uint8, on any device → one map [B, C, h, w] per tap."""
        return self.cache(images, self.extract) if self.cache else self.extract(images)

    def extract(self, images: Tensor) -> list[Tensor]:
        parts = images.split(self.compute.at_once(images))
        products = FastProducts() if self.from_timm and self.device.type == "cpu" else nullcontext()
        with torch.no_grad(), self.compute.running(), products:
            maps = [self.run_network(part) for part in parts]
        return [tap.to(self.dtype).contiguous(memory_format=torch.channels_last) for tap in join_batches(maps)]

    def run_network(self, images: Tensor) -> list[Tensor]:
        """As `extract`, but in the caller's precision and gradient mode, for fine-tuning."""
        return self._run(partial(self.maps, taps=self.taps), images)

    @cached_property
    def fingerprint(self) -> str:
        """Differs between any two backbones that could give different features for one image."""
        digest = hashlib.sha256(repr((self.maps, self.taps, self.compute, self.mean, self.std)).encode())
        for tensor in (*self.maps.parameters(), *self.maps.buffers()):
            digest.update(tensor.cpu().flatten().view(torch.uint8).numpy().data)
        # Code can change while names and weights stay, so see what it does too.
        noise = torch.randint(256, (1, 3, PROBE_SIZE, PROBE_SIZE), generator=torch.Generator().manual_seed(0))
        for tap in self.extract(noise.byte()):
            digest.update(tap.float().cpu().flatten().numpy().data)
        return digest.hexdigest()

    def _read_preprocessing(self, network: nn.Module) -> None:
        config = getattr(network, "pretrained_cfg", {})
        self.mean, self.std = config.get("mean", IMAGENET_DEFAULT_MEAN), config.get("std", IMAGENET_DEFAULT_STD)
        mean, std = (torch.tensor(each, device=self.device).view(-1, 1, 1) for each in (self.mean, self.std))
        self._scale, self._shift = 1 / (255 * std), -mean / std
        embedding = getattr(network, "patch_embed", None)
        patch = getattr(embedding, "patch_size", 1)
        self._multiples = [max(patch) if isinstance(patch, Sequence) else patch]
        if self.from_timm:
            inner_patches = [max(each.patch_size) for each in network.modules() if isinstance(each, PatchEmbed)]
            self._multiples += [*inner_patches[:1], *COMMON_MULTIPLES]
        self._working_sizes: dict[torch.Size, tuple[int, ...]] = {}
        self._fixed_size = config["input_size"][1:] if config.get("fixed_input_size") else None
        if getattr(embedding, "strict_img_size", False):
            self._fixed_size = getattr(embedding, "img_size", None)

    def _run(self, network: Extract, images: Tensor) -> list[Tensor]:
        """Give `network` the images at the nearest size that it takes. timm does not say which, so they are tried."""
        shape = images.shape[-2:]
        if shape in self._working_sizes:
            return network(self._preprocess(images, self._working_sizes[shape]))
        errors = []
        for size in self._sizes_near(shape):
            try:
                maps = network(self._preprocess(images, size))
            except torch.OutOfMemoryError:
                raise
            except (RuntimeError, AssertionError) as error:
                errors.append(error)
            else:
                self._working_sizes[shape] = size
                return maps
        if not self.from_timm:
            raise errors[0]
        raise ModelError(
            f"The backbone {self.name} fails on images of {shape[1]}×{shape[0]} pixels ({errors[0]}). "
            "Choose another size or backbone."
        ) from errors[0]

    def _sizes_near(self, shape: Sequence[int]) -> list[tuple[int, ...]]:
        if self._fixed_size:
            return [tuple(self._fixed_size)]
        sizes = [tuple(max(1, round(side / step)) * step for side in shape) for step in self._multiples]
        return list(dict.fromkeys(sizes))

    def _preprocess(self, images: Tensor, size: tuple[int, ...]) -> Tensor:
        images = self.compute.move(images).contiguous(memory_format=torch.channels_last).float()
        if size != images.shape[-2:]:
            images = F.interpolate(images, size, mode="bilinear", antialias=True)
        return torch.addcmul(self._shift, images, self._scale).contiguous(memory_format=torch.channels_last)


def checked_taps(taps: Sequence[int], offered: int) -> list[int]:
    if not all(-offered <= tap < offered for tap in taps):
        raise ModelError(f"Taps {list(taps)} are out of range: this backbone offers maps 0 to {offered - 1}.")
    return sorted({tap % offered for tap in taps})
