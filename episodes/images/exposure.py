"""Telling another slice of a series from a picture that was exposed differently.

A change of exposure scales all of a picture, its fine texture included. Slices of a series differ in what they hold:
an end slice has little but background, and one through bone or a lesion has a bright part beside the usual tissue.
"""

from dataclasses import dataclass

import numpy as np

from episodes.images.intensity import find_missing, find_range, sample_evenly
from episodes.images.measurements import Measurements

# Gains are the height of an image's brightest values over that of the reference's.
_DIMMEST_SIMILAR, _BRIGHTEST_SIMILAR = 0.5, 1.4  # Between these gains, one window shows both images well.
_PLAUSIBLE_GAIN = 5  # Up to this factor either way, other content may explain the difference.
_LIT = 0.2  # What lies this far up a range is not background.
_MARGIN = 0.25  # How far outside the reference's range, as a share of it, the bulk of a similar image may lie.
_FLOOR_MARGIN = 0.1  # The same for its darkest values, which depend less on what it shows.
_SAME = 1.5  # The factor within which two grains, or two medians, count as the same.
_MOST_HIGHLIGHTS = 0.5  # Of the lit pixels.
_NOISE_HEIGHT = 3  # In grains. The median of pure noise lies about this far above its darkest values.
_QUIETEST_BACKGROUND = 1 / 6  # Empty space has less grain than tissue, but not far less.
_NEARLY_EMPTY = 1 / 5  # Of the share that is lit in the reference.
_NOISE_CORRELATION = 0.25  # Neighbours in any real picture are more alike than this.
_NEIGHBOUR = 2  # Pixels apart. Scanners interpolate, so even noise is alike in adjacent ones.
_LEAST_TEXTURED = 0.05  # Where fewer neighbours differ, the differences are edges and not grain.


@dataclass(frozen=True)
class Exposure:
    """What an image is compared with."""

    low: float
    high: float
    median: float
    grain: float
    """The usual difference between neighbouring pixels."""
    cover: float
    """The share of the pixels that are not background."""


@dataclass(frozen=True)
class Profile(Exposure):
    """An image's exposure, with the detail that is needed to compare it."""

    levels: np.ndarray
    is_noise: bool


def measure_profile(measurements: Measurements) -> Profile:
    levels = measurements.levels.astype(float)
    low, high = find_range(levels)
    cover = float(np.mean(levels > low + _LIT * (high - low)))
    steps = _sample_steps(measurements, low, high)
    changes = steps[steps > 0]
    grain = float(np.median(changes)) if changes.size > _LEAST_TEXTURED * steps.size else 0.0
    # The mean squared step is twice the variance, times one minus the correlation of neighbours.
    is_noise = bool(grain and np.mean(steps**2) > 2 * levels.clip(low, high).var() * (1 - _NOISE_CORRELATION))
    return Profile(low, high, float(np.median(levels)), grain, cover, levels, is_noise)


def is_exposed_like(image: Profile, reference: Exposure) -> bool:
    span = reference.high - reference.low
    if image.low == image.high or not span:
        return image.low == image.high  # A blank has no exposure of its own.
    if not reference.low - _MARGIN * span <= image.median <= reference.high + _MARGIN * span:
        return False
    gain = (image.high - reference.low) / span
    if _has_shifted(gain - 1, (image.low - reference.low) / span):
        return False
    if gain > _BRIGHTEST_SIMILAR:
        return _has_bright_part(image, reference, gain)
    if gain < _DIMMEST_SIMILAR:
        return _is_background(image, reference) or _lacks_bright_part(image, reference, gain)
    return True


def _has_shifted(top_shift: float, floor_shift: float) -> bool:
    """Whether the darkest and the brightest values have moved the same way. In a series, the background stays."""
    return top_shift * floor_shift > 0 and abs(top_shift) > _MARGIN and abs(floor_shift) > _FLOOR_MARGIN


def _has_bright_part(image: Profile, reference: Exposure, gain: float) -> bool:
    """Whether only some of the image is brighter, while the rest is as in the reference."""
    if gain <= _PLAUSIBLE_GAIN and image.grain <= _SAME * reference.grain:
        return True
    lit = image.levels[image.levels > reference.low + _LIT * (reference.high - reference.low)]
    bulk_stays = image.median - reference.low <= _SAME * (reference.median - reference.low) + reference.grain
    return bool(bulk_stays and np.mean(lit > reference.high) < _MOST_HIGHLIGHTS)


def _lacks_bright_part(image: Profile, reference: Exposure, gain: float) -> bool:
    """Whether only the reference's highlights are missing, while the rest is as bright as there."""
    if gain < 1 / _PLAUSIBLE_GAIN:
        return False
    bulk = reference.median - reference.low
    if bulk > _NOISE_HEIGHT * reference.grain:
        return image.median - reference.low >= bulk / _SAME
    # The median is only background, so go by whether the rest stands out more without the highlights.
    return image.cover > _SAME * reference.cover or (image.grain > 0 and image.grain >= reference.grain / _SAME)


def _is_background(image: Profile, reference: Exposure) -> bool:
    """Whether a dark image is all or nearly all empty space, rather than a whole picture in poor light."""
    if 0 < image.grain < _QUIETEST_BACKGROUND * reference.grain:
        return False
    return image.is_noise or image.cover < _NEARLY_EMPTY * reference.cover


def _sample_steps(measurements: Measurements, low: float, high: float) -> np.ndarray:
    """A flat sample of the absolute differences between measured pixels and their neighbours, without strays."""
    left = sample_evenly(measurements.values[:, :-_NEIGHBOUR])
    right = sample_evenly(measurements.values[:, _NEIGHBOUR:])
    measured = ~(find_missing(left, measurements.no_data) | find_missing(right, measurements.no_data))
    return np.abs(left[measured].astype(float).clip(low, high) - right[measured].astype(float).clip(low, high))
