"""Deep and floating-point pixels to 8 bits."""

import numpy as np

# What an 8-bit level is multiplied by in 16-, 14-, 12- and 10-bit copies, and in plain and 0..1 ones.
_COPY_SCALES = (257, 256, 16383 / 255, 64, 4095 / 255, 16, 1023 / 255, 4, 1, 1 / 255)
_NOMINAL_WHITES = (1, 255, 4095, 65535)
_NO_DATA = (-9999, -32768)
_DARKEST_PLAIN_COPY = 16
_SAMPLED_PIXELS = 1 << 16


def to_8bit(pixels: np.ndarray) -> np.ndarray:
    """H×W or H×W×C pixels of any type as uint8.

    A copy of an 8-bit picture gives that picture back. Other data keeps its nominal range if it fills a fair part
    of it, and is otherwise stretched, because it would come out black or flat.
    """
    if pixels.dtype == np.uint8:
        return pixels
    if pixels.dtype == bool:
        return (pixels != 0) * np.uint8(255)
    levels = _measured_levels(pixels)
    scale = _copy_scale(levels)
    black, white = (0.0, 255 * scale) if scale else _shown_range(levels)
    return apply_window(pixels, black, white)


def is_8bit_copy(pixels: np.ndarray) -> bool:
    """Whether the values are 8-bit levels times a usual factor."""
    return _copy_scale(_measured_levels(pixels)) is not None


def apply_window(pixels: np.ndarray, black: float, white: float) -> np.ndarray:
    """Map black..white linearly to 0..255, clipping the rest. NaN is black."""
    with np.errstate(over="ignore", invalid="ignore"):
        scaled = np.subtract(pixels, black, dtype=np.result_type(pixels.dtype, np.float32))
        scaled *= 255 / (white - black)
    np.fmin(np.fmax(scaled, 0, out=scaled), 255, out=scaled)
    return np.rint(scaled, out=scaled).astype(np.uint8)


def spread_sample(pixels: np.ndarray) -> np.ndarray:
    """A view of evenly spread pixels, enough for statistics."""
    step = max(1, int((pixels.shape[0] * pixels.shape[1] / _SAMPLED_PIXELS) ** 0.5))
    return pixels[::step, ::step]


def _measured_levels(pixels: np.ndarray) -> np.ndarray:
    """A sample of the values with the largest one, without NaN and the no-data marks of geographic files."""
    levels = np.append(spread_sample(pixels), np.fmax.reduce(pixels, axis=None))
    with np.errstate(over="ignore"):
        levels = levels[np.isfinite(levels) & (np.abs(levels, dtype=float) < 1e30) & ~np.isin(levels, _NO_DATA)]
    return levels if levels.size else np.zeros(1, pixels.dtype)


def _copy_scale(levels: np.ndarray) -> float | None:
    whole = levels.dtype.kind != "f"
    precision = 0.0 if whole else max(float(np.finfo(levels.dtype).eps), 1e-6)
    values = np.unique(levels).astype(float)
    if values[0] < 0:
        return None
    whole = whole or bool(values[-1] > 1 and (values == np.rint(values)).all())
    for scale in _COPY_SCALES:
        rounded = np.rint(values / scale)
        darkest = _DARKEST_PLAIN_COPY if scale == 1 else 1
        # Integer copies were rounded or cut off, so they may miss by just under one.
        slack = 0.999 if whole else 255 * scale * precision
        if darkest <= rounded[-1] <= 255 and np.abs(values - rounded * scale).max() <= slack:
            return scale
    return None


def _shown_range(levels: np.ndarray) -> tuple[float, float]:
    levels = levels.astype(float)
    low, high = np.percentile(levels, (0.1, 99.9))  # Hot and dead pixels must not set the range.
    if low == high:
        low, high = levels.min(), levels.max()
    for white in _NOMINAL_WHITES:
        overshoot = 0.05 * white
        if -overshoot <= low and high <= white + overshoot and (high - low >= white / 3 or low == high):
            return 0.0, white
    return float(low), float(high if high > low else low + abs(low))
