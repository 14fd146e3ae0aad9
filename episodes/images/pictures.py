"""PIL images, and the formats that Pillow reads: PNG, BMP, GIF, WebP, AVIF, JPEG 2000 and PNM."""

import importlib
import re
from typing import IO

import imagecodecs
import numpy as np
from PIL import Image

from episodes.errors import InputError
from episodes.images.decoded import Decoded, check_size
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
_PNG_DEPTH_AT = 24
_PNG_BANDS = {0: 1, 2: 3, 4: 2, 6: 4}  # By colour type, without palettes.
_LOSSY_FORMATS = ("JPEG", "MPO", "AVIF")
_DEEP_MODES = ("I", "F", "I;16", "I;16L", "I;16B", "I;16N")
_ALPHA_MODES = ("LA", "La", "PA", "RGBA", "RGBa")
_MOST_PILLOW_PIXELS = 80_000_000  # Pillow needs four bytes a pixel, and a second copy to give an array.


def read_shape(file: IO[bytes], name: object) -> tuple[int, int]:
    image = _open(file, name)
    return turn_shape((image.height, image.width), read_orientation(image))


def is_deep(file: IO[bytes], name: object) -> bool:
    image = _open(file, name)
    return is_deep_image(image) or (image.format == "PNG" and _png_layout(file)[0] == 16)


def decode(file: IO[bytes], name: object) -> Decoded:
    image = _open(file, name)
    orientation = read_orientation(image)
    if image.format == "PNG":
        depth, bands = _png_layout(file)
        deep_colour = depth == 16 and bands > 1  # Pillow keeps only the high byte, which blackens 12-bit data.
        large = depth * bands > 8 and not suits_pillow((image.height, image.width))
        if deep_colour or large:
            return Decoded(turn_array(_read_png(file, bands), orientation), has_alpha=bands in (2, 4))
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
    if re.match(_HEIC_SIGNATURE, start, re.DOTALL) or str(name).lower().endswith((".heic", ".heif")):
        raise InputError(
            f"{name} is a HEIC photo, which cannot be read. Export it as JPEG or PNG. "
            "An iPhone takes JPEG photos under Settings > Camera > Formats > Most Compatible."
        )
    raise InputError(f"{name} is not an image in a format that can be read. Save it as PNG, JPEG, TIFF or DICOM.")


def _png_layout(file: IO[bytes]) -> tuple[int, int]:
    """The bits in a sample, and the number of bands."""
    file.seek(_PNG_DEPTH_AT)
    depth, colour_type = file.read(2)
    return depth, _PNG_BANDS.get(colour_type, 1)


def _read_png(file: IO[bytes], bands: int) -> np.ndarray:
    file.seek(0)
    pixels = np.atleast_3d(imagecodecs.png_decode(file.read()))
    return pixels[..., 0] if bands == 1 else pixels[..., :bands]  # libpng adds a band for a transparent colour.
