"""Images as people have them, to H×W×3 uint8."""

import os
from collections.abc import Callable
from functools import partial

import numpy as np
from PIL import Image

from episodes.images.bands import fold_bands
from episodes.images.blocks import split_rows
from episodes.images.decoded import Decoded, Display
from episodes.images.decoding import ImageLike, decode, describe, reporting_damage
from episodes.images.intensity import find_missing, round_to_8bit, stretch
from episodes.images.intensity_scale import NO_KNEE, IntensityScale, Ramp, choose_ramp
from episodes.images.measurements import Measurements
from episodes.images.pictures import suits_pillow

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
        return _render_image(decoded.pixels, decoded.no_data, size)
    measurements = Measurements.of(decoded)
    show = partial(_show_measured_rows, measurements, choose_ramp(scale, measurements))
    return _join_rows(show, decoded.pixels.shape[:2], size)


def resize_image(array: np.ndarray, size: int | tuple[int, int]) -> np.ndarray:
    """Antialiased bilinear, to size×size or (height, width)."""
    height, width = size if isinstance(size, tuple) else (size, size)
    if array.shape[1] > width and not suits_pillow(array.shape[:2]):
        # Pillow would copy all of it. It too resizes the rows first, so the result is the same.
        blocks = (array[rows] for rows in split_rows(*array.shape[:2]))
        array = np.concatenate([_resize_array(block, len(block), width) for block in blocks])
    return _resize_array(array, height, width)


def _resize_array(array: np.ndarray, height: int, width: int) -> np.ndarray:
    return np.array(Image.fromarray(array).resize((width, height), Image.Resampling.BILINEAR))


def shape_within(shape: tuple[int, ...], most_pixels: int) -> tuple[int, int]:
    """An image's height and width, shrunk alike if it has more pixels than this."""
    scale = min(1, (most_pixels / (shape[0] * shape[1])) ** 0.5)
    return max(1, round(shape[0] * scale)), max(1, round(shape[1] * scale))


def _is_plain_rgb(decoded: Decoded) -> bool:
    pixels = decoded.pixels
    if not isinstance(pixels, np.ndarray) or pixels.dtype != np.uint8 or pixels.shape[2:] != (3,):
        return False
    as_stored = decoded.no_data is None and not decoded.has_alpha and decoded.display == Display()
    return as_stored and pixels.flags.writeable


def _render_image(image: Image.Image, no_data: float | None, size: int | None) -> np.ndarray:
    shape = image.height, image.width
    if no_data is None and suits_pillow(shape):
        return _resize_to_rgb(_convert_to_grey_or_rgb(image), size)
    return _join_rows(partial(_show_image_rows, image, no_data), shape, size)


def _join_rows(show: _Rows, shape: tuple[int, ...], size: int | None) -> np.ndarray:
    """The image, made a block at a time."""
    height, width = shape
    if size is None:
        rgb = np.empty((height, width, 3), np.uint8)
        for rows in split_rows(height, width):
            block = show(rows)
            rgb[rows] = block if block.ndim == 3 else np.dstack([block] * 3)
        return rgb
    blocks = (show(rows) for rows in split_rows(height, width))
    if width > size and not suits_pillow((height, width)):
        blocks = (_resize_array(block, len(block), size) for block in blocks)
    return _resize_to_rgb(Image.fromarray(np.concatenate(list(blocks))), size)


def _resize_to_rgb(image: Image.Image, size: int | None) -> np.ndarray:
    if size is not None:
        image = image.resize((size, size), Image.Resampling.BILINEAR)
    return np.array(image if image.mode == "RGB" else image.convert("RGB"))


def _convert_to_grey_or_rgb(image: Image.Image) -> Image.Image:
    """Grey stays grey until it has been resized, which is a third of the work."""
    if image.mode in ("L", "RGB"):
        return image
    if image.mode == "P":
        image = image.convert("RGBA")  # Straight to RGB warns about transparency.
    return image.convert("L" if image.mode in ("1", "LA") else "RGB")


def _show_image_rows(image: Image.Image, no_data: float | None, rows: slice) -> np.ndarray:
    # This only crops, but without the pixel limit that `crop` applies.
    box = (0, rows.start, image.width, rows.stop)
    block = image.resize((image.width, rows.stop - rows.start), Image.Resampling.NEAREST, box)
    shown = np.asarray(_convert_to_grey_or_rgb(block))
    if no_data is None:
        return shown
    return shown * (np.asarray(block) != no_data)[..., None]  # Only palette TIFFs declare no-data here.


def _show_measured_rows(measurements: Measurements, ramp: Ramp, rows: slice) -> np.ndarray:
    values, display = measurements.values[rows], measurements.display
    if values.dtype == np.uint8 and ramp == Ramp(0, 255):
        grey = values
    else:
        grey = round_to_8bit(_bend(stretch(values, (ramp.black, ramp.white)), display.sigmoid, ramp.knee))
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
