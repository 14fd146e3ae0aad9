"""Files, PIL images and arrays to upright pixels, at the depth at which they are stored."""

import os
import struct
import sys
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path
from typing import IO, Any

import numpy as np
from PIL import ExifTags, Image, ImageFile, TiffImagePlugin

from episodes.errors import InputError
from episodes.images import dicom

ImageLike = str | os.PathLike | Image.Image | np.ndarray

MAX_PIXELS = 250_000_000

_FORMATS = ("JPEG", "PNG", "TIFF", "BMP", "GIF", "WEBP", "AVIF", "JPEG2000", "PPM")
_LOSSY_FORMATS = ("JPEG", "MPO", "AVIF")
_DEEP_MODES = ("I", "F", "I;16", "I;16L", "I;16B", "I;16N")
_UPRIGHT = {
    2: Image.Transpose.FLIP_LEFT_RIGHT,
    3: Image.Transpose.ROTATE_180,
    4: Image.Transpose.FLIP_TOP_BOTTOM,
    5: Image.Transpose.TRANSPOSE,
    6: Image.Transpose.ROTATE_270,
    7: Image.Transpose.TRANSVERSE,
    8: Image.Transpose.ROTATE_90,
}
_SIDEWAYS = (5, 6, 7, 8)


@dataclass(frozen=True)
class Decoded:
    pixels: Image.Image | np.ndarray
    """An 8-bit PIL image, or an H×W or H×W×2/3/4 array. It may be the caller's own, so it is never changed."""
    lossy: bool = False


def decode(source: ImageLike) -> Decoded:
    if isinstance(source, Image.Image):
        with reporting_damage(describe(source)):
            _check_size((source.height, source.width), describe(source))
            source.load()
            return Decoded(_upright(source, _orientation(source)), source.format in _LOSSY_FORMATS)
    if not isinstance(source, str | os.PathLike):
        return Decoded(_checked_array(_as_array(source), "The array"))
    with reporting_damage(source), Path(source).open("rb") as file:
        if dicom.is_dicom(file, source):
            _check_size(dicom.read_shape(file, source), source)
            return Decoded(dicom.read_pixels(file, source))
        image = _open(file, source)
        if image is None:
            return Decoded(_checked_array(_read_scientific_tiff(file, source), source))
        return Decoded(_load(image, file, source), image.format in _LOSSY_FORMATS)


def image_shape(path: str | os.PathLike) -> tuple[int, int]:
    """(height, width) once upright, from the header alone."""
    with reporting_damage(path), Path(path).open("rb") as file:
        if dicom.is_dicom(file, path):
            return _check_size(dicom.read_shape(file, path), path)
        image = _open(file, path)
        if image is None:
            with _tiff_page(file, path) as page:
                height, width, orientation = page.imagelength, page.imagewidth, page.tags.valueof("Orientation", 1)
        else:
            height, width, orientation = image.height, image.width, _orientation(image)
        return (width, height) if orientation in _SIDEWAYS else (height, width)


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
    except (FileNotFoundError, IsADirectoryError, NotADirectoryError, PermissionError) as error:
        raise InputError(f"Cannot read {name}: {error.strerror}. Check the path.") from error
    except Exception as error:  # Decoders raise nearly every type on damaged data.
        raise InputError(
            f"{name} is truncated or damaged ({error}). Copy it again, or export it again as PNG."
        ) from error


def _check_size(shape: tuple[int, int], name: object) -> tuple[int, int]:
    height, width = shape
    if height * width > MAX_PIXELS:
        raise InputError(
            f"{name} is {width}×{height} pixels, over the limit of {MAX_PIXELS // 10**6} megapixels. "
            "Cut it into parts or scale it down."
        )
    return shape


def _as_array(source: Any) -> np.ndarray:
    if hasattr(source, "detach"):  # A torch tensor, in which channels usually come first.
        tensor = source.detach().cpu()
        array = (tensor.float() if tensor.is_floating_point() else tensor).numpy()
        return np.moveaxis(array, 0, -1) if array.ndim == 3 and array.shape[0] <= 4 < array.shape[2] else array
    try:
        return np.asarray(source)
    except ValueError as error:
        raise InputError("The list is no image or mask: its rows differ in length. Give H×W numbers.") from error


def _checked_array(array: np.ndarray, name: object) -> np.ndarray:
    if array.dtype.kind not in "buif" or not array.size or array.ndim not in (2, 3) or array.shape[2:] > (4,):
        raise InputError(
            f"{name} has shape {array.shape} and type {array.dtype}, but an image or mask is H×W or H×W×C numbers "
            "with at most 4 channels. Put the channels last and keep one band or three, or give several as a list."
        )
    _check_size((array.shape[0], array.shape[1]), name)
    return array[..., 0] if array.shape[2:] == (1,) else array


