"""From logits of tokens to logits of pixels, whose outlines follow the image."""

import math

import torch
from torch import Tensor
from torch.nn import functional as F

from hypercorr.blocks import maps_at_once, slices
from hypercorr.methods.ridge.detail import Detail, add_detail, local_contrast
from hypercorr.methods.ridge.edges import colour_evidence, edge_weights, snap_to_edges
from hypercorr.methods.ridge.score_maps import resize
from hypercorr.methods.ridge.steps import Steps
from hypercorr.methods.ridge.views import Mosaic, View
from hypercorr.methods.ridge.windows import Window

MOST_PIXELS = 1024**2  # Of one class's logits,
MOST_LOGITS = 2**26  # and of those of all classes together.
OUT_OF_REACH = -3  # No step lifts a class whose logits in a view are all below this.
COLOUR_WEIGHT = 0.4  # Neighbouring pixels are not independent, so their colour's evidence is discounted.
FAINT = 1e-4  # The weight of the tokens' logits, which only count where no close-up lies.


def draw(coarse: Tensor, image: Tensor, views: list[View], detail: Detail | None, steps: Steps) -> Tensor:
    """coarse [C, h, w] and image [3, H, W] → logits [C, H', W'] that span the image, as fine as the views allow."""
    shape = image.shape[1:]
    most_pixels = min(MOST_PIXELS, MOST_LOGITS // len(coarse))
    views = [view.within(most_pixels) for view in views]
    if views[0].window == Window.whole(shape):
        return draw_view(coarse, views[0].of_image(image), detail, steps)
    scale = min(1, views[0].shape[0] / max(views[0].window.shape), math.sqrt(most_pixels / shape.numel()))
    mosaic = Mosaic(resize(coarse, [max(1, round(side * scale)) for side in shape]), shape, FAINT)
    for view in views:
        logits = draw_view(cut_out(coarse, view, shape), view.of_image(image), detail, steps)
        shrunk = F.interpolate(logits[None], mosaic.place(view.window).shape, mode="bicubic", antialias=True)[0]
        mosaic.add(view.window, shrunk)
    return mosaic.maps


def cut_out(maps: Tensor, view: View, shape: torch.Size) -> Tensor:
    """The part of an image's maps [C, h, w] that a view shows, at a quarter of the view's size."""
    (height, width), window = view.window.shape, view.window
    across = [width / shape[1], 0, (window.left + window.right) / shape[1] - 1]
    down = [0, height / shape[0], (window.top + window.bottom) / shape[0] - 1]
    size = [1, 1, *(max(1, side // 4) for side in view.shape)]
    places = F.affine_grid(maps.new_tensor([[across, down]]), size, align_corners=False)
    return F.grid_sample(maps[None], places, "bicubic", "border", align_corners=False)[0]


def draw_view(coarse: Tensor, image: Tensor, detail: Detail | None, steps: Steps) -> Tensor:
    """coarse [C, h, w] and a view's image [3, H, W] uint8 → logits [C, H, W]."""
    image = image.to(coarse.device).contiguous() / 255
    logits, halved = resize(coarse, image.shape[1:]), F.avg_pool2d(image, 2, ceil_mode=True)
    in_reach = (coarse.amax((1, 2)) > OUT_OF_REACH).nonzero()[:, 0]
    edges = edge_weights(halved) if steps.snap_to_edges and len(in_reach) else None
    contrast = local_contrast(image) if detail and len(in_reach) else None
    for block in slices(len(in_reach), maps_at_once(image)):
        classes = in_reach[block]
        drawn = logits[classes]
        if edges is not None:
            rough = resize(coarse[classes], halved.shape[1:], "bicubic")
            drawn = resize(snap_to_edges(rough, edges), image.shape[1:])
            drawn.add_(colour_evidence(image, halved, rough), alpha=COLOUR_WEIGHT)
        if detail and contrast is not None:
            drawn = add_detail(detail.of(classes), contrast, logits[classes], drawn)
        logits[classes] = drawn
    return logits
