"""PIL images, and the formats that Pillow reads: PNG, BMP, GIF, WebP, AVIF, JPEG 2000 and PNM."""

import importlib
import re
from typing import IO

import numpy as np
from PIL import Image

from episodes.errors import InputError
from episodes.images.decoded import Decoded, check_size
from episodes.images.deep_colour import has_deep_colour, read_png_layout, read_samples
from episodes.images.orientation import read_orientation, turn_array, turn_image, turn_shape

# `Image.open` applies Pillow's own, lower pixel limit, which belongs to the user's program. Its classes do not.
_SIGNATURES = {
    "Png": rb"\x89PNG\r\n\x1a\n",
    "Bmp": rb"BM",
    "Gif": rb"GIF8[79]a",
    "WebP": rb"RIFF....WEBP",
    "Avif": rb"....ftyp(avi[fs]|m[is]f1.*avi[fs])",
    "Jpeg2K": rb"\xff\x4f\xff\x51|\0\0\0\x0cjP  ",
    "Ppm": rb"P[1-6f]\s",
}
_HEIC_SIGNATURE = rb"....ftyp(he[iv][cxms]|m[is]f1)"
_SIGNATURE_BYTES = 48
_LOSSY_FORMATS = ("JPEG", "MPO", "AVIF")
_DEEP_MODES = ("I", "F", "I;16", "I;16L", "I;16B", "I;16N")
_ALPHA_MODES = ("LA", "La", "PA", "RGBA", "RGBa")
_MOST_PILLOW_PIXELS = 80_000_000  # Pillow needs four bytes a pixel, and a second copy to give an array.


def read_shape(file: IO[bytes], name: object) -> tuple[int, int]:
    image = _open(file, name)
    return turn_shape((image.height, image.width), read_orientation(image))


def is_deep(file: IO[bytes], name: object) -> bool:
    image = _open(file, name)
    return is_deep_image(image) or has_deep_colour(image, file)


def decode(file: IO[bytes], name: object) -> Decoded:
    image = _open(file, name)
    orientation = read_orientation(image)
    if has_deep_colour(image, file) or _is_large_png(image, file):
        pixels = turn_array(read_samples(image, file), orientation)
        return Decoded(pixels, has_alpha=image.mode in _ALPHA_MODES)
    return decode_image(image, orientation)


def decode_image(image: Image.Image, orientation: int) -> Decoded:
    image.load()
    lossy = image.format in _LOSSY_FORMATS
    if is_deep_image(image):
        return Decoded(turn_array(np.asarray(image), orientation), lossy)
    return Decoded(turn_image(image, orientation), lossy, has_alpha=image.mode in _ALPHA_MODES)


def is_deep_image(image: Image.Image) -> bool:
    return image.mode in _DEEP_MODES


def suits_pillow(shape: tuple[int, int]) -> bool:
    """Whether Pillow reads an image of this size with no warning, and in little memory."""
    return shape[0] * shape[1] <= min(_MOST_PILLOW_PIXELS, Image.MAX_IMAGE_PIXELS or _MOST_PILLOW_PIXELS)


def heic_error(name: object) -> InputError:
    return InputError(
        f"{name} is a HEIC photo, which cannot be read. Export it as JPEG or PNG. "
        "An iPhone takes JPEG photos under Settings > Camera > Formats > Most Compatible."
    )


def _open(file: IO[bytes], name: object) -> Image.Image:
    """The image with only its header read."""
    file.seek(0)
    start = file.read(_SIGNATURE_BYTES)
    file.seek(0)
    for kind, signature in _SIGNATURES.items():
        if re.match(signature, start, re.DOTALL):
            plugin = importlib.import_module(f"PIL.{kind}ImagePlugin")
            image = getattr(plugin, f"{kind}ImageFile")(file)
            check_size((image.height, image.width), name)
            return image
    if re.match(_HEIC_SIGNATURE, start, re.DOTALL):
        raise heic_error(name)
    raise InputError(f"{name} is not an image in a format that can be read. Save it as PNG, JPEG, TIFF or DICOM.")


def _is_large_png(image: Image.Image, file: IO[bytes]) -> bool:
    """Whether it is too large for Pillow, which is frugal only with one byte a pixel."""
    if image.format != "PNG" or suits_pillow((image.height, image.width)):
        return False
    depth, bands = read_png_layout(file)
    return depth * bands > 8
