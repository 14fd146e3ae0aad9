"""The images that a checkpoint was trained on, so that no score is taken on them."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field, replace
from itertools import compress
from pathlib import Path

import msgspec
import numpy as np
import torch

from episodes.catalog import open_closed_set, open_dataset
from episodes.dataset import Sample
from episodes.errors import InputError
from episodes.fingerprints import LENGTH, find_copies, take_fingerprints
from episodes.label_options import LabelOptions
from episodes.readers.custom import CUSTOM
from fewshot.checkpoints.file import Checkpoint
from fewshot.runs.console import say

TENSOR, SECTION = "seen.fingerprints", "seen"


class SeenSources(msgspec.Struct):
    """The header's section."""

    benchmarks: list[str]


@dataclass(frozen=True)
class Seen:
    benchmarks: frozenset[str] = frozenset()
    """The data sets that the images came from."""
    fingerprints: np.ndarray = field(default_factory=lambda: np.zeros((0, LENGTH), np.float16))

    @classmethod
    def of(cls, benchmark: str, images: Sequence[Sample]) -> "Seen":
        return cls(frozenset([benchmark]), take_fingerprints(images))

    def among(self, benchmark: str, images: Sequence[Sample]) -> set[str]:
        """The ids of those `images` that were trained on. None is decoded if there can be none."""
        if not len(self.fingerprints) or not may_overlap(self.benchmarks, [benchmark]):
            return set()
        is_copy = find_copies(take_fingerprints(images), self.fingerprints)
        return {image.id for image in compress(images, is_copy)}

    def attach(self, checkpoint: Checkpoint) -> Checkpoint:
        tensors = checkpoint.tensors | {TENSOR: torch.from_numpy(self.fingerprints)}
        sections = checkpoint.sections | {SECTION: {"benchmarks": sorted(self.benchmarks)}}
        return replace(checkpoint, tensors=tensors, sections=sections)


def unite(parts: Iterable[Seen]) -> Seen:
    parts = [Seen(), *parts]
    benchmarks = frozenset(name for part in parts for name in part.benchmarks)
    return Seen(benchmarks, np.unique(np.concatenate([part.fingerprints for part in parts]), axis=0))


def may_overlap(sources: Iterable[str], targets: Iterable[str]) -> bool:
    """Public benchmarks share no images with each other, but one's own data can hold any."""
    sources, targets = set(sources), set(targets)
    return CUSTOM in sources | targets or bool(sources & targets)


def read_seen(checkpoint: Checkpoint, path: Path, targets: Iterable[str] = (CUSTOM,)) -> Seen:
    """What the checkpoint at `path` was trained on, at least as far as it may be among the `targets` benchmarks."""
    if TENSOR not in checkpoint.tensors:
        return _from_training_data(checkpoint, path, targets)
    damaged = InputError(f"{path} has a damaged record of the images that it was trained on. Copy it again.")
    fingerprints = checkpoint.tensors[TENSOR]
    if fingerprints.dtype != torch.float16 or fingerprints.shape[1:] != (LENGTH,):
        raise damaged
    try:
        sources = msgspec.convert(checkpoint.sections.get(SECTION, {"benchmarks": [CUSTOM]}), SeenSources)
    except msgspec.ValidationError as error:
        raise damaged from error
    return Seen(frozenset(sources.benchmarks), fingerprints.numpy())


def _from_training_data(checkpoint: Checkpoint, path: Path, targets: Iterable[str]) -> Seen:
    """A checkpoint without fingerprints still says where its data lay."""
    settings = checkpoint.training_settings
    if not settings or not checkpoint.sections["training"]["step"]:
        return Seen()
    benchmark, datapath = settings["benchmark"] or CUSTOM, Path(settings["datapath"])
    # Training records a whole path. A shipped head has none.
    if not datapath.is_absolute() or not may_overlap([benchmark], targets):
        return Seen()
    options = LabelOptions(ignore_index=settings["ignore_index"])
    try:
        images: Sequence[Sample]
        if checkpoint.architecture.closed_set:
            images = open_closed_set(datapath, "train", benchmark, options).samples
        else:
            samples = open_dataset(benchmark, datapath, "train", settings["fold"], options).samples
            images = [sample for sample in samples if sample.classes]
        return Seen.of(benchmark, images)
    except (InputError, OSError):
        say(
            f"{path} does not record which images it was trained on, and they cannot be read from {datapath}. "
            "Scores on any of them will be too high; put the data back there to have them recognised."
        )
        return Seen()
