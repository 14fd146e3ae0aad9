"""A low-rank residual map. Behind a frozen backbone, it is what the normalizers' losses train."""

from typing import Any

import torch
from torch import Tensor, nn

from hypercorr.normalizers.base import Normalizer, Place
from hypercorr.normalizers.statistics import as_map, as_rows
from hypercorr.precision import computing_in

RANK = 32  # Far below a tap's width, so that an adapter costs little beside the head.


class Adapter(nn.Module):
    """x + up·down·x, with `down` [rank, C] and `up` [C, rank]. It starts as the identity, and loads any rank."""

    def __init__(self, channels: int, rank: int = RANK) -> None:
        super().__init__()
        self.down = nn.Parameter(torch.randn(rank, channels) / channels**0.5)
        self.up = nn.Parameter(torch.zeros(channels, rank))

    def forward(self, x: Tensor) -> Tensor:
        """x [B, C, h, w] → the same shape and type."""
        rows = as_rows(x)
        with computing_in(x.dtype, x.device):
            return as_map((rows @ self.down.to(x.dtype).T @ self.up.to(x.dtype).T).add_(rows), x)

    def _load_from_state_dict(self, state_dict: dict[str, Any], prefix: str, *args: Any, **kwargs: Any) -> None:
        # Merged adapters stack their members' factors.
        saved, channels = state_dict.get(prefix + "down", self.down), len(self.up)
        if saved.shape[1:] == (channels,) and (rank := len(saved)) != len(self.down):
            self.down = nn.Parameter(self.down.new_zeros(rank, channels), self.down.requires_grad)
            self.up = nn.Parameter(self.up.new_zeros(channels, rank), self.up.requires_grad)
        super()._load_from_state_dict(state_dict, prefix, *args, **kwargs)


class AdapterOnly(Normalizer):
    """The control: an adapter's weights with no normalization. Until it is trained, it changes nothing."""

    def __init__(self, place: Place) -> None:
        super().__init__(place)
        # A tap has been through its level's adapter already, and has no ReLU for this to stand in for.
        self.adapter = nn.Identity() if place.episodic else Adapter(place.channels)
        if place.episodic:
            self.activation = nn.Identity()

    def normalize(self, x: Tensor) -> Tensor:
        return self.adapter(x)
