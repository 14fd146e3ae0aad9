"""From a backbone's maps and the image's own pixels to logits at half the image's resolution."""

from collections.abc import Sequence

import torch
from torch import Tensor, nn
from torch.nn import functional as F

MAX_TAPS = 4  # Spread over the backbone's depth. Neighbouring maps say much the same.
WIDTHS = (16, 24, 32)  # Channels at strides 2, 4 and 8.
PIXEL_INPUTS = 6  # Colour and local contrast.
CONTRAST_CELL = 16  # Contrast is measured against the mean of about this many pixels to a side.
FLAT_CONTRAST = 0.02  # Of the range of brightness. Fainter texture is noise, and is not amplified.
TOKEN_SCALE = 0.1  # Adam moves each of a token's many weights alike, so at full scale the logits would leap.


class Decoder(nn.Module):
    """A linear head on the tokens, plus a small U-Net that sees both tokens and pixels."""

    centre: Tensor
    spread: Tensor
    prior: Tensor

    def __init__(self, tap_widths: Sequence[int], classes: int, generator: torch.Generator) -> None:
        super().__init__()
        self.taps = torch.linspace(len(tap_widths) - 1, 0, min(len(tap_widths), MAX_TAPS)).round().int().tolist()
        width = sum(tap_widths[tap] for tap in self.taps)
        self.register_buffer("centre", torch.zeros(width))
        self.register_buffer("spread", torch.ones(width))
        self.register_buffer("prior", torch.zeros(classes))
        fine, middle, coarse = WIDTHS

        def convolution(inputs: int, outputs: int, side: int, stride: int = 1, gain: float = 2) -> nn.Conv2d:
            # On the meta device, the usual initialisation draws nothing from the global generator.
            layer = nn.Conv2d(inputs, outputs, side, stride, (side - 1) // 2, device="meta")
            weight = torch.randn(layer.weight.shape, generator=generator) * (gain / (inputs * side**2)) ** 0.5
            layer.weight = nn.Parameter(weight.contiguous(memory_format=torch.channels_last))
            layer.bias = nn.Parameter(torch.zeros(outputs))
            return layer

        self.head = nn.Parameter(torch.zeros(classes, width))
        self.hints = nn.Parameter(torch.randn(coarse, width, generator=generator) / width**0.5)
        self.down = nn.ModuleList(
            [convolution(PIXEL_INPUTS, fine, 4, 2), convolution(fine, middle, 4, 2), convolution(middle, coarse, 4, 2)]
        )
        self.mix = nn.ModuleList(convolution(each, each, 3) for each in (coarse, middle, fine))
        self.narrow = nn.ModuleList([convolution(coarse, middle, 1, gain=1), convolution(middle, fine, 1, gain=1)])
        self.out = convolution(fine, classes, 3, gain=0)

    def join(self, maps: Sequence[Tensor]) -> Tensor:
        """The backbone's maps → float32 tokens [B, h, w, D], on the finest of their grids."""
        maps = [maps[tap].float() for tap in self.taps]
        grid = max(each.shape[2:] for each in maps)
        return torch.cat([resize(each, grid).movedim(1, -1) for each in maps], -1)

    def forward(self, images: Tensor, maps: Sequence[Tensor]) -> Tensor:
        """images [B, 3, H, W] uint8, and their maps → logits [B, classes, H / 2, W / 2]."""
        tokens = (self.join(maps) - self.centre) * (TOKEN_SCALE / self.spread)
        features, skips = _describe_pixels(images), []
        for layer in self.down:
            features = F.gelu(layer(features))
            skips.append(features)
        features = F.linear(tokens, self.hints).movedim(-1, 1)
        for level, layer in enumerate(self.mix):
            skip = skips.pop()
            features = F.gelu(layer(resize(features, skip.shape[2:]) + skip))
            if skips:
                features = self.narrow[level](features)
        return self.out(features) + resize(F.linear(tokens, self.head, self.prior).movedim(-1, 1), features.shape[2:])


def resize(maps: Tensor, size: Sequence[int]) -> Tensor:
    """maps [B, C, h, w] → [B, C, *size]."""
    return maps if maps.shape[2:] == tuple(size) else F.interpolate(maps, tuple(size), mode="bilinear")


def _describe_pixels(images: Tensor) -> Tensor:
    """images [B, 3, H, W] uint8 → [B, PIXEL_INPUTS, H, W]."""

    def local_mean(maps: Tensor) -> Tensor:
        return resize(F.avg_pool2d(maps, CONTRAST_CELL, ceil_mode=True), maps.shape[2:])

    colour = images.contiguous() / 255
    contrast = colour - local_mean(colour)
    energy = local_mean(contrast.square().mean(1, keepdim=True))
    contrast = contrast * (energy + FLAT_CONTRAST**2).rsqrt()
    return torch.cat([4 * (colour - 0.5), contrast], 1).contiguous(memory_format=torch.channels_last)
