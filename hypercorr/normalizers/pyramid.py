"""Normalizers in an episode: an adapter for each level of the pyramid, then a normalizer for each tap."""

from collections.abc import Iterator, Sequence
from itertools import islice

from torch import Tensor, nn

from hypercorr.errors import ModelError
from hypercorr.features import Pyramid
from hypercorr.normalizers.adapter import Adapter
from hypercorr.normalizers.base import Factory, Normalizer, Place
from hypercorr.normalizers.regions import label_regions
from hypercorr.normalizers.table import build_normalizer


class PyramidNormalizer(nn.Module):
    """`channels` gives the width of each level's taps. Those of one level and width share an adapter."""

    def __init__(self, kind: str | Factory, channels: Sequence[Sequence[int]]) -> None:
        super().__init__()
        self.adapters = nn.ModuleDict(
            {
                adapter_name(level, width): Adapter(width)
                for level, widths in enumerate(channels)
                for width in dict.fromkeys(widths)
            }
        )
        self.taps = nn.ModuleList(build_normalizer(kind, Place(width)) for widths in channels for width in widths)

    def supports(self, pyramid: Pyramid, labels: Tensor, classes: int = 1) -> tuple[Pyramid, list[Tensor]]:
        """Taps [B·k, h, w, D], labels [B, k, H, W] → the normalized taps, and the queries' context.

        The context's tensors [B, ...] are sums over the shots, so those of several groups of shots can be added.
        """
        shots = labels.flatten(0, 1).to(pyramid[0][0].device)
        sizes = {tap.shape[1:3] for taps in pyramid for tap in taps}
        regions = {size: label_regions(shots, 1 + classes, size) for size in sizes}
        results = [normalizer.support(x, regions[x.shape[2:]]) for normalizer, x in self.adapted(pyramid)]
        if len({len(parts) for _, parts in results}) > 1:
            raise ModelError("A normalizer must give the same number of context tensors at every tap.")
        context = [part.unflatten(0, labels.shape[:2]).sum(dim=1) for _, parts in results for part in parts]
        return arrange((y for y, _ in results), pyramid), context

    def queries(self, pyramid: Pyramid, context: Sequence[Tensor]) -> Pyramid:
        """Taps [N, h, w, D], and the context of N episodes or of one → the normalized taps."""
        each = len(context) // len(self.taps)
        maps = (
            normalizer(x, context[tap * each : (tap + 1) * each])
            for tap, (normalizer, x) in enumerate(self.adapted(pyramid))
        )
        return arrange(maps, pyramid)

    def adapted(self, pyramid: Pyramid) -> Iterator[tuple[Normalizer, Tensor]]:
        """Each tap's normalizer and input [B, D, h, w]. One at a time, so that a tap is still in the cache."""
        taps = ((level, tap) for level, taps in enumerate(pyramid) for tap in taps)
        for normalizer, (level, tap) in zip(self.taps, taps, strict=True):
            assert isinstance(normalizer, Normalizer)
            yield normalizer, self.adapters[adapter_name(level, tap.shape[3])](tap.permute(0, 3, 1, 2))


def adapter_name(level: int, width: int) -> str:
    return f"level{level}_{width}"


def arrange(maps: Iterator[Tensor], like: Pyramid) -> Pyramid:
    """Maps [B, D, h, w] → the levels of `like`, with taps [B, h, w, D]."""
    return [[each.permute(0, 2, 3, 1).contiguous() for each in islice(maps, len(taps))] for taps in like]
