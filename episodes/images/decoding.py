"""Files, PIL images and arrays to upright pixels, with the values and at the depth at which they are stored."""

import os
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import IO, Any, Protocol

import numpy as np
from PIL import Image

from episodes.errors import InputError
from episodes.files.listing import HEIC_SUFFIXES, RAW_SUFFIXES, UNREADABLE_SUFFIXES
from episodes.images import dicom, jpeg, pictures
from episodes.images.decoded import MAX_BANDS, MAX_PIXELS, Decoded, check_size
from episodes.images.intensity import is_8bit_copy
from episodes.images.orientation import read_orientation

__all__ = [
    "MAX_PIXELS",
    "Decoded",
    "ImageLike",
    "decode",
    "decode_unturned_jpeg",
    "describe",
    "image_shape",
    "may_be_deep",
    "read_stored_jpeg_shape",
    "reporting_damage",
]

ImageLike = str | os.PathLike | Image.Image | np.ndarray

_JPEG_SIGNATURE = b"\xff\xd8\xff"
_TIFF_SIGNATURES = (b"II*\0", b"MM\0*", b"II+\0", b"MM\0+")


class _Decoder(Protocol):
    """What the module for each family of formats offers. Only `decode` reads past the header."""

    def read_shape(self, file: IO[bytes], name: object) -> tuple[int, int]: ...
    def is_deep(self, file: IO[bytes], name: object) -> bool: ...
    def decode(self, file: IO[bytes], name: object) -> Decoded: ...


def decode(source: ImageLike) -> Decoded:
    if isinstance(source, Image.Image):
        with reporting_damage(describe(source)):
            check_size((source.height, source.width), describe(source))
            source.load()
            return pictures.decode_image(source, read_orientation(source))
    if not isinstance(source, str | os.PathLike):
        return _decode_array(_as_array(source))
    with _open_file(source) as (decoder, file):
        return decoder.decode(file, source)


def image_shape(path: str | os.PathLike) -> tuple[int, int]:
    """(height, width) once upright, from the header alone."""
    with _open_file(path) as (decoder, file):
        return decoder.read_shape(file, path)


def may_be_deep(source: ImageLike) -> bool:
    """False for plain 8-bit pixels, which are shown as they are. Of a file, only the header is read."""
    if isinstance(source, Image.Image):
        return pictures.is_deep_image(source)
    if not isinstance(source, str | os.PathLike):
        return _as_array(source).dtype not in (np.uint8, bool)
    with _open_file(source) as (decoder, file):
        return decoder.is_deep(file, source)


def read_stored_jpeg_shape(path: Path) -> tuple[int, int] | None:
    """(height, width) whatever the EXIF tag says, or None if the file is no JPEG."""
    with _open_file(path) as (decoder, file):
        return jpeg.read_header(file, path).shape if decoder is jpeg else None


def decode_unturned_jpeg(path: Path) -> Decoded:
    with _open_file(path) as (_, file):
        return jpeg.decode(file, path, turn=False)


def describe(source: object, otherwise: str = "The image") -> str:
    """What to call an input in a message."""
    if isinstance(source, str | os.PathLike):
        return str(source)
    return str(getattr(source, "filename", "") or otherwise)


@contextmanager
def reporting_damage(name: object) -> Iterator[None]:
    """Turn whatever a decoder raises into one message that names the file."""
    try:
        yield
    except (InputError, MemoryError):
        raise
    except Exception as error:  # Decoders raise nearly every type on damaged data.
        if isinstance(error, OSError) and error.filename is not None:
            raise InputError(f"Cannot read {name}: {error.strerror}. Check the path.") from error
        raise InputError(
            f"{name} is truncated or damaged ({error}). Copy it again, or export it again as PNG."
        ) from error


@contextmanager
def _open_file(path: str | os.PathLike) -> Iterator[tuple[_Decoder, IO[bytes]]]:
    with reporting_damage(path), Path(path).open("rb") as file:
        yield _choose_decoder(file, path), file


def _refuse_unreadable(path: Path) -> None:
    """By name, because most raw files are TIFFs inside, whose first page is a thumbnail or the bare sensor."""
    suffix = path.suffix.lower()
    if suffix in HEIC_SUFFIXES:
        raise pictures.heic_error(path)
    if suffix in UNREADABLE_SUFFIXES:
        kind = "a camera's raw file" if suffix in RAW_SUFFIXES else f"a {suffix} photo"
        raise InputError(f"{path} is {kind}, which cannot be read. Export it as JPEG, PNG or TIFF.")


def _choose_decoder(file: IO[bytes], path: str | os.PathLike) -> _Decoder:
    _refuse_unreadable(Path(path))
    start = file.read(4)
    if dicom.is_dicom(file, path):
        return dicom
    if start.startswith(_JPEG_SIGNATURE):
        return jpeg
    if start in _TIFF_SIGNATURES:
        from episodes.images import tiff  # tifffile is slow to import.

        return tiff
    return pictures


def _as_array(source: Any) -> np.ndarray:
    if hasattr(source, "detach"):  # A torch tensor, in which channels usually come first.
        tensor = source.detach().cpu()
        array = (tensor.float() if tensor.is_floating_point() else tensor).numpy()
        channels_first = array.ndim == 3 and array.shape[0] <= MAX_BANDS < array.shape[2]
        return np.moveaxis(array, 0, -1) if channels_first else array
    try:
        return np.asarray(source)
    except ValueError as error:
        raise InputError("The list is no image or mask: its rows differ in length. Give H×W numbers.") from error


def _decode_array(array: np.ndarray) -> Decoded:
    if array.dtype.kind not in "buif" or not array.size or array.ndim not in (2, 3) or array.shape[2:] > (MAX_BANDS,):
        raise InputError(
            f"The array has shape {array.shape} and type {array.dtype}, but an image or mask is H×W or H×W×C numbers "
            f"with at most {MAX_BANDS} channels. Put the channels last and keep one band or three, or give several "
            "as a list."
        )
    check_size((array.shape[0], array.shape[1]), "The array")
    if array.shape[2:] == (1,):
        return Decoded(array[..., 0])
    # An array cannot say what its last band is. Pictures have alpha there, and measurements a further band.
    has_alpha = array.shape[2:] in ((2,), (4,)) and (array.dtype in (np.uint8, bool) or is_8bit_copy(array))
    return Decoded(array, has_alpha=has_alpha)
