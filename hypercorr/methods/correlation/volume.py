"""The 4D volume of cosines between query and support positions, kept as its two factors."""

from collections.abc import Iterator
from dataclasses import dataclass

import torch
import torch.nn.functional as F
from torch import Tensor

# A part this large stays in a processor's cache between being made and being convolved.
ENTRIES_AT_ONCE = {"cpu": 2**21, "cuda": 2**30}
# Up to this many numbers per position, multiplying by zeros is cheaper than transposing the volume.
SHORT_DESCRIPTOR = 32


@dataclass(frozen=True)
class Correlation:
    """One level's volume [B, Hq, Wq, Hs, Ws, taps]. It is far larger than its factors, and never exists whole."""

    query: Tensor
    """[B, Hq, Wq, taps, D], unit length along D."""
    support: Tensor
    """[B, Hs, Ws, taps, D], unit length along D, or zero outside the mask."""

    def __len__(self) -> int:
        return len(self.query)

    def __getitem__(self, batch: slice) -> "Correlation":
        return Correlation(self.query[batch], self.support[batch])

    def row_blocks(self) -> Iterator[Tensor]:
        """The volume, a few query rows at a time: [B, rows, Wq, Hs, Ws, taps]."""
        batch, _, width, taps, depth = self.query.shape
        grid = self.support.shape[1:3]
        rows = max(1, ENTRIES_AT_ONCE[self.query.device.type] // (batch * width * grid.numel() * taps))
        support = self.support.flatten(1, 2)
        short = taps * depth <= SHORT_DESCRIPTOR
        if short:
            same_tap = torch.eye(taps, dtype=support.dtype, device=support.device)
            padded = support.permute(0, 2, 3, 1)[..., None] * same_tap[:, None, None]
            support = padded.reshape(batch, taps * depth, -1)
        for query in self.query.split(rows, dim=1):
            if short:
                cosines = query.reshape(batch, -1, taps * depth) @ support
            else:
                pairs = zip(query.flatten(1, 2).unbind(2), support.unbind(2), strict=True)
                cosines = torch.stack([tap @ other.mT for tap, other in pairs], dim=-1)
            yield F.relu_(cosines).view(batch, -1, width, *grid, taps)
