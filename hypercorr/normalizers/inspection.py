"""Watch what passes through a network's normalizers."""

from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from functools import partial

import torch
from torch import Tensor, nn

from hypercorr.normalizers.base import Normalizer, normalizers_in
from hypercorr.normalizers.isw import ISW
from hypercorr.normalizers.pyramid import PyramidNormalizer
from hypercorr.normalizers.statistics import block_covariance, instance_norm

Run = Callable[[Tensor], object]


@dataclass(frozen=True)
class Covariances:
    """One place's mean |covariance| as diagonal blocks [blocks, width, width]. `torch.block_diag` joins them."""

    name: str
    before: Tensor
    """Of the input. In an episode this is the backbone's tap, before the adapter."""
    after: Tensor
    """Of the output, before its ReLU."""
    mask: Tensor | None
    """The pairs that a fitted ISW penalises."""


@contextmanager
def observing(network: nn.Module, observer: Callable[[Normalizer, Tensor, Tensor], None]) -> Iterator[None]:
    """Show `observer` each normalizer with its input and output, in eval mode and without gradients."""
    with ExitStack() as stack, torch.no_grad():
        for module in network.modules():
            stack.callback(setattr, module, "training", module.training)
        for place in normalizers_in(network).values():
            stack.callback(setattr, place, "observer", place.observer)
            place.observer = partial(observer, place)
        network.eval()
        yield


def covariances(
    network: nn.Module, run: Run, batches: Iterable[Tensor], standardize: bool = False
) -> list[Covariances]:
    """Measure every place that `run` takes the uint8 batches [B, 3, H, W] through.

    `standardize` gives correlations instead, which puts `before` and `after` on one scale.
    """
    sums: dict[Normalizer, Tensor] = {}
    images: dict[Normalizer, int] = defaultdict(int)
    taps: list[Tensor] = []

    def measure(place: Normalizer, x: Tensor, y: Tensor) -> None:
        sides = (side.float() for side in (taps.pop() if taps else x, y))
        centred = (instance_norm(side) if standardize else side - side.mean((2, 3), keepdim=True) for side in sides)
        both = torch.stack([block_covariance(side, place.place.block).abs().sum(dim=0) for side in centred])
        sums[place] = both + sums.get(place, 0)
        images[place] += len(x)

    with observing(network, measure), ExitStack() as hooks:
        for pyramid in (module for module in network.modules() if isinstance(module, PyramidNormalizer)):
            for adapter in pyramid.adapters.values():
                hooks.enter_context(adapter.register_forward_pre_hook(lambda _, inputs: taps.extend(inputs)))
        for batch in batches:
            run(batch)

    measured = []
    for name, place in normalizers_in(network).items():
        if place in sums:
            before, after = (sums[place] / images[place]).cpu()
            mask = place.mask.to("cpu", copy=True) if isinstance(place, ISW) and place.fitted else None
            measured.append(Covariances(name, before, after, mask))
    return measured
