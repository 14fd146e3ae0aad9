"""JPEG files. Pillow refuses even the header of a large one, so that is read here."""

import os
from dataclasses import dataclass
from typing import IO

import imagecodecs
import numpy as np
from PIL import Image, JpegImagePlugin

from episodes.images.bands import cmyk_to_rgb
from episodes.images.decoded import Decoded, check_size
from episodes.images.orientation import UPRIGHT, read_orientation, turn_array, turn_shape
from episodes.images.pictures import decode_image, suits_pillow

# Markers, from table B.1 of ITU-T T.81.
_FRAMES = frozenset(range(0xC0, 0xD0)) - {0xC4, 0xC8, 0xCC}
_WITHOUT_LENGTH = frozenset({0x00, 0x01, *range(0xD0, 0xDA)})
_APP1, _START_OF_SCAN = 0xE1, 0xDA
_END_OF_IMAGE = b"\xff\xd9"
_METADATA = {"exif": b"Exif\0\0", "xmp": b"http://ns.adobe.com/xap/1.0/\0"}


@dataclass(frozen=True)
class JpegHeader:
    shape: tuple[int, int]
    """As stored, before any turn."""
    bits: int
    metadata: dict[str, bytes]
    scan_start: int

    @property
    def orientation(self) -> int:
        carrier = Image.Image()
        carrier.info.update(self.metadata.items())
        return read_orientation(carrier)


def read_shape(file: IO[bytes], name: object) -> tuple[int, int]:
    header = read_header(file, name)
    return turn_shape(header.shape, header.orientation)


def is_deep(file: IO[bytes], name: object) -> bool:
    return read_header(file, name).bits > 8


def decode(file: IO[bytes], name: object, turn: bool = True) -> Decoded:
    header = read_header(file, name)
    file.seek(0)
    if header.bits == 8 and suits_pillow(header.shape):
        image = JpegImagePlugin.JpegImageFile(file)
        return decode_image(image, read_orientation(image) if turn else UPRIGHT)
    data = file.read()
    if data.find(_END_OF_IMAGE, header.scan_start) < 0:
        raise ValueError("its pixels end early")  # libjpeg would fill in the rest with grey.
    pixels = imagecodecs.jpeg8_decode(data)
    if pixels.shape[2:] == (4,):
        pixels = cmyk_to_rgb(np.invert(pixels, out=pixels))  # Inks are stored inverted, as Adobe's programs do.
    return Decoded(turn_array(pixels, header.orientation if turn else UPRIGHT), lossy=True)


def read_header(file: IO[bytes], name: object) -> JpegHeader:
    file.seek(0)
    frame = b""
    metadata: dict[str, bytes] = {}
    while (marker := _read_next_marker(file)) != _START_OF_SCAN:
        if marker in _WITHOUT_LENGTH:
            continue
        length = max(0, int.from_bytes(file.read(2), "big") - 2)
        if marker in _FRAMES:
            frame = file.read(length)
        elif marker == _APP1:
            segment = file.read(length)
            for key, start in _METADATA.items():
                if segment.startswith(start):
                    metadata.setdefault(key, segment)
        else:
            file.seek(length, os.SEEK_CUR)
    height, width = int.from_bytes(frame[1:3], "big"), int.from_bytes(frame[3:5], "big")
    if not height or not width:
        raise ValueError("its header gives no size")
    return JpegHeader(check_size((height, width), name), frame[0], metadata, file.tell())


def _read_next_marker(file: IO[bytes]) -> int:
    """The byte after the next run of 0xFF."""
    previous = b""
    while byte := file.read(1):
        if previous == b"\xff" and byte != b"\xff":
            return byte[0]
        previous = byte
    raise ValueError("its header ends early")
