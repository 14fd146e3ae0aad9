"""The images that a segmenter is given: one or many, decoded ahead of the model in bounded memory."""

import math
import os
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from dataclasses import dataclass
from typing import Any

import numpy as np
from PIL import Image
from torch import Tensor

from episodes.errors import InputError
from episodes.images import ImageLike, image_shape

# What may be decoded ahead, and what one batch may hold: 200 MB each. A larger image is read and segmented alone.
PIXELS_IN_HAND = 64_000_000
MOST_CHANNELS = 4


@dataclass(frozen=True)
class DecodedQuery:
    image: np.ndarray
    """H×W×3 uint8"""
    view: Tensor
    """The image resized for the model."""


def is_one_image(source: object) -> bool:
    """An array of three axes is one image if either end could be channels, and else a stack of grey ones."""
    if isinstance(source, np.ndarray | Tensor):
        return source.ndim < 3 or (source.ndim == 3 and min(source.shape[0], source.shape[2]) <= MOST_CHANNELS)
    return isinstance(source, str | os.PathLike | Image.Image) or not isinstance(source, Iterable)


def as_many(images: Any) -> Iterable[ImageLike]:
    return [images] if is_one_image(images) else images


def read_ahead(
    read: Callable[[ImageLike], DecodedQuery], sources: Iterable[ImageLike], workers: int
) -> Iterator[DecodedQuery]:
    """`map(read, sources)` in threads, ahead by at most two images for each worker and `PIXELS_IN_HAND`."""
    pending: deque[Future[DecodedQuery]] = deque()
    pixels: deque[int] = deque()

    def take_oldest() -> DecodedQuery:
        pixels.popleft()
        return pending.popleft().result()

    pool = ThreadPoolExecutor(workers)
    try:
        for source in sources:
            needed = count_pixels(source)
            while pending and sum(pixels) + needed > PIXELS_IN_HAND:
                yield take_oldest()
            if needed > PIXELS_IN_HAND:
                # Memory that another thread has freed is not reused by this one. An array makes way for its copy.
                source = (query := read(source)).image
                yield query
                del query
            else:
                pending.append(pool.submit(read, source))
                pixels.append(needed)
            del source  # It may be a large array, and must not outlive its prediction.
            if len(pending) > 2 * workers:
                yield take_oldest()
        while pending:
            yield take_oldest()
    finally:
        pool.shutdown(cancel_futures=True)


def take_batch(queries: Iterator[DecodedQuery], most: int) -> list[DecodedQuery]:
    """The next `most` queries, or fewer once they pass `PIXELS_IN_HAND`."""
    batch, pixels = [], 0
    for query in queries:
        batch.append(query)
        pixels += count_pixels(query.image)
        if len(batch) == most or pixels > PIXELS_IN_HAND:
            break
    return batch


def count_pixels(source: object) -> int:
    """Without decoding. What cannot be read counts as none, and is refused when its turn comes."""
    if isinstance(source, Image.Image):
        return source.height * source.width
    if isinstance(source, np.ndarray | Tensor):
        return math.prod(sorted(source.shape)[-2:])
    try:
        return math.prod(image_shape(source)) if isinstance(source, str | os.PathLike) else 0
    except InputError:
        return 0
