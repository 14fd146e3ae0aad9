"""Peak memory of each method at the stated limits: 100 supports or 800 tiles, 254 classes, and size 1024.

    python scripts/benchmarks/memory.py [--cases NAME ...] [--precision float32]

Each case fits and predicts in a process of its own, and its peak includes PyTorch and the support images. The backbones
are stand-ins that give maps of the real ones' shapes at little cost. It fails if a case takes more than 4 GB.
"""

import multiprocessing
import resource
import sys
import time
from concurrent.futures import ProcessPoolExecutor
from dataclasses import dataclass

import torch
import torch.nn.functional as F
import tyro
from torch import Tensor, nn

from hypercorr.adaptation import ADAPTATIONS
from hypercorr.backbone import Backbone
from hypercorr.compute import Compute
from hypercorr.errors import ModelError
from hypercorr.methods import METHODS

LIMIT_GB = 4
# Each tap's stride and channels.
DINOV2_SMALL = [(14, 384)] * 4
RESNET50 = [(8, 512)] * 4 + [(16, 1024)] * 6 + [(32, 2048)] * 3


@dataclass(frozen=True)
class Case:
    method: str
    supports: int
    classes: int
    classes_in_each: int
    size: int
    tfi: str = "none"


CASES = {
    "ridge": Case("ridge", 100, 254, 254, 392),
    "ridge-tiles": Case("ridge", 800, 254, 254, 392),
    "ridge-1024": Case("ridge", 100, 254, 254, 1024),
    "patnet": Case("patnet", 100, 254, 3, 400, "support"),
    "patnet-tiles": Case("patnet", 800, 254, 1, 400, "support"),
    "patnet-search": Case("patnet", 100, 254, 3, 400, "search"),
    "patnet-1024": Case("patnet", 2, 1, 1, 1024, "support"),
    "patnet-all-classes": Case("patnet", 100, 254, 254, 400, "support"),
    "hsnet": Case("hsnet", 40, 1, 1, 400),
    "hsnet-1024": Case("hsnet", 1, 1, 1, 1024),
    "hsnet-100": Case("hsnet", 100, 1, 1, 400),
}


class StandIn(nn.Module):
    def __init__(self, taps: list[tuple[int, int]]) -> None:
        super().__init__()
        self.strides = [stride for stride, _ in taps]
        self.mixes = nn.ModuleList(nn.Conv2d(3, channels, 1) for _, channels in taps)

    def forward(self, images: Tensor) -> list[Tensor]:
        pooled = {stride: F.avg_pool2d(images, stride, ceil_mode=True) for stride in set(self.strides)}
        return [mix(pooled[stride]).sin_() for stride, mix in zip(self.strides, self.mixes, strict=True)]


def stripes(case: Case) -> tuple[Tensor, Tensor]:
    """→ images [K, 3, H, W] and labels [K, H, W]. The stripes are thin, which is the costliest kind for ridge."""
    colours = torch.randint(256, (1 + case.classes, 3), dtype=torch.uint8)
    images = torch.empty(case.supports, 3, case.size, case.size, dtype=torch.uint8)
    labels = torch.zeros_like(images[:, 0])
    for shot in range(case.supports):
        rows = torch.linspace(0, case.size - 1, case.classes_in_each + 2)[1:-1].long()
        numbers = (shot * case.classes_in_each + torch.arange(case.classes_in_each)) % case.classes + 1
        labels[shot, rows] = numbers.byte()[:, None]
        images[shot] = colours[labels[shot].long()].permute(2, 0, 1)
    return images, labels


@torch.no_grad()
def measure(case: Case, precision: str) -> tuple[float, str]:
    """→ the peak in gigabytes, and how it ended."""
    torch.manual_seed(0)
    network = StandIn(DINOV2_SMALL if case.method == "ridge" else RESNET50)
    backbone = Backbone(network, compute=Compute.choose("cpu", precision))
    method = METHODS[case.method](backbone).eval().with_adaptation(ADAPTATIONS[case.tfi]())
    method.adjust_to_size(case.size, case.size)
    images, labels = stripes(case)
    started = time.process_time()
    try:
        method.predict(method.prepare(images[None], labels[None], case.classes), images[:1])
        outcome = "done"
    except ModelError:
        outcome = "refused"
    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * (1 if sys.platform == "darwin" else 1024)
    return peak / 1e9, f"{outcome} after {time.process_time() - started:.0f} s of CPU"


def main(cases: tuple[str, ...] = tuple(CASES), precision: str = "auto") -> None:
    peaks = []
    for name in cases:
        with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as process:
            peak, outcome = process.submit(measure, CASES[name], precision).result()
        print(f"{name:20} {peak:.2f} GB, {outcome}: {CASES[name]}", flush=True)
        peaks.append(peak)
    if max(peaks) > LIMIT_GB:
        sys.exit(f"A case took more than {LIMIT_GB} GB.")


if __name__ == "__main__":
    tyro.cli(main)
