"""One intensity scale for a set of deep images, so that a value is the same grey in every slice of a series."""

from collections.abc import Sequence
from contextlib import suppress
from dataclasses import asdict, astuple, dataclass
from typing import NamedTuple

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


class Ramp(NamedTuple):
    """How values become greys."""

    black: float
    white: float
    knee: float = NO_KNEE
    """The grey above which values are eased towards white, and not clipped."""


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
    series: tuple[tuple[int, float, float, float], ...] = ()
    """The id, black, white and knee of each DICOM series that was seen. All its slices get these."""

    def __post_init__(self) -> None:
        try:
            rows = tuple((number, black, white, knee) for number, black, white, knee in self.series)
        except (TypeError, ValueError) as error:
            raise ValueError("An intensity scale's series must be rows of four numbers.") from error
        object.__setattr__(self, "series", rows)  # JSON gives lists, which cannot be hashed.
        for row in [(self.black, self.white, self.knee, *astuple(self.exposure)), *rows]:
            if not all(_is_number(value) for value in row):
                raise ValueError(f"An intensity scale must hold only finite numbers, not {row}.")
        for black, white, knee in [self.ramp, *(row[1:] for row in rows)]:
            if black >= white or not 0 <= knee <= NO_KNEE:
                raise ValueError("An intensity scale's black must be under its white, and its knee from 0 to 255.")
        if self.low > self.high:
            raise ValueError("An intensity scale's low must not be over its high.")

    @property
    def exposure(self) -> Exposure:
        return Exposure(self.low, self.high, self.median, self.grain, self.cover)

    @property
    def ramp(self) -> Ramp:
        return Ramp(self.black, self.white, self.knee)


@dataclass(frozen=True)
class _Summary:
    """What is kept of one image while the scale is worked out."""

    profile: Profile
    distinct_levels: np.ndarray
    window: Window | None
    series: int


def shared_scale(sources: Sequence[ImageLike]) -> IntensityScale | None:
    """The scale to pass to `read_image` for these images, and for any that are compared with them.

    None if there is nothing to share: no image is deep, or all are blank or radiographs. Only an even sample of a
    long list is looked at, and files that cannot be read are passed over.
    """
    summaries = []
    for index in _spread_indices(len(sources)):
        with suppress(InputError):
            if summary := _summarise(sources[index]):
                summaries.append(summary)
    members = _find_largest_group(summaries)
    if not members:
        return None
    series = []
    for number in sorted({summary.series for summary in summaries} - {0}):
        series.append((number, *_fit_ramp([summary for summary in summaries if summary.series == number])))
    return IntensityScale(**_fit_ramp(members)._asdict(), **asdict(_pool_exposures(members)), series=tuple(series))


def choose_ramp(scale: IntensityScale | None, measurements: Measurements) -> Ramp:
    """The scale's ramp if it applies to the image, and otherwise the image's own."""
    if scale is None or not applies_to(scale, measurements):
        return Ramp(*measurements.choose_own_window())
    return _find_series_ramp(scale, measurements) or scale.ramp


def applies_to(scale: IntensityScale, measurements: Measurements) -> bool:
    """Whether an image is shown on the shared scale, and not by its own range."""
    if not measurements.is_deep:
        return False
    if _find_series_ramp(scale, measurements):
        return True
    if measurements.display.stands_alone or find_certain_copy_factor(measurements.levels):
        return False
    return is_exposed_like(measure_profile(measurements), scale.exposure)


def _find_series_ramp(scale: IntensityScale, measurements: Measurements) -> Ramp | None:
    for number, black, white, knee in scale.series:
        if number == measurements.display.series:
            return Ramp(black, white, knee)
    return None


def _is_number(value: object) -> bool:
    return isinstance(value, int | float) and not isinstance(value, bool) and abs(value) < _LARGEST_NUMBER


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
    profile = measure_profile(measurements)
    if profile.low == profile.high:
        return None
    return _Summary(profile, np.unique(measurements.levels), display.window, display.series)


def _find_largest_group(summaries: list[_Summary]) -> list[_Summary]:
    """The most images that are exposed like one of them."""
    # Copies of 8-bit pictures get their own pixels back whatever the scale, so they set it only among themselves.
    pictures = [summary for summary in summaries if not find_certain_copy_factor(summary.distinct_levels)] or summaries
    groups = [[other for other in pictures if is_exposed_like(other.profile, one.profile)] for one in pictures]
    return max(groups, key=len, default=[])


def _pool_exposures(members: list[_Summary]) -> Exposure:
    profiles = [member.profile for member in members]
    return Exposure(
        low=min(profile.low for profile in profiles),
        high=float(np.percentile([profile.high for profile in profiles], _HIGH_PERCENTILE, method="higher")),
        median=float(np.median([profile.median for profile in profiles])),
        grain=float(np.median([profile.grain for profile in profiles])),
        cover=float(np.median([profile.cover for profile in profiles])),
    )


def _fit_ramp(members: list[_Summary]) -> Ramp:
    pooled = _pool_exposures(members)
    if window := _choose_known_window(members) or find_nominal_window(pooled.low, pooled.high):
        return Ramp(float(window[0]), float(window[1]))
    return Ramp(pooled.low, pooled.high, _KNEE)


def _choose_known_window(members: list[_Summary]) -> Window | None:
    """The middle one of the files' own windows, or the one that gives back their 8-bit originals."""
    windows = [member.window for member in members if member.window]
    if len(windows) == len(members):
        return sorted(windows, key=lambda window: (window[1] - window[0], window[0]))[len(windows) // 2]
    factor = find_copy_factor(np.concatenate([member.distinct_levels for member in members]))
    return (0, 255 * factor) if factor else None
