"""Images as people have them, to H×W×3 uint8."""

import os
from collections.abc import Callable
from functools import partial

import numpy as np
from PIL import Image

from episodes.images.bands import fold_bands
from episodes.images.blocks import row_blocks
from episodes.images.decoded import Decoded, Display, Window
from episodes.images.decoding import ImageLike, decode, describe, reporting_damage
from episodes.images.intensity import find_missing, round_to_8bit, stretch
from episodes.images.measurements import Measurements
from episodes.images.scale import NO_KNEE, IntensityScale, applies_to

_Rows = Callable[[slice], np.ndarray]
"""Gives some rows of an image as uint8, grey or RGB."""


def read_image(source: ImageLike, size: int | None = None, scale: IntensityScale | None = None) -> np.ndarray:
    """A new, upright H×W×3 uint8 array, resized to size×size if given. Alpha is dropped.

    Give every image of a set the set's `shared_scale`, so that a deep value is the same grey in all of them.
    """
    decoded = decode(source)
    if size is None and isinstance(source, str | os.PathLike) and _is_plain_rgb(decoded):
        return np.ascontiguousarray(decoded.pixels)  # No one else holds it, so a large image needs no copy.
    with reporting_damage(describe(source)):
        return render(decoded, size, scale)


def render(decoded: Decoded, size: int | None = None, scale: IntensityScale | None = None) -> np.ndarray:
    """`read_image` for what is already decoded."""
    if isinstance(decoded.pixels, Image.Image):
        image = decoded.pixels
        if size is not None and image.mode in ("L", "RGB"):
            return _as_rgb_array(image.resize((size, size), Image.Resampling.BILINEAR))
        shape, show = (image.height, image.width), partial(_show_image_rows, image, decoded.no_data)
    else:
        measurements = Measurements.of(decoded)
        if scale is not None and applies_to(scale, measurements):
            window, knee = (scale.black, scale.white), scale.knee
        else:
            window, knee = measurements.choose_own_window(), NO_KNEE
        shape, show = decoded.pixels.shape[:2], partial(_show_measured_rows, measurements, window, knee)
    return _join_rows(show, *shape) if size is None else _join_resized_rows(show, *shape, size)


def resize_image(array: np.ndarray, size: int | tuple[int, int]) -> np.ndarray:
    """Antialiased bilinear, to size×size or (height, width)."""
    height, width = size if isinstance(size, tuple) else (size, size)
    return np.array(Image.fromarray(array).resize((width, height), Image.Resampling.BILINEAR))


def _is_plain_rgb(decoded: Decoded) -> bool:
    pixels = decoded.pixels
    if not isinstance(pixels, np.ndarray) or pixels.dtype != np.uint8 or pixels.shape[2:] != (3,):
        return False
    as_stored = decoded.no_data is None and not decoded.has_alpha and decoded.display == Display()
    return as_stored and pixels.flags.writeable


def _join_rows(show: _Rows, height: int, width: int) -> np.ndarray:
    rgb = np.empty((height, width, 3), np.uint8)
    for rows in row_blocks(height, width):
        block = show(rows)
        rgb[rows] = block if block.ndim == 3 else np.stack([block] * 3, axis=-1)
    return rgb


def _join_resized_rows(show: _Rows, height: int, width: int, size: int) -> np.ndarray:
    """Pillow resizes across and then down, so this gives what resizing the whole image would."""
    blocks = (show(rows) for rows in row_blocks(height, width))
    if width > size:
        blocks = (resize_image(block, (len(block), size)) for block in blocks)
    narrow = Image.fromarray(np.concatenate(list(blocks)))
    return _as_rgb_array(narrow.resize((size, size), Image.Resampling.BILINEAR))


def _as_rgb_array(image: Image.Image) -> np.ndarray:
    """Grey stays grey until it has been resized, which is a third of the work."""
    return np.array(image if image.mode == "RGB" else image.convert("RGB"))


def _show_image_rows(image: Image.Image, no_data: float | None, rows: slice) -> np.ndarray:
    if rows.stop - rows.start < image.height:
        image = image.crop((0, rows.start, image.width, rows.stop))
    # A palette straight to RGB warns about transparency.
    shown = image.convert("RGBA") if image.mode == "P" else image
    if shown.mode not in ("L", "RGB"):
        shown = shown.convert("L" if shown.mode in ("1", "LA") else "RGB")
    if no_data is None:
        return np.asarray(shown)
    return np.asarray(shown) * (np.asarray(image) != no_data)[..., None]  # Only palette TIFFs come here.


def _show_measured_rows(measurements: Measurements, window: Window, knee: float, rows: slice) -> np.ndarray:
    values, display = measurements.values[rows], measurements.display
    if values.dtype == np.uint8 and window == (0, 255):
        grey = values
    else:
        grey = round_to_8bit(_bend(stretch(values, window), display.sigmoid, knee))
    if display.inverted:
        grey = 255 - grey
    if measurements.is_deep:
        grey = grey * ~find_missing(values, measurements.no_data)
    elif measurements.no_data is not None:
        # In 8 bits, a bright colour often reaches the no-data value in one of its bands.
        missing = values == measurements.no_data
        grey = grey * ~(missing if missing.ndim == 2 else missing.all(axis=2, keepdims=True))
    return fold_bands(grey)


def _bend(grey: np.ndarray, sigmoid: bool, knee: float) -> np.ndarray:
    """Apply DICOM's S-curve, or ease the greys above `knee` towards white so that none is clipped."""
    with np.errstate(over="ignore", invalid="ignore"):
        if sigmoid:
            return 255 / (1 + np.exp(2 - grey * (4 / 255)))
        if knee < NO_KNEE:
            room, above = 255 - knee, grey > knee
            grey[above] = 255 - room**2 / (grey[above] - knee + room)
    return grey
