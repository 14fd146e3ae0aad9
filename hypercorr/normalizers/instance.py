"""IN: instance normalization, which removes each image's own mean and contrast from every channel."""

import torch
from torch import Tensor, nn

from hypercorr.normalizers.base import Normalizer, Place
from hypercorr.normalizers.statistics import instance_norm


class IN(Normalizer):
    replaces_stem_norm = True

    def __init__(self, place: Place) -> None:
        super().__init__(place)
        self.scale = nn.Parameter(torch.ones(place.channels))
        self.shift = nn.Parameter(torch.zeros(place.channels))

    def normalize(self, x: Tensor) -> Tensor:
        return instance_norm(x, self.scale, self.shift)
