"""Where an adaptation joins a method's two phases, and what it asks of the method."""

from collections.abc import Callable
from typing import Any, ClassVar, Protocol

from torch import Tensor, nn

from hypercorr.adaptation.probe import Probe
from hypercorr.features import Pyramid


class PreparedSupports(Protocol):
    """B episodes, each with P examples. An example is one class in one support."""

    @property
    def shares(self) -> Tensor:
        """[B, classes, P]: each example's part in each class's verdict."""

    @property
    def adapted(self) -> list[Tensor]:
        """What `Adaptation.fit` gave."""

    def __getitem__(self, episodes: slice) -> "PreparedSupports": ...

    def mean(self, odds: Tensor) -> Tensor:
        """The examples' log-odds [N, P, h, w] → each class's [N, classes, h, w]."""


class Adaptable(Protocol):
    """A method that compares each query with each example."""

    probe: Probe

    def pair_odds(self, prepared: Any, pyramid: Pyramid) -> Tensor:
        """Queries' taps [N, h, w, D] → the log-odds [N, P, h', w'] that each example gives."""


class Anchored(Protocol):
    """A method with PATNet's anchors."""

    anchors: nn.ParameterList

    def odds_by_angle(self, prepared: Any, pyramid: Pyramid) -> Callable[[float], Tensor]:
        """`pair_odds` of one query, as a function of the angle between the fine level's anchors."""


class Adaptation:
    """Adapts nothing. No subclass changes the method, so nothing can carry over from one query to the next.

    Pyramids are the backbone's own, before any normalizer.
    """

    tunes: ClassVar[str] = "nothing"
    """What a method must have for it, in words."""

    def observe(self, pyramid: Pyramid, labels: Tensor, classes: int, shots: int) -> list[Tensor]:
        """Taps [S, h, w, D] and labels [S, H, W] of some supports → what to keep, [S, ...]. An episode has `shots`."""
        return []

    def fit(self, method: Adaptable, observed: list[Tensor]) -> list[Tensor]:
        """What was kept of all the shots, [B, K, ...] → what queries will need, [B, ...]."""
        return []

    def odds(self, method: Adaptable, prepared: PreparedSupports, pyramid: Pyramid) -> Tensor:
        """Queries' taps [N, h, w, D] → the log-odds [N, P, h', w'] that each example gives."""
        return method.pair_odds(prepared, pyramid)
