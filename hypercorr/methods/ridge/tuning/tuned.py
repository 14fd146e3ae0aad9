"""The fine-tuned network, and how it is applied, saved and restored."""

import itertools
import math
from collections.abc import Mapping

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from hypercorr.backbone import Backbone
from hypercorr.methods.ridge.tuning.adapters import Adapters
from hypercorr.methods.ridge.tuning.decoder import Decoder
from hypercorr.methods.ridge.tuning.views import VIEW, resize_image, working_size

WEIGHT = 0.3  # Of these logits beside the regression's, which draws outlines less well but finds objects more surely.
LOGIT_LIMIT = 4.0  # A network that has learned its supports by heart is far too sure.
PATCH = 14  # Images are a whole number of the default backbone's patches, which is also even.
OVERLAP = 28  # The least by which tiles overlap, in pixels.
FEW_TILES = 6  # With no more than these, there is time to see each in a mirror too.


class Tuned(nn.Module):
    """Updates to a backbone, and a decoder. The backbone is shared, and is no part of the state."""

    zoom: Tensor  # See `working_size`.
    trust: Tensor  # [classes], from 0 for a class that was not learned to 1

    def __init__(self, backbone: Backbone, classes: int) -> None:
        super().__init__()
        generator = torch.Generator().manual_seed(0)
        self.compute, self.classes = backbone.compute, classes
        self.adapters = Adapters(backbone, generator)
        self.decoder = Decoder([shape[0] for shape in backbone.shapes], classes, generator)
        self.register_buffer("zoom", torch.ones(()))
        self.register_buffer("trust", torch.zeros(classes))
        self.to(backbone.device)

    def forward(self, views: Tensor) -> Tensor:
        """views [B, 3, H, W] uint8 → logits [B, classes, H / 2, W / 2]."""
        views = self.compute.move(views)
        maps = self.adapters(views)
        with self.compute.exact():
            return self.decoder(views, maps)

    @torch.no_grad()
    def logits(self, image: Tensor) -> Tensor:
        """image [3, H, W] uint8 → float32 [classes, h, w] over the whole image.

        A class's logit is against its best rival, which is the background if there is no other class.
        """
        size = [max(1, round(side / PATCH)) * PATCH for side in working_size(image.shape[1:], float(self.zoom))]
        logits = self._blend_tiles(resize_image(self.compute.move(image), size))
        best, second = F.pad(logits, (0, 0, 0, 0, 1, 0)).topk(2, dim=0).values
        logits -= torch.where(logits == best, second, best)
        return logits.clamp_(-LOGIT_LIMIT, LOGIT_LIMIT).mul_(self.trust[:, None, None])

    def _blend_tiles(self, image: Tensor) -> Tensor:
        """Tiles the size of the training views are both quicker and more accurate than one pass over the image."""
        height, width = image.shape[1:]
        total = torch.zeros(self.classes, height // 2, width // 2, device=image.device)
        weights = torch.zeros_like(total[0])
        tiles = list(itertools.product(_place_tiles(height), _place_tiles(width)))
        for rows, columns in tiles:
            tile = image[None, :, rows, columns]
            logits = self(tile)[0]
            if len(tiles) <= FEW_TILES:
                logits = (logits + self(tile.flip(3))[0].flip(2)) / 2
            weight = _taper(logits.shape[1], image.device)[:, None] * _taper(logits.shape[2], image.device)
            cells = slice(rows.start // 2, rows.stop // 2), slice(columns.start // 2, columns.stop // 2)
            total[:, cells[0], cells[1]] += weight * logits
            weights[cells] += weight
        return total.div_(weights)

    def state(self) -> dict[str, Tensor]:
        """All that was learned, on the host."""
        return {name: tensor.cpu().contiguous().clone() for name, tensor in self.state_dict().items()}


def restore(backbone: Backbone, state: Mapping[str, Tensor], classes: int) -> Tuned:
    """The `Tuned` whose `state` this is. Raises ValueError if it is not one for this backbone and these classes."""
    tuned = Tuned(backbone, classes)
    needed = tuned.state_dict()
    if odd := sorted(needed.keys() ^ state.keys()):
        problem = "lacks" if odd[0] in needed else "has an unknown tensor,"
        raise ValueError(f"The fine-tuning does not fit the backbone {backbone.name}: it {problem} {odd[0]}.")
    for name, tensor in needed.items():
        if state[name].shape != tensor.shape or state[name].dtype != tensor.dtype or not state[name].isfinite().all():
            raise ValueError(f"The fine-tuning's {name} must be finite float32 numbers of shape {[*tensor.shape]}.")
    tuned.load_state_dict(state)
    return tuned.requires_grad_(False)


def _place_tiles(length: int) -> list[slice]:
    """Overlapping runs that cover an even length, and start at even pixels."""
    if length <= VIEW:
        return [slice(0, length)]
    gaps = math.ceil((length - VIEW) / (VIEW - OVERLAP))
    starts = (2 * round(index * (length - VIEW) / gaps / 2) for index in range(gaps + 1))
    return [slice(start, start + VIEW) for start in starts]


def _taper(length: int, device: torch.device) -> Tensor:
    """Weights that fall towards a tile's edges, where it has least context."""
    rising = torch.arange(1, length + 1, device=device, dtype=torch.float32)
    return rising.minimum(rising.flip(0))
