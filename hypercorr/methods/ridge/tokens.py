"""One unit vector for each patch of an image, from the feature maps of any backbone."""

from functools import cached_property, lru_cache

import torch
from torch import Tensor
from torch.nn import functional as F

from hypercorr.backbone import Backbone

MAX_TAPS, MAX_TAP_CHANNELS = 4, 512  # The regression's cost grows with the square of a token's width.
PATCH, SMALL_GRID = 14, 32  # DINOv2's patch, and its grid at the default size.
PROBES, PROBE_SIZE = 4, 224  # Images of noise. Their mean holds position and little else.
PROBE_REGIONS = 6  # To a side. Averaging over regions leaves only what varies slowly.
POSITION_RANK = 24  # The most directions that are removed,
CHANNELS_PER_DIRECTION = 64  # and fewer from a narrow backbone, which has none to spare.


class Tokenizer:
    """Takes images [N, 3, H, W] to unit tokens [N, h, w, D], in the backbone's precision."""

    def __init__(self, backbone: Backbone, remove_position: bool) -> None:
        self.backbone, self.remove_position = backbone, remove_position

    def __call__(self, images: Tensor) -> Tensor:
        return extract_tokens(self.backbone, images, self.position).to(self.backbone.dtype)

    @cached_property
    def position(self) -> Tensor | None:
        return position_directions(self.backbone) if self.remove_position else None


def extract_tokens(backbone: Backbone, images: Tensor, without: Tensor | None = None) -> Tensor:
    """images [N, 3, H, W] → float32 unit tokens [N, h, w, D], with the orthonormal rows of `without` [R, D] removed."""
    taps = backbone(images)
    taps = [taps[round(i)] for i in torch.linspace(len(taps) - 1, 0, min(len(taps), MAX_TAPS)).tolist()]
    # Affinities are quadratic in the tokens, so a fine map is pooled to about a vision transformer's grid.
    grid = [min(max(tap.shape[axis] for tap in taps), max(images.shape[axis] // PATCH, SMALL_GRID)) for axis in (2, 3)]
    parts = [_unit_tokens(tap, grid) for tap in taps]
    # The deepest tap knows what things are, and weighs as much as all the others, which know how they look.
    parts[0] *= max(len(parts) - 1, 1) ** 0.5
    tokens = torch.cat(parts, -1)
    if without is not None:
        tokens -= tokens @ without.T @ without
    return F.normalize(tokens, dim=-1)


def position_directions(backbone: Backbone) -> Tensor:
    """→ orthonormal rows [R, D] along which tokens tell where they are, not what they show.

    Noise looks the same everywhere, so whatever varies slowly over its tokens is position.
    """
    generator = torch.Generator().manual_seed(0)
    octaves = (torch.randn(PROBES, 4, side, side, generator=generator) for side in (7, 14, 28, 56, 112, 224))
    noise = torch.stack([F.interpolate(octave, PROBE_SIZE, mode="bilinear") for octave in octaves]).sum(0)
    noise = noise[:, :1] + noise[:, 1:] / 2  # More brightness than colour, as in photographs.
    tokens = extract_tokens(backbone, (128 + 45 * noise / noise.std()).clamp(0, 255).byte()).mean(0)
    regions = F.adaptive_avg_pool2d(tokens.movedim(-1, 0), PROBE_REGIONS).flatten(1).T
    _, strengths, directions = torch.linalg.svd(regions - regions.mean(0), full_matrices=False)
    rank = min(POSITION_RANK, tokens.shape[-1] // CHANNELS_PER_DIRECTION)
    return directions[:rank] * (strengths[:rank, None] > 1e-4)


def _unit_tokens(tap: Tensor, grid: list[int]) -> Tensor:
    """tap [N, C, h', w'] → [N, h, w, at most MAX_TAP_CHANNELS]."""
    tap = tap.float()
    if tap.shape[1] > MAX_TAP_CHANNELS:
        tap = (tap.movedim(1, -1) @ _random_projection(tap.shape[1], tap.device)).movedim(-1, 1)
    if list(tap.shape[2:]) != grid:
        tap = F.interpolate(tap, grid, mode="bilinear", antialias=True)
    return F.normalize(tap.movedim(1, -1), dim=-1)


@lru_cache(maxsize=8)
def _random_projection(channels: int, device: torch.device) -> Tensor:
    """→ [channels, MAX_TAP_CHANNELS], which nearly keeps angles and is the same in every process."""
    return torch.randn(channels, MAX_TAP_CHANNELS, generator=torch.Generator().manual_seed(0)).to(device)
