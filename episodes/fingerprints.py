"""Recognising an image by what it shows, after it has been moved, renamed, resized or encoded again.

A fingerprint is 48 numbers: the image's mean colour, and 45 fixed random mixtures of its coarse pattern. That is far
too little to draw the picture from. Checkpoints store fingerprints, so the way they are made must never change.
"""

from collections.abc import Sequence
from functools import cache

import numpy as np

from episodes.annotations.base import AnnotatedSample
from episodes.dataset import Sample
from episodes.files.threads import in_threads

LENGTH = 48
SIDE = 32
# Cosines of up to this many half waves across the image. Finer ones do not survive a small pack.
BANDS = 11
# Brightness, then two colour differences, which count less because JPEG keeps them less well.
CHANNELS = np.array([[0.299, 0.587, 0.114], [0.21, -0.176, -0.034], [-0.09, -0.176, 0.266]])
# The strength of a band that holds only rounding and JPEG noise.
NOISE = 4
# Unrelated images are about 1 apart, and two X-rays at least 0.2. Resizing or JPEG moves an image by under 0.06.
FARTHEST_COPY = 0.07
# Even frames from a camera that stands still differ by more than this.
CERTAIN_COPY = 0.01


def take_fingerprints(images: Sequence[Sample]) -> np.ndarray:
    """→ [images, LENGTH] float16"""
    taken = in_threads(lambda image: take_fingerprint(_read_small(image)), images, "Taking fingerprints")
    return np.array(list(taken), np.float16).reshape(-1, LENGTH)


def take_fingerprint(image: np.ndarray) -> np.ndarray:
    """SIDE×SIDE×3 uint8 → [LENGTH]"""
    frequencies = np.arange(BANDS + 1)
    cosines = np.cos(np.pi * np.outer(frequencies, np.arange(SIDE) + 0.5) / SIDE) * np.sqrt(2 / SIDE)
    spectrum = cosines @ (image @ CHANNELS.T).transpose(2, 0, 1) @ cosines.T
    band_of = np.ceil(np.hypot(frequencies[:, None], frequencies))
    bands = [spectrum[:, band_of == band].ravel() for band in frequencies[1:]]
    # Resizing weakens a whole band alike, so each is scaled to the same strength.
    pattern = np.concatenate([band / np.hypot(np.linalg.norm(band), NOISE) for band in bands]) / np.sqrt(BANDS)
    return np.concatenate([image.mean(axis=(0, 1)) / 255, _draw_mixtures(len(pattern)) @ pattern])


def find_copies(fingerprints: np.ndarray, known: np.ndarray) -> np.ndarray:
    """Whether each of `fingerprints` is of a `known` image.

    A known image claims only its best matches, so the frames beside it in a video are not taken for it.
    """
    from scipy.spatial import KDTree  # It is slow to import, and most commands compare no images.

    tree, is_copy = KDTree(fingerprints), np.zeros(len(fingerprints), bool)
    nearest, _ = tree.query(known, distance_upper_bound=FARTHEST_COPY)
    found = np.isfinite(nearest)
    reach = np.clip(1.5 * nearest[found], CERTAIN_COPY, FARTHEST_COPY)
    for position, radius in zip(known[found], reach, strict=True):
        is_copy[tree.query_ball_point(position, radius)] = True
    return is_copy


def _read_small(image: Sample) -> np.ndarray:
    return image.read_picture(SIDE) if isinstance(image, AnnotatedSample) else image.read(SIDE)[0]


@cache
def _draw_mixtures(inputs: int) -> np.ndarray:
    """They keep distances about as they are. Unlike NumPy's newer generators, this one's stream is frozen."""
    count = LENGTH - 3
    return np.random.RandomState(0).standard_normal((count, inputs)) / np.sqrt(count)
