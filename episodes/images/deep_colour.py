"""PNG, JPEG 2000 and PNM files with deep colour. Pillow keeps only the high byte, which blackens 12-bit data."""

import re
from typing import IO

import imagecodecs
import numpy as np
from PIL import Image

_HEADER_BYTES = 1 << 16
_PNG_DEPTH_AT = 24
_PNG_BANDS = {0: 1, 2: 3, 4: 2, 6: 4}  # By colour type, without palettes.
_JPEG2000_DEPTH = rb"\xff\x4f\xff\x51.{38}(.)"  # The first band's entry in the SIZ segment, which is its bits less one.
_PPM_WHITE = rb"P[36](?:(?:\s|#[^\n]*\n)+(\d+)){3}"  # The last of width, height and the largest value.


def has_deep_colour(image: Image.Image, file: IO[bytes]) -> bool:
    if image.mode not in ("LA", "RGB", "RGBA"):
        return False
    if image.format == "PNG":
        return read_png_layout(file)[0] > 8
    if image.format == "JPEG2000" and (depth := re.search(_JPEG2000_DEPTH, _read(file, _HEADER_BYTES), re.DOTALL)):
        return (ord(depth[1]) & 0x7F) + 1 > 8
    if image.format == "PPM" and (white := re.match(_PPM_WHITE, _read(file, _HEADER_BYTES))):
        return int(white[1]) > 255
    return False


def read_samples(image: Image.Image, file: IO[bytes]) -> np.ndarray:
    """H×W or H×W×C, at the depth at which they are stored."""
    if image.format == "JPEG2000":
        return imagecodecs.jpeg2k_decode(_read(file))
    if image.format == "PPM":
        import cv2  # Slow to import.

        pixels = cv2.imdecode(np.frombuffer(_read(file), np.uint8), cv2.IMREAD_UNCHANGED)
        if pixels is None:
            raise ValueError("its pixels end early")
        return pixels[..., ::-1]
    _, bands = read_png_layout(file)
    pixels = np.atleast_3d(imagecodecs.png_decode(_read(file)))
    return pixels[..., 0] if bands == 1 else pixels[..., :bands]  # libpng adds a band for a transparent colour.


def read_png_layout(file: IO[bytes]) -> tuple[int, int]:
    """The bits in a sample, and the number of bands."""
    file.seek(_PNG_DEPTH_AT)
    depth, colour_type = file.read(2)
    return depth, _PNG_BANDS.get(colour_type, 1)


def _read(file: IO[bytes], count: int = -1) -> bytes:
    file.seek(0)
    return file.read(count)
