"""SAN followed by SAW, which groups channels by what SAN has learned of the classes."""

from collections.abc import Sequence

from torch import Tensor

from hypercorr.normalizers.san import SAN, EpisodicSAN
from hypercorr.normalizers.saw import whiten_by_classifier, whiten_by_contrast


class SANSAW(SAN):
    def normalize(self, x: Tensor) -> Tensor:
        return whiten_by_classifier(self, super().normalize(x).to(x.dtype))


class EpisodicSANSAW(EpisodicSAN):
    def normalize_query(self, x: Tensor, context: Sequence[Tensor]) -> Tensor:
        pixels, total, *_ = context
        return whiten_by_contrast(self, super().normalize_query(x, context).to(x.dtype), pixels, total)
