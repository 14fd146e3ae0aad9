"""One intensity scale for a set of deep images, so that a value is the same grey in every slice of a series."""

import math
from collections import Counter
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass, fields

import numpy as np

from episodes.errors import InputError
from episodes.images.decoded import Window
from episodes.images.decoding import ImageLike, decode, may_be_deep, reporting_damage
from episodes.images.exposure import Exposure, is_exposed_like, measure_exposure
from episodes.images.intensity import find_certain_copy_factor, find_copy_factor, find_nominal_window
from episodes.images.measurements import Measurements

NO_KNEE = 255.0
_KNEE = 192.0  # Leaves a quarter of the greys for the brightest values, and for slices that are brighter still.
_MOST_SOURCES = 32
_LEAST_AGREEMENT = 2 / 3  # If fewer of the images are exposed alike, they are no series.


@dataclass(frozen=True)
class IntensityScale:
    """Which values are black and white, and enough about the images behind it to tell whether another is like them."""

    black: float
    white: float
    low: float
    high: float
    knee: float = NO_KNEE
    """The grey above which values are eased towards white, and not clipped."""
    series: int = 0
    """Stands for the DICOM series that always gets this scale. 0 if there is none."""

    def __post_init__(self) -> None:
        for field in fields(self):
            value = getattr(self, field.name)
            if isinstance(value, bool) or not isinstance(value, int | float) or not abs(value) < 1e300:
                raise ValueError(f"An intensity scale's {field.name} must be a finite number, not {value!r}.")
        if self.black >= self.white or self.low > self.high:
            raise ValueError("An intensity scale's black must be under its white, and its low not over its high.")
        if not 0 <= self.knee <= NO_KNEE:
            raise ValueError(f"An intensity scale's knee must be from 0 to 255, not {self.knee}.")

    @property
    def exposure(self) -> Exposure:
        return Exposure(**{field.name: getattr(self, field.name) for field in fields(Exposure)})


@dataclass(frozen=True)
class _Summary:
    """What is kept of one image while the scale is worked out."""

    exposure: Exposure
    distinct_levels: np.ndarray
    window: Window | None
    series: int
    stands_alone: bool


def shared_scale(sources: Sequence[ImageLike]) -> IntensityScale | None:
    """The scale to pass to `read_image` for these images, and for any that are compared with them.

    None if there is nothing to share: no image is deep, or their exposures differ so that each needs its own range.
    Only an even sample of a long list is looked at, and files that cannot be read are passed over.
    """
    summaries = []
    for index in _spread_indices(len(sources)):
        with suppress(InputError):
            if summary := _summarise(sources[index]):
                summaries.append(summary)
    members = _choose_members(summaries)
    return _fit_scale(members) if members else None


def applies_to(scale: IntensityScale, measurements: Measurements) -> bool:
    """Whether an image is shown on the shared scale, and not by its own range."""
    display = measurements.display
    if not measurements.is_deep:
        return False
    if display.series and display.series == scale.series:
        return True
    if display.stands_alone or find_certain_copy_factor(measurements.levels):
        return False
    return is_exposed_like(measure_exposure(measurements), scale.exposure)


def _spread_indices(count: int) -> list[int]:
    return np.linspace(0, count - 1, min(count, _MOST_SOURCES)).round().astype(int).tolist()


def _summarise(source: ImageLike) -> _Summary | None:
    """None for an image that has no part in a shared scale."""
    if not may_be_deep(source):
        return None
    with reporting_damage(source if isinstance(source, str) else "The image"):
        measurements = Measurements.of(decode(source))
    display = measurements.display
    if not measurements.is_deep or (display.stands_alone and not display.series):
        return None
    levels = np.unique(measurements.levels)
    return _Summary(measure_exposure(measurements), levels, display.window, display.series, display.stands_alone)


def _choose_members(summaries: list[_Summary]) -> list[_Summary]:
    """The images that set the scale: the largest DICOM series, or else those that are exposed alike, if most are."""
    if counts := Counter(summary.series for summary in summaries if summary.series):
        [(series, _)] = counts.most_common(1)
        return [summary for summary in summaries if summary.series == series]
    pictures = [summary for summary in summaries if summary.exposure.high > summary.exposure.low]
    groups = [[other for other in pictures if is_exposed_like(other.exposure, one.exposure)] for one in pictures]
    largest = max(groups, key=len, default=[])
    return largest if len(largest) >= math.ceil(_LEAST_AGREEMENT * len(pictures)) else []


def _fit_scale(members: list[_Summary]) -> IntensityScale | None:
    low = min(member.exposure.low for member in members)
    high = max(member.exposure.high for member in members)
    window = _choose_known_window(members) or find_nominal_window(low, high)
    if window is None and low == high:
        return None
    black, white = window or (low, high)
    return IntensityScale(float(black), float(white), low, high, NO_KNEE if window else _KNEE, members[0].series)


def _choose_known_window(members: list[_Summary]) -> Window | None:
    """The middle one of the files' own windows, or the one that gives back their 8-bit originals."""
    if windows := [member.window for member in members if member.window]:
        return sorted(windows, key=lambda window: (window[1] - window[0], window[0]))[len(windows) // 2]
    factor = find_copy_factor(np.concatenate([member.distinct_levels for member in members]))
    return (0, 255 * factor) if factor else None
