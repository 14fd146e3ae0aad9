"""The one interface of a normalizer, in an episode or in an ordinary network."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from typing import ClassVar

from torch import Tensor, nn

from hypercorr.normalizers.losses import Losses
from hypercorr.precision import computing_in

WIDEST_EPISODIC_BLOCK = 64  # A covariance's cost grows with the square of its width.


@dataclass(frozen=True)
class Place:
    """Where a normalizer sits. An episode's tap has no fixed classes; an ordinary network has."""

    channels: int
    classes: int = 0
    chosen: tuple[int, ...] = ()
    """The classes that SAN and SAW treat."""

    @property
    def episodic(self) -> bool:
        return not self.classes

    @property
    def block(self) -> int:
        """How many neighbouring channels share a covariance matrix. Taps are too wide to afford the full one."""
        return self.channels // -(-self.channels // WIDEST_EPISODIC_BLOCK) if self.episodic else self.channels


class Normalizer(nn.Module, ABC):
    """Takes features from before a ReLU, and ends with that ReLU. A subclass needs only `normalize`.

    No method may modify its input, or let one image or `labels` affect another image's or any features.
    """

    replaces_stem_norm: ClassVar[bool] = False
    """Whether it also takes the place of a ResNet's first BatchNorm, besides ending stages 1 and 2."""

    def __init__(self, place: Place) -> None:
        super().__init__()
        self.place = place
        self.activation: nn.Module = nn.ReLU()
        self.losses: Losses | None = None
        self.labels: Tensor | None = None
        """While `recording`, the labels [B, H, W] of the images in hand, if there are any."""
        self.observer: Callable[[Tensor, Tensor], None] | None = None
        """Is shown each input, and each output before its ReLU."""

    @abstractmethod
    def normalize(self, x: Tensor) -> Tensor:
        """x [B, C, h, w] → the same shape, before the ReLU."""

    def normalize_support(self, x: Tensor, regions: Tensor) -> tuple[Tensor, list[Tensor]]:
        """x [B, C, h, w], regions [B, 1 + classes, h·w] of 0 and 1 → features, and tensors [B, ...] for the queries."""
        return self.normalize(x), []

    def normalize_query(self, x: Tensor, context: Sequence[Tensor]) -> Tensor:
        """x [N, C, h, w]; `context` is the supports' tensors summed over each episode's shots, [N or 1, ...]."""
        return self.normalize(x)

    @property
    def recording(self) -> bool:
        """Whether losses are wanted. Ask before computing one."""
        return self.training and self.losses is not None

    def add_loss(self, name: str, value: Tensor, weight: float, count: Tensor | int = 1) -> None:
        """Record an unweighted scalar, a mean over `count` images or pixels."""
        if self.training and self.losses is not None:
            self.losses.add(self, name, value, weight, count)

    def forward(self, x: Tensor, context: Sequence[Tensor] | None = None) -> Tensor:
        """An ordinary network's features [B, C, h, w] or, given a context, an episode's queries."""
        self.labels = self.losses.next_labels(self, x) if self.training and self.losses is not None else None
        with computing_in(x.dtype, x.device):
            return self.finish(x, self.normalize(x) if context is None else self.normalize_query(x, context))

    def support(self, x: Tensor, regions: Tensor) -> tuple[Tensor, list[Tensor]]:
        """`normalize_support`, and the ReLU."""
        with computing_in(x.dtype, x.device):
            y, context = self.normalize_support(x, regions)
        return self.finish(x, y), context

    def finish(self, x: Tensor, y: Tensor) -> Tensor:
        self.labels = None
        if self.observer is not None:
            self.observer(x, y)
        return self.activation(y.to(x.dtype))


Factory = Callable[[Place], Normalizer]


def by_use(ordinary: Factory, episodic: Factory) -> Factory:
    """One name for a normalizer that learns its classes in a network, and reads them from supports in an episode."""
    return lambda place: (episodic if place.episodic else ordinary)(place)


def normalizers_in(network: nn.Module) -> dict[str, Normalizer]:
    return {name: module for name, module in network.named_modules() if isinstance(module, Normalizer)}


@contextmanager
def record_losses(network: nn.Module, labels: Tensor | None = None) -> Iterator[Losses]:
    """Have the normalizers in training mode compute their losses.

    labels [N, H, W] belong to the queries, or to an ordinary network's images. A value that is no class is ignored.
    """
    losses = Losses(labels)
    earlier = {place: place.losses for place in normalizers_in(network).values()}
    for place in earlier:
        place.losses = losses
    try:
        yield losses
    finally:
        for place, outer in earlier.items():
            place.losses = outer
