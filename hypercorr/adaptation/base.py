"""Where an adaptation joins a method's two phases."""

from typing import TYPE_CHECKING, ClassVar

from torch import Tensor

from hypercorr.features import Pyramid

if TYPE_CHECKING:
    from hypercorr.methods.correlation.method import CorrelationMethod, Supports


class Adaptation:
    """Adapts nothing. No subclass changes the method, so nothing can carry over from one query to the next.

    Pyramids are the backbone's own, before any normalizer.
    """

    needs_anchors: ClassVar[bool] = False

    def observe(self, pyramid: Pyramid, sides: Tensor) -> list[Tensor]:
        """Supports' taps [S, h, w, D] and masks [S, classes, 2, H, W], background first → what to keep, [S, ...]."""
        return []

    def fit(self, method: "CorrelationMethod", observed: list[Tensor]) -> list[Tensor]:
        """What was kept of all the shots, [B, K, ...] → what queries will need, [B, ...]."""
        return []

    def odds(self, method: "CorrelationMethod", prepared: "Supports", pyramid: Pyramid) -> Tensor:
        """Queries' taps [N, h, w, D] → the log-odds [N, P, h', w'] that each example gives."""
        return method.pair_odds(prepared, pyramid)
