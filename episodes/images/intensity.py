"""Deep and floating-point pixels to 8 bits, going by one image alone."""

import numpy as np

from episodes.images.blocks import split_rows
from episodes.images.decoded import Window

# What an 8-bit level is multiplied by in 16-, 14-, 12- and 10-bit copies, and in plain and 0..1 ones.
_COPY_FACTORS = (257, 256, 16383 / 255, 64, 4095 / 255, 16, 1023 / 255, 4, 1, 1 / 255)
_DARKEST_PLAIN_COPY = 16
_LEVELS_OF_CERTAIN_COPY = 24  # Fewer may all be multiples of a factor by chance.
_NOMINAL_WHITES = (1, 255, 4095, 65535)
_NOMINAL_OVERSHOOT = 0.05  # Resampling rings a little past black and white.
_RANGE_PERCENTILES = (0.1, 99.9)  # Hot and dead pixels must not set the range.
_USUAL_NO_DATA = (-9999, -32768)
_LARGEST_MEASUREMENT = 1e30  # Float rasters mark no-data with ±3.4e38.
_SAMPLED_PIXELS = 1 << 16


def to_8bit(pixels: np.ndarray) -> np.ndarray:
    """H×W or H×W×C pixels of any type as uint8."""
    if pixels.dtype == np.uint8:
        return pixels
    if pixels.dtype == bool:
        return (pixels != 0) * np.uint8(255)
    window = choose_window(sample_levels(pixels))
    grey = np.empty(pixels.shape, np.uint8)
    for rows in split_rows(*pixels.shape[:2]):
        grey[rows] = round_to_8bit(stretch(pixels[rows], window))
    return grey


def is_8bit_copy(pixels: np.ndarray) -> bool:
    """Whether the values are 8-bit levels times a usual factor."""
    return find_copy_factor(sample_levels(pixels)) is not None


def choose_window(levels: np.ndarray) -> Window:
    """A copy of an 8-bit picture gives that picture back. Other data keeps its nominal range if it fills a fair part
    of it, and is otherwise stretched, because it would come out black or flat.
    """
    if factor := find_copy_factor(levels):
        return 0.0, 255 * factor
    low, high = find_range(levels)
    return find_nominal_window(low, high) or (low, high if high > low else low + abs(low))


def find_range(levels: np.ndarray) -> Window:
    """The darkest and the brightest level, but for a few strays."""
    low, high = np.percentile(levels.astype(float), _RANGE_PERCENTILES)
    if low == high:
        low, high = levels.min(), levels.max()
    return float(low), float(high)


def find_nominal_window(low: float, high: float) -> Window | None:
    """The usual range of which these values fill a third."""
    for white in _NOMINAL_WHITES:
        overshoot = _NOMINAL_OVERSHOOT * white
        if -overshoot <= low and high <= white + overshoot and (high - low >= white / 3 or low == high):
            return 0.0, white
    return None


def stretch(pixels: np.ndarray, window: Window) -> np.ndarray:
    """Floats in which the window runs from 0 to 255."""
    black, white = window
    with np.errstate(over="ignore", invalid="ignore"):
        grey = np.subtract(pixels, black, dtype=np.result_type(pixels.dtype, np.float32))
        grey *= 255 / (white - black)
    return grey


def round_to_8bit(grey: np.ndarray) -> np.ndarray:
    """Overwrites `grey`. NaN is black."""
    np.fmin(np.fmax(grey, 0, out=grey), 255, out=grey)
    return np.rint(grey, out=grey).astype(np.uint8)


def sample_evenly(pixels: np.ndarray) -> np.ndarray:
    """A view of evenly spread pixels, enough for statistics."""
    step = max(1, int((pixels.shape[0] * pixels.shape[1] / _SAMPLED_PIXELS) ** 0.5))
    return pixels[::step, ::step]


def find_missing(pixels: np.ndarray, no_data: float | None) -> np.ndarray:
    """Where nothing was measured: the declared no-data value, NaN, and the usual marks of geographic files."""
    with np.errstate(over="ignore", invalid="ignore"):
        missing = np.zeros(pixels.shape, bool) if no_data is None else pixels == no_data
        if pixels.dtype.kind == "f":
            missing |= ~np.isfinite(pixels) | (np.abs(pixels) > _LARGEST_MEASUREMENT)
        if pixels.dtype.kind in "if":
            for mark in _USUAL_NO_DATA:
                missing |= pixels == mark
    return missing


def sample_levels(pixels: np.ndarray, no_data: float | None = None) -> np.ndarray:
    """A flat sample of the measured values, with the largest one."""
    sample = sample_evenly(pixels)
    parts = [sample[~find_missing(sample, no_data)]]
    if sample.size < pixels.size:
        parts.append(_find_largest(pixels, no_data))
    levels = np.concatenate(parts)
    return _drop_extremes(levels) if levels.size else np.zeros(1, pixels.dtype)


def find_copy_factor(levels: np.ndarray) -> float | None:
    """What 8-bit levels were multiplied by to give these, if they were."""
    whole = levels.dtype.kind != "f"
    precision = 0.0 if whole else max(float(np.finfo(levels.dtype).eps), 1e-6)
    values = np.unique(levels).astype(float)
    if values[0] < 0:
        return None
    whole = whole or bool(values[-1] > 1 and (values == np.rint(values)).all())
    # A few flat levels may fit a larger factor by chance, which would darken a plain copy.
    factors = _COPY_FACTORS if len(values) >= _LEVELS_OF_CERTAIN_COPY else (1, *_COPY_FACTORS)
    for factor in factors:
        rounded = np.rint(values / factor)
        darkest = _DARKEST_PLAIN_COPY if factor == 1 else 1
        # Integer copies were rounded or cut off, so they may miss by just under one.
        slack = 0.999 if whole else 255 * factor * precision
        if darkest <= rounded[-1] <= 255 and np.abs(values - rounded * factor).max() <= slack:
            return factor
    return None


def find_certain_copy_factor(levels: np.ndarray) -> float | None:
    """As `find_copy_factor`, where no measurement could look so. Any dim slice looks like a copy with a factor of 1."""
    factor = find_copy_factor(levels)
    if factor in (None, 1) or len(np.unique(levels)) < _LEVELS_OF_CERTAIN_COPY:
        return None
    return factor


def _find_largest(pixels: np.ndarray, no_data: float | None) -> np.ndarray:
    """The largest measured value, in an array that is empty if there is none."""
    largest = []
    for rows in split_rows(*pixels.shape[:2]):
        measured = pixels[rows][~find_missing(pixels[rows], no_data)]
        if measured.size:
            largest.append(measured.max())
    return np.array(sorted(largest)[-1:], pixels.dtype)


def _drop_extremes(levels: np.ndarray) -> np.ndarray:
    """Without the ends of an integer type, which mark saturation or a border, unless they are part of the picture."""
    if levels.dtype.kind not in "ui" or levels.dtype.itemsize == 1:
        return levels
    limits = np.iinfo(levels.dtype)
    extreme = levels == limits.max
    if limits.min < 0:
        extreme |= levels <= limits.min + 1  # Both −32768 and −32767 are in use.
    rest = levels[~extreme]
    if not extreme.any() or not rest.size or rest.min() == rest.max() or find_copy_factor(levels):
        return levels
    return rest
