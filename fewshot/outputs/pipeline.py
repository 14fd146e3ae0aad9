"""Queries in, the bytes of their masks and overlays out. Decoding, predicting and encoding go side by side."""

import io
import math
from collections import deque
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from itertools import groupby
from pathlib import Path
from typing import Any

import numpy as np

from episodes.errors import InputError
from episodes.files.hashing import hash_file
from episodes.files.prefetch import prefetch
from episodes.images import IntensityScale, image_shape, read_image
from fewshot.inference.legend import Legend
from fewshot.inference.prediction import Prediction
from fewshot.outputs.areas_table import area_cells

# Each worker keeps several images in memory at once, so large images get fewer workers, and the largest none.
PIXELS_FOR_ALL_WORKERS = 25_000_000
# A CPU's cores are busy with the network, whereas a GPU waits for its images.
MOST_WORKERS = {"cpu": 1, "cuda": 8}
OVERLAY_QUALITY = 90


@dataclass(frozen=True, kw_only=True)
class Predictor:
    """What writing masks needs of a few-shot segmenter or of a closed-set network."""

    legend: Legend
    stream: Callable[[Iterable[np.ndarray]], Iterator[Prediction]]
    device: str
    """Its type: cpu or cuda."""
    scale: IntensityScale | None = None
    support_label: Callable[[np.ndarray], Prediction | None] = lambda image: None


@dataclass(frozen=True)
class Segmented:
    file: Path
    image_hash: str | None
    is_support: bool
    is_unfamiliar: bool
    areas: list[list[str]]
    mask: bytes
    overlay: bytes


@dataclass(frozen=True)
class Query:
    file: Path
    image_hash: str | None
    label: Prediction | None
    """Its own, if it is a support."""


def segment_files(
    files: Sequence[Path], predictor: Predictor, on_unreadable: Callable[[InputError], None]
) -> Iterator[Segmented]:
    for workers, alike in groupby(files, key=lambda file: workers_for(file, predictor.device)):
        group = list(alike)
        # Given one image at a time, the predictor cannot read ahead either.
        for part in [group] if workers else [[file] for file in group]:
            yield from segment_group(part, predictor, on_unreadable, workers)


def workers_for(file: Path, device: str) -> int:
    try:
        return min(MOST_WORKERS[device], PIXELS_FOR_ALL_WORKERS // math.prod(image_shape(file)))
    except (InputError, ZeroDivisionError):  # It is reported when it is read.
        return MOST_WORKERS[device]


def segment_group(
    files: list[Path], predictor: Predictor, on_unreadable: Callable[[InputError], None], workers: int
) -> Iterator[Segmented]:
    in_network: deque[Query] = deque()

    def read(file: Path) -> tuple[Query, np.ndarray] | InputError:
        image_hash = hash_file(file)  # First, so that a file that changes meanwhile is done again.
        try:
            image = read_image(file, scale=predictor.scale)
        except InputError as error:
            return error
        return Query(file, image_hash, predictor.support_label(image)), image

    def admit(outcome: tuple[Query, np.ndarray] | InputError) -> np.ndarray | None:
        if isinstance(outcome, InputError):
            on_unreadable(outcome)
            return None
        in_network.append(outcome[0])
        return outcome[1]

    # A loop's variables would hold each image beside the predictor's copy of it.
    images: Any = filter(lambda image: image is not None, map(admit, prefetch(read, files, workers)))
    predicted = ((in_network.popleft(), prediction) for prediction in predictor.stream(images))
    return prefetch(lambda pair: encode(*pair), predicted, workers)


def encode(query: Query, prediction: Prediction) -> Segmented:
    result = query.label or prediction
    areas = area_cells(result.classes, result.areas, result.mask.size, result.confidence)
    result.mask_image().save(mask := io.BytesIO(), "PNG")
    return Segmented(
        query.file,
        query.image_hash,
        query.label is not None,
        bool(result.unfamiliar),
        areas,
        mask.getvalue(),
        encode_overlay(result),
    )


def encode_overlay(prediction: Prediction) -> bytes:
    prediction.overlay().save(overlay := io.BytesIO(), "JPEG", quality=OVERLAY_QUALITY)
    return overlay.getvalue()
