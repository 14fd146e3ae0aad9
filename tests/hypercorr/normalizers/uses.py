"""The two uses of a normalizer behind one call, for tests that cover both."""

import torch
import torch.nn.functional as F
from torch import nn
from torchvision.models.resnet import BasicBlock

from hypercorr.normalizers import Normalizer, PyramidNormalizer, fit_masks, insert_normalizers, record_losses

CLASSES = 3
SIZE = 24


def pictures(count, size=SIZE, seed=0):
    """Smooth uint8 images [count, 3, size, size]."""
    coarse = torch.rand(count, 3, 6, 6, generator=torch.Generator().manual_seed(seed))
    return (F.interpolate(coarse, size, mode="bilinear") * 255).to(torch.uint8)


def stripes(count, size=SIZE):
    """Labels [count, size, size] that show every class, and ignore more rows in each image."""
    labels = (torch.arange(size) * CLASSES // size).to(torch.uint8).repeat(count, size, 1)
    for index, image in enumerate(labels):
        image[: 2 * index + 1] = 255
    return labels


class Centre(Normalizer):
    """A user's own."""

    def normalize(self, x):
        mean = x.mean((2, 3), keepdim=True)
        if self.recording:
            self.add_loss("drift", mean.square().mean(), 0.5, len(x))
        return x - mean


class Episodic(nn.Module):
    """A frozen backbone with taps of awkward widths, and one episode of two shots."""

    def __init__(self, kind):
        super().__init__()
        self.backbone = nn.ModuleList(nn.Conv2d(3, width, 3, 2, 1) for width in (24, 10, 131)).requires_grad_(False)
        self.normalizer = PyramidNormalizer(kind, [[24, 10], [131]])
        self.shots, self.shot_labels = pictures(2, seed=1), stripes(2)

    def pyramid(self, images):
        x = images.to(self.backbone[0].weight) / 64 - 2
        first, second, third = (tap(x).permute(0, 2, 3, 1).contiguous() for tap in self.backbone)
        return [[first, second], [third[:, ::2, ::2]]]

    def forward(self, images):
        _, context = self.normalizer.supports(self.pyramid(self.shots), self.shot_labels[None], CLASSES - 1)
        return torch.cat([tap.flatten(1) for tap in flat(self.normalizer.queries(self.pyramid(images), context))], 1)


class Ordinary(nn.Module):
    """The start of a narrow ResNet. It has no BatchNorm, so that only a normalizer could mix images."""

    def __init__(self, kind):
        super().__init__()
        self.conv1, self.bn1, self.relu = nn.Conv2d(3, 12, 3, 2, 1), nn.Identity(), nn.ReLU(inplace=True)
        self.layer1, self.layer2 = (nn.Sequential(BasicBlock(12, 12, norm_layer=nn.Identity)) for _ in range(2))
        insert_normalizers(self, kind, CLASSES)
        self.to(memory_format=torch.channels_last)

    def forward(self, images):
        x = self.relu(self.bn1(self.conv1(images.to(self.conv1.weight) / 64 - 2)))
        return self.layer2(self.layer1(x)).flatten(1)


def flat(pyramid):
    return [tap for taps in pyramid for tap in taps]


def fit(network, passes=1, seed=0):
    fit_masks(network, network, lambda index: pictures(6, seed=index).split(2), passes, seed)
    return network


def forward_with_losses(network, inputs, labels=None):
    with record_losses(network, labels) as losses:
        output = network(inputs)
    return output, losses.weighted()
