"""Whether a large query is a wider scene than the supports, or a sharper photograph of the same kind of view.

Size alone cannot tell. A scene's parts look more like the supports from close by than as part of the whole.
"""

import math
from collections.abc import Callable
from functools import cached_property

import torch
import torch.nn.functional as F
from torch import Tensor

from episodes.dataset import IGNORE
from fewshot.inference.supports import Supports
from fewshot.inference.tiling import SMALLEST_TILE, Window, windows
from hypercorr.backbone import Backbone

SCENE_AREA = 3.5  # times a support's
GRID = 32
SUPPORTS_COMPARED = 5
PROBES = (3 / 6, 2 / 6, 4 / 6, 1 / 6, 5 / 6)  # as positions in the list of windows
# Gains in cosine. Tiling a photograph costs far more accuracy than not tiling a scene, so doubt means whole.
GAIN_FOR_CUT_OUTS = 0.02
GAIN_FOR_FRAMED = 0.055
PROBE_NOISE = 0.04


class ScaleJudge:
    def __init__(self, backbone: Backbone, supports: Supports) -> None:
        self.backbone, self.supports = backbone, supports

    def tiles(self, shape: tuple[int, ...], whole: Tensor, view: Callable[[Window], Tensor]) -> list[Window]:
        """A scene's windows, or none for a photograph. `whole` and what `view` gives are [3, size, size]."""
        tile = self.supports.shape
        if math.prod(shape[:2]) < SCENE_AREA * math.prod(tile) or min(tile) < SMALLEST_TILE:
            return []
        places, from_afar, total = windows(shape, tile), self.likeness(whole), 0.0
        for count, position in enumerate(PROBES, start=1):
            window = places[int(position * len(places))]
            region = tuple(
                slice(span.start * cells // side, math.ceil(span.stop * cells / side))
                for span, cells, side in zip(window, from_afar.shape, shape, strict=False)
            )
            total += float(self.likeness(view(window)).mean() - from_afar[region].mean())
            # Most photographs are plain after one probe.
            if total / count + PROBE_NOISE * (1 - count / len(PROBES)) < self.needed_gain:
                return []
        return places

    @cached_property
    def needed_gain(self) -> float:
        """A photograph frames its object, whereas a piece of a scene cuts through what it shows."""
        labels = self.supports.labels
        rims = torch.cat([labels[:, 0], labels[:, -1], labels[:, :, 0], labels[:, :, -1]], dim=1)
        cut = ((rims > 0) & (rims != IGNORE)).any(dim=1)
        return GAIN_FOR_CUT_OUTS if cut.float().mean() > 0.5 else GAIN_FOR_FRAMED

    @cached_property
    def support_texture(self) -> Tensor:
        return self.texture(self.supports.images[:SUPPORTS_COMPARED]).flatten(0, 2)

    def likeness(self, image: Tensor) -> Tensor:
        """image [3, H, W] → each position's cosine [h, w] to the nearest position of any support."""
        return (self.texture(image[None])[0] @ self.support_texture.T).amax(dim=-1)

    def texture(self, images: Tensor) -> Tensor:
        """images [N, 3, H, W] → unit features [N, h, w, D] of an early tap, which tells scales apart best."""
        maps = self.backbone(images)
        tap = maps[len(maps) // 3].float()
        return F.normalize(F.adaptive_avg_pool2d(tap, min(GRID, tap.shape[-1]))).movedim(1, -1)
