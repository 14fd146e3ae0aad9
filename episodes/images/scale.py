"""One intensity scale for a set of deep images, so that a value is the same grey in every slice of a series."""

from collections import Counter
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass, fields

import numpy as np

from episodes.errors import InputError
from episodes.images.decoded import Window
from episodes.images.decoding import ImageLike, decode, describe, may_be_deep, reporting_damage
from episodes.images.exposure import Exposure, Profile, is_exposed_like, measure_profile
from episodes.images.intensity import find_certain_copy_factor, find_copy_factor, find_nominal_window
from episodes.images.measurements import Measurements

NO_KNEE = 255.0
_KNEE = 192.0  # Leaves a quarter of the greys for the brightest values, and for slices that are brighter still.
_LARGEST_NUMBER = 1e150  # Far beyond any measurement, and safe to do sums with.
_MOST_SOURCES = 32
_HIGH_PERCENTILE = 75  # Of the images' brightest values, so that one slice through metal does not darken the rest.


@dataclass(frozen=True)
class IntensityScale:
    """Which values are black and white, and enough about the images behind it to tell whether another is like them."""

    black: float
    white: float
    low: float
    high: float
    median: float = 0.0
    grain: float = 0.0
    cover: float = 0.0
    """From `low` to here, the fields are those of `Exposure`."""
    knee: float = NO_KNEE
    """The grey above which values are eased towards white, and not clipped."""
    series: int = 0
    """Stands for the DICOM series that always gets this scale. 0 if there is none."""

    def __post_init__(self) -> None:
        for field in fields(self):
            value = getattr(self, field.name)
            if isinstance(value, bool) or not isinstance(value, int | float) or not abs(value) < _LARGEST_NUMBER:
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

    profile: Profile
    distinct_levels: np.ndarray
    window: Window | None
    series: int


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
    return is_exposed_like(measure_profile(measurements), scale.exposure)


def _spread_indices(count: int) -> list[int]:
    return np.linspace(0, count - 1, min(count, _MOST_SOURCES)).round().astype(int).tolist()


def _summarise(source: ImageLike) -> _Summary | None:
    """None for an image that has no part in a shared scale."""
    if not may_be_deep(source):
        return None
    with reporting_damage(describe(source)):
        measurements = Measurements.of(decode(source))
    display = measurements.display
    if not measurements.is_deep or (display.stands_alone and not display.series):
        return None
    levels = np.unique(measurements.levels)
    return _Summary(measure_profile(measurements), levels, display.window, display.series)


def _choose_members(summaries: list[_Summary]) -> list[_Summary]:
    """The images that set the scale: the largest DICOM series, or else those that are exposed alike, if most are."""
    if counts := Counter(summary.series for summary in summaries if summary.series):
        [(series, _)] = counts.most_common(1)
        return [summary for summary in summaries if summary.series == series]
    pictures = [summary for summary in summaries if summary.profile.high > summary.profile.low]
    # Copies of 8-bit pictures get their own pixels back whatever the scale, so they set it only among themselves.
    pictures = [picture for picture in pictures if not find_certain_copy_factor(picture.distinct_levels)] or pictures
    groups = [[other for other in pictures if is_exposed_like(other.profile, one.profile)] for one in pictures]
    largest = max(groups, key=len, default=[])
    return largest if len(largest) > len(pictures) / 2 else []


def _fit_scale(members: list[_Summary]) -> IntensityScale | None:
    profiles = [member.profile for member in members]
    low = min(profile.low for profile in profiles)
    high = float(np.percentile([profile.high for profile in profiles], _HIGH_PERCENTILE, method="higher"))
    window = _choose_known_window(members) or find_nominal_window(low, high)
    if window is None and low == high:
        return None
    black, white = window or (low, high)
    return IntensityScale(
        black=float(black),
        white=float(white),
        low=low,
        high=high,
        median=float(np.median([profile.median for profile in profiles])),
        grain=float(np.median([profile.grain for profile in profiles])),
        cover=float(np.median([profile.cover for profile in profiles])),
        knee=NO_KNEE if window else _KNEE,
        series=members[0].series,
    )


def _choose_known_window(members: list[_Summary]) -> Window | None:
    """The middle one of the files' own windows, or the one that gives back their 8-bit originals."""
    windows = [member.window for member in members if member.window]
    if len(windows) == len(members):
        return sorted(windows, key=lambda window: (window[1] - window[0], window[0]))[len(windows) // 2]
    factor = find_copy_factor(np.concatenate([member.distinct_levels for member in members]))
    return (0, 255 * factor) if factor else None
