"""Turning pixels upright, by the eight orientations that EXIF and TIFF share."""

import struct
from contextlib import suppress

import numpy as np
from PIL import ExifTags, Image

UPRIGHT = 1
_SIDEWAYS = (5, 6, 7, 8)
_TURNS = {
    2: Image.Transpose.FLIP_LEFT_RIGHT,
    3: Image.Transpose.ROTATE_180,
    4: Image.Transpose.FLIP_TOP_BOTTOM,
    5: Image.Transpose.TRANSPOSE,
    6: Image.Transpose.ROTATE_270,
    7: Image.Transpose.TRANSVERSE,
    8: Image.Transpose.ROTATE_90,
}


def read_orientation(image: Image.Image) -> int:
    if image.format == "TIFF":
        return UPRIGHT  # Pillow turns these itself.
    with suppress(SyntaxError, ValueError, struct.error):  # Viewers ignore broken EXIF too.
        # The base method, because PNG's own decodes the whole image.
        return Image.Image.getexif(image).get(ExifTags.Base.Orientation, UPRIGHT)
    return UPRIGHT


def turn_shape(shape: tuple[int, int], orientation: int) -> tuple[int, int]:
    return (shape[1], shape[0]) if orientation in _SIDEWAYS else shape


def turn_image(image: Image.Image, orientation: int) -> Image.Image:
    return image.transpose(_TURNS[orientation]) if orientation in _TURNS else image


def turn_array(pixels: np.ndarray, orientation: int) -> np.ndarray:
    """A view, with no copy."""
    if orientation in _SIDEWAYS:
        pixels = pixels.swapaxes(0, 1)
    return flip_array(pixels, orientation)


def flip_array(pixels: np.ndarray, orientation: int) -> np.ndarray:
    """The mirroring part of a turn. Doing it twice undoes it."""
    if orientation in (3, 4, 7, 8):
        pixels = pixels[::-1]
    if orientation in (2, 3, 6, 7):
        pixels = pixels[:, ::-1]
    return pixels
