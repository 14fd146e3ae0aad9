"""Telling another slice of a series from a picture that was exposed differently."""

from dataclasses import dataclass

from episodes.images.intensity import find_range
from episodes.images.measurements import Measurements


@dataclass(frozen=True)
class Exposure:
    low: float
    high: float


def measure_exposure(measurements: Measurements) -> Exposure:
    return Exposure(*find_range(measurements.levels))


def is_exposed_like(image: Exposure, reference: Exposure) -> bool:
    span = reference.high - reference.low
    return span / 3 <= image.high - reference.low <= span * 3
