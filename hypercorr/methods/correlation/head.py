"""HSNet's 4D encoder and 2D decoder. Parameter names are those of the released checkpoints."""

import math
from collections.abc import Sequence

from torch import Tensor, nn

from hypercorr.features import resize
from hypercorr.methods.correlation.conv4d import CenterPivotConv4d, GroupNormReLU, resize_volume
from hypercorr.methods.correlation.volume import Correlation

SQUEEZE_CHANNELS = (16, 64, 128)
WIDTH = SQUEEZE_CHANNELS[-1]
SUPPORT_STRIDE = 32  # of the fine level, over its three layers
FIRST_SUPPORT_STRIDE = 4  # of its first layer, which makes the largest volume


def block(inputs: int, channels: Sequence[int], kernels: Sequence[int], strides: Sequence[int]) -> nn.Sequential:
    layers = nn.Sequential()
    for index, outputs, kernel, stride in zip((0, 3, 6), channels, kernels, strides, strict=True):
        layers.add_module(str(index), CenterPivotConv4d(inputs, outputs, kernel, stride))
        layers.add_module(str(index + 1), GroupNormReLU(4, outputs))
        inputs = outputs
    return layers


def conv(inputs: int, outputs: int) -> nn.Conv2d:
    return nn.Conv2d(inputs, outputs, 3, padding=1)


class Head(nn.Module):
    def __init__(self, fine_taps: int, middle_taps: int, coarse_taps: int) -> None:
        super().__init__()
        self.encoder_layer4 = block(coarse_taps, SQUEEZE_CHANNELS, (3, 3, 3), (2, 2, 2))
        self.encoder_layer3 = block(middle_taps, SQUEEZE_CHANNELS, (5, 3, 3), (4, 2, 2))
        self.encoder_layer2 = block(fine_taps, SQUEEZE_CHANNELS, (5, 5, 3), (FIRST_SUPPORT_STRIDE, 4, 2))
        self.encoder_layer4to3 = block(WIDTH, (WIDTH,) * 3, (3, 3, 3), (1, 1, 1))
        self.encoder_layer3to2 = block(WIDTH, (WIDTH,) * 3, (3, 3, 3), (1, 1, 1))
        self.decoder1 = nn.Sequential(conv(WIDTH, WIDTH), nn.ReLU(), conv(WIDTH, 64), nn.ReLU())
        self.decoder2 = nn.Sequential(conv(64, 64), nn.ReLU(), conv(64, 2))
        # PyTorch's default shrinks the signal at every layer, and short runs then idle on "all background".
        for name, weight in self.named_parameters():
            if weight.ndim == 4:
                nn.init.kaiming_normal_(weight)
            if name == "decoder2.2.weight":
                weight.data *= 0.1

    def forward(self, fine: Correlation, middle: Correlation, coarse: Correlation) -> Tensor:
        """→ logits [B, 2, 2·Hq, 2·Wq] on the fine level's query grid; channel 1 is foreground."""
        return self.refine(fine, self.outline(middle, coarse))

    def outline(self, middle: Correlation, coarse: Correlation) -> Tensor:
        return self.encoder_layer4to3(merge(self.encoder_layer4(coarse), self.encoder_layer3(middle)))

    def refine(self, fine: Correlation, outline: Tensor) -> Tensor:
        volume = self.encoder_layer3to2(merge(outline, self.encoder_layer2(fine)))
        decoded = self.decoder1(volume.mean(dim=(3, 4)).permute(0, 3, 1, 2))
        return self.decoder2(resize(decoded, (2 * decoded.shape[2], 2 * decoded.shape[3])))


def working_numbers(grid: Sequence[int]) -> int:
    """About how many numbers the head holds at once for a pair whose fine level has this grid."""
    pivots = math.prod(math.ceil(side / FIRST_SUPPORT_STRIDE) for side in grid)
    largest_volume = math.prod(grid) * pivots * SQUEEZE_CHANNELS[0]
    return largest_volume + largest_volume // 4  # and the next layer's


def merge(coarser: Tensor, finer: Tensor) -> Tensor:
    return resize_volume(coarser, finer.shape[1:5]) + finer
