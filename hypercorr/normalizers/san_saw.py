"""SAN followed by SAW, which groups channels by what SAN has learned of the classes."""

from collections.abc import Sequence

from torch import Tensor

from hypercorr.normalizers.san import SAN, EpisodicSAN, loss_positions
from hypercorr.normalizers.saw import add_contrast_loss, whiten_by_classifier
from hypercorr.normalizers.statistics import as_rows, instance_norm


class SANSAW(SAN):
    def normalize(self, x: Tensor) -> Tensor:
        return whiten_by_classifier(self, super().normalize(x).to(x.dtype))


class EpisodicSANSAW(EpisodicSAN):
    """Only the loss sees the query standardized again, since that would undo its move towards the supports."""

    def normalize_query(self, x: Tensor, context: Sequence[Tensor]) -> Tensor:
        y = super().normalize_query(x, context)
        if self.recording:
            pixels, total, *_ = context
            sample = as_rows(y)[:, loss_positions(*y.shape[2:])].contiguous()
            add_contrast_loss(self, instance_norm(sample[:, None].permute(0, 3, 1, 2)), pixels, total)
        return y
