"""Whether a large query is a wider scene than the supports, or a sharper photograph of the same kind of view.

Size alone cannot tell. A scene's parts look more like the supports from close by than as part of the whole. So a few
tiles are probed, and their *gain* is how much better they match the supports alone than within the whole query.
"""

import math
from functools import cached_property

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor

from episodes.dataset import IGNORE
from fewshot.inference.tiling import Tiling
from fewshot.inference.views import Views, view_of
from fewshot.settings.segment import SMALLEST_TILE
from hypercorr.backbone import Backbone

# In supports' areas. A query that is less than two supports a side loses little by being taken whole.
SMALLEST_SCENE = 3.5
# These two bound the cost of comparing every position of a query with every position of the supports.
FEATURE_GRID = 32
SUPPORTS_COMPARED = 5
# The tiles to probe, as positions in the list of all, from the middle outwards.
PROBES = (3 / 6, 2 / 6, 4 / 6, 1 / 6, 5 / 6)
# Gains in cosine. Tiling a photograph costs far more accuracy than not tiling a scene, so doubt means whole.
GAIN_FOR_CUT_OUTS = 0.02
GAIN_FOR_FRAMED = 0.055
# How much the mean gain of the probes so far may still rise with the rest.
PROBE_NOISE = 0.04


class SceneDetector:
    def __init__(self, backbone: Backbone, supports: Views) -> None:
        self.backbone, self.supports = backbone, supports
        self.size = supports.images.shape[-1]

    @torch.no_grad()
    def is_scene(self, image: np.ndarray, whole: Tensor | None = None) -> bool:
        """Whether to cut an H×W×3 image into tiles of the supports' size. `whole` is its view, if that is at hand."""
        (height, width), tile = image.shape[:2], self.supports.shape
        if height * width < SMALLEST_SCENE * math.prod(tile) or min(tile) < SMALLEST_TILE:
            return False
        windows = Tiling.cover(image.shape, tile).windows()
        from_afar = self._match(view_of(image if whole is None else whole.permute(1, 2, 0).numpy(), self.size))
        total_gain = 0.0
        for count, position in enumerate(PROBES, start=1):
            rows, columns = windows[int(position * len(windows))]
            from_close = self._match(view_of(image[rows, columns], self.size))
            region = cells_under(rows, height, from_afar.shape[0]), cells_under(columns, width, from_afar.shape[1])
            total_gain += float(from_close.mean() - from_afar[region].mean())
            # Most photographs are plain after one probe.
            if total_gain / count + PROBE_NOISE * (1 - count / len(PROBES)) < self._needed_gain:
                return False
        return True

    @cached_property
    def _needed_gain(self) -> float:
        """A photograph frames its object, whereas a piece of a scene cuts through what it shows."""
        labels = self.supports.labels
        rims = torch.cat([labels[:, 0], labels[:, -1], labels[:, :, 0], labels[:, :, -1]], dim=1)
        is_cut = ((rims > 0) & (rims != IGNORE)).any(dim=1)
        return GAIN_FOR_CUT_OUTS if is_cut.float().mean() > 0.5 else GAIN_FOR_FRAMED

    @cached_property
    def _support_textures(self) -> Tensor:
        return self._extract_textures(self.supports.images[:SUPPORTS_COMPARED]).flatten(0, 2)

    def _match(self, view: Tensor) -> Tensor:
        """view [3, H, W] → each position's cosine [h, w] to the nearest position of any support."""
        textures, supports = self._extract_textures(view[None])[0], self._support_textures
        with self.backbone.compute.exact():
            return (textures @ supports.T).amax(dim=-1)

    def _extract_textures(self, views: Tensor) -> Tensor:
        """views [N, 3, H, W] → unit features [N, h, w, D] of an early tap, which tells scales apart best."""
        textures = []
        for batch in views.split(self.backbone.compute.at_once(views)):
            maps = self.backbone(batch)
            tap = maps[len(maps) // 3].float()
            textures.append(F.adaptive_avg_pool2d(tap, min(FEATURE_GRID, tap.shape[-1])))
        return F.normalize(torch.cat(textures)).movedim(1, -1)


def cells_under(span: slice, pixels: int, cells: int) -> slice:
    """The cells that a span touches, on an axis of so many pixels and cells."""
    return slice(span.start * cells // pixels, math.ceil(span.stop * cells / pixels))
