"""Fit ISW's masks, in an episodic model or an ordinary network, on one process or several."""

from collections.abc import Callable, Iterable
from itertools import islice

import torch
from torch import Tensor, distributed, nn

from hypercorr.errors import ModelError
from hypercorr.normalizers.base import Normalizer, normalizers_in
from hypercorr.normalizers.inspection import Run, observing
from hypercorr.normalizers.isw import ISW
from hypercorr.normalizers.statistics import block_covariance
from hypercorr.normalizers.style_jitter import jitter_style


def unfitted(network: nn.Module) -> list[ISW]:
    return [place for place in normalizers_in(network).values() if isinstance(place, ISW) and not place.fitted]


def needs_masks(network: nn.Module) -> bool:
    """Whether `fit_masks` has anything to do."""
    return bool(unfitted(network))


def fit_masks(network: nn.Module, run: Run, images: Callable[[int], Iterable[Tensor]], passes: int, seed: int) -> None:
    """Keep in each unfitted ISW's mask the covariances that react to `jitter_style` in every one of `passes` passes.

    `images(pass_index)` yields uint8 source batches [B, 3, H, W], and `run` takes one through the network. Every
    process must be given the same batches, and takes its own share. An interrupted fit goes on from its last full pass.
    """
    places = unfitted(network)
    if not places:
        return
    if passes < 1:
        raise ModelError(f"ISW needs at least one pass to fit its masks, not {passes}.")
    shared = distributed.is_available() and distributed.is_initialized()
    rank, processes = (distributed.get_rank(), distributed.get_world_size()) if shared else (0, 1)
    for pass_index in range(min(int(place.passes) for place in places), passes):
        for place in places:
            place.begin_pass()
        for index, batch in islice(enumerate(images(pass_index)), rank, None, processes):
            clean = measure(network, places, run, batch)
            for place, altered in measure(network, places, run, jitter_style(batch, seed, pass_index, index)).items():
                place.compare(clean[place], altered)
        if shared:
            for place in places:
                distributed.all_reduce(place.variance_sum)
                distributed.all_reduce(place.images)
        if not all(place.images for place in places):
            raise ModelError("No image reached ISW while its masks were fitted. Give it source images.")
        for place in places:
            place.end_pass()
    for place in places:
        place.fitted.fill_(True)


def measure(network: nn.Module, places: list[ISW], run: Run, batch: Tensor) -> dict[ISW, Tensor]:
    """batch [B, 3, H, W] → the covariances [B, blocks, width, width] at each place. `run` may split the batch."""
    parts: dict[ISW, list[Tensor]] = {}

    def keep(place: Normalizer, x: Tensor, z: Tensor) -> None:
        if isinstance(place, ISW) and place in places:
            parts.setdefault(place, []).append(block_covariance(z.float(), place.width))

    with observing(network, keep):
        run(batch)
    return {place: torch.cat(each) for place, each in parts.items()}