def _open(file: IO[bytes], name: object) -> ImageFile.ImageFile | None:
    """The image with only its header read, or None for a TIFF that is beyond Pillow.

    `Image.open` applies Pillow's own, lower pixel limit, which belongs to the user's program: so ask the plugins.
    """
    file.seek(0)
    prefix = file.read(16)
    Image.init()
    for factory, accepts in (Image.OPEN[key] for key in _FORMATS if key in Image.OPEN):
        if accepts and accepts(prefix) is True:
            file.seek(0)
            try:
                image = factory(file, "")
            except SyntaxError:
                if factory is TiffImagePlugin.TiffImageFile:
                    return None
                raise
            _check_size((image.height, image.width), name)
            if isinstance(image, TiffImagePlugin.TiffImageFile):
                _refuse_stack(image, name)
                return None if _misread_by_pillow(image.tag_v2) else image
            return image
    raise InputError(f"{name} is not an image in a format that can be read. Save it as PNG, JPEG, TIFF or DICOM.")


def _misread_by_pillow(tags: TiffImagePlugin.ImageFileDirectory_v2) -> bool:
    """Deep colour that is stored plane by plane."""
    deep = max(tags.get(TiffImagePlugin.BITSPERSAMPLE, (1,))) > 8
    return (
        deep
        and tags.get(TiffImagePlugin.PLANAR_CONFIGURATION) == 2
        and tags.get(TiffImagePlugin.SAMPLESPERPIXEL, 1) > 1
    )


def _refuse_stack(image: TiffImagePlugin.TiffImageFile, name: object) -> None:
    if image.is_animated:
        size = image.size
        with suppress(SyntaxError):  # A page that Pillow cannot read is of another kind than the first.
            image.seek(1)
            is_preview_or_mask = image.tag_v2.get(ExifTags.Base.NewSubfileType, 0) & 0b101
            if image.size == size and not is_preview_or_mask:
                raise _stack_error(name)
        image.seek(0)


def _stack_error(name: object) -> InputError:
    return InputError(f"{name} is a stack of several images. Save each page as a file of its own.")


def _orientation(image: Image.Image) -> int:
    if image.format == "TIFF":
        return 1  # Pillow turns these itself.
    with suppress(SyntaxError, ValueError, struct.error):  # Viewers ignore broken EXIF too.
        # The base method, because PNG's own decodes the whole image.
        return Image.Image.getexif(image).get(ExifTags.Base.Orientation, 1)
    return 1


def _upright(image: Image.Image, orientation: int) -> Image.Image | np.ndarray:
    if orientation in _UPRIGHT:
        image = image.transpose(_UPRIGHT[orientation])
    return np.asarray(image) if image.mode in _DEEP_MODES else image


def _load(image: ImageFile.ImageFile, file: IO[bytes], name: object) -> Image.Image | np.ndarray:
    low_byte_tiles = _low_byte_tiles(image)
    pixels = _load_tiles(image)
    if low_byte_tiles and (again := _open(file, name)):
        again.tile = low_byte_tiles
        return np.asarray(pixels).astype(np.uint16) << 8 | np.asarray(_load_tiles(again))
    return pixels


def _load_tiles(image: ImageFile.ImageFile) -> Image.Image | np.ndarray:
    orientation = _orientation(image)
    if isinstance(image, TiffImagePlugin.TiffImageFile):
        # Pillow checks its pixel limit again when it allocates a TIFF.
        stored = image.tag_v2[TiffImagePlugin.IMAGEWIDTH], image.tag_v2[TiffImagePlugin.IMAGELENGTH]
        image.im = Image.new(image.mode, stored, None).im
    image.load()
    return _upright(image, orientation)


def _low_byte_tiles(image: ImageFile.ImageFile) -> list[Any]:
    """Pillow keeps the high byte of 16-bit colour, which blackens 12-bit data. The other byte order gives the low."""
    tiles = []
    for tile in image.tile:
        arguments = tile.args if isinstance(tile.args, tuple) else (tile.args,)
        layout, _, order = str(arguments[0]).partition(";16")
        if layout not in ("RGB", "RGBA", "RGBX") or not order:
            return []
        big_endian = order == "B" or (order == "N" and sys.byteorder == "big")
        tiles.append(tile._replace(args=(f"{layout};16{'L' if big_endian else 'B'}", *arguments[1:])))
    return tiles


@contextmanager
def _tiff_page(file: IO[bytes], name: object) -> Iterator[Any]:
    import tifffile  # Slow to import, and only float colour, float64 and planar files need it.

    file.seek(0)
    with tifffile.TiffFile(file) as tiff:
        page = tiff.pages.first
        _check_size((page.imagelength, page.imagewidth), name)
        if tiff.series[0].size > page.size:
            raise _stack_error(name)
        yield page


def _read_scientific_tiff(file: IO[bytes], name: object) -> np.ndarray:
    with _tiff_page(file, name) as page:
        try:
            pixels = page.asarray()
        except (ValueError, ImportError) as error:
            if "imagecodecs" not in str(error):
                raise
            raise InputError(f"{name} is compressed in a way that needs `pip install imagecodecs`.") from error
        pixels = np.moveaxis(pixels, 0, -1) if page.axes.startswith("S") else pixels
        orientation = page.tags.valueof("Orientation", 1)
    if orientation in _SIDEWAYS:
        pixels = pixels.swapaxes(0, 1)
    return pixels[:: -1 if orientation in (3, 4, 7, 8) else 1, :: -1 if orientation in (2, 3, 6, 7) else 1]
