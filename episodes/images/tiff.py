"""TIFF files, through tifffile."""

import logging
import math
from collections.abc import Iterator
from contextlib import contextmanager
from itertools import islice
from typing import IO

import imagecodecs
import numpy as np
import tifffile
from PIL import Image
from tifffile import COMPRESSION, EXTRASAMPLE, PHOTOMETRIC, PLANARCONFIG, TiffPage

from episodes.errors import InputError
from episodes.images.bands import cmyk_to_rgb, divide_by_alpha
from episodes.images.decoded import MAX_BANDS, Decoded, Display, check_size
from episodes.images.orientation import UPRIGHT, flip_array, turn_array, turn_shape

_PAGES_LOOKED_AT = 32  # More than the overviews and masks of any one image.
_READ_BYTES = 32 << 20
_MOST_BYTES = 2_000_000_000  # The 8-bit image and a model must fit beside them in 4 GB.
_MOST_BYTES_WHILE_DECODING = 2_600_000_000  # There is no 8-bit image yet.
_LOSSY = (COMPRESSION.JPEG, COMPRESSION.OJPEG)
# The versions of imagecodecs for Python 3.10 decode these only through libtiff, and only as RGB.
_FAX = (2, 3, 4)  # CCITT run lengths, Group 3 and Group 4, whose names differ between versions of tifffile.
_LAB = (PHOTOMETRIC.CIELAB, PHOTOMETRIC.ICCLAB, PHOTOMETRIC.ITULAB)
_ALPHAS = (EXTRASAMPLE.ASSOCALPHA, EXTRASAMPLE.UNASSALPHA)

# tifffile complains at every opening about GDAL's usual float value, which `_read_no_data` reads well.
logging.getLogger("tifffile").addFilter(lambda record: "parsing GDAL_NODATA" not in record.getMessage())


def read_shape(file: IO[bytes], name: object) -> tuple[int, int]:
    with _open_page(file, name) as page:
        return turn_shape((page.imagelength, page.imagewidth), _read_orientation(page))


def is_deep(file: IO[bytes], name: object) -> bool:
    with _open_page(file, name) as page:
        return page.dtype is not None and page.dtype not in (np.uint8, bool)


def decode(file: IO[bytes], name: object) -> Decoded:
    with _open_page(file, name) as page:
        _check_samples(page, name)
        _check_memory(page, name)
        lossy, no_data = page.compression in _LOSSY, _read_no_data(page)
        if _needs_libtiff(page):
            return Decoded(turn_array(_read_as_rgb(file, page), _read_orientation(page)), lossy)
        samples = _read_fax(file, page) if page.compression in _FAX else _read_samples(page)
        pixels = turn_array(samples, _read_orientation(page))
        if page.photometric == PHOTOMETRIC.PALETTE and page.colormap is not None and pixels.max() <= 255:
            return Decoded(_add_palette(pixels[..., 0], page.colormap), lossy, no_data)
        if _is_cmyk(page):
            pixels = cmyk_to_rgb(pixels)
        pixels, has_alpha = _put_alpha_last(pixels, page.extrasamples)
        return Decoded(
            pixels[..., 0] if pixels.shape[2] == 1 else pixels, lossy, no_data, has_alpha, _read_display(page)
        )


@contextmanager
def _open_page(file: IO[bytes], name: object) -> Iterator[TiffPage]:
    """The file's one image. Previews, overviews and transparency masks are passed over."""
    file.seek(0)
    with tifffile.TiffFile(file) as tiff:
        pages = [page.aspage() for page in islice(tiff.pages, _PAGES_LOOKED_AT)]
        if not pages:
            raise ValueError("it has no pages")
        page, *others = [page for page in pages if not (page.is_reduced or page.is_mask)] or pages[:1]
        check_size((page.imagelength, page.imagewidth), name)
        # ImageJ writes a large stack with only its first page in the directory.
        planes = max(page.imagedepth, (tiff.imagej_metadata or {}).get("images", 1))
        if planes > 1 or any(other.shaped[2:4] == page.shaped[2:4] for other in others):
            raise InputError(f"{name} is a stack of several images. Save each page as a file of its own.")
        yield page


def _check_samples(page: TiffPage, name: object) -> None:
    bands = page.samplesperpixel - 1 if _is_cmyk(page) else page.samplesperpixel
    if bands > MAX_BANDS:
        raise InputError(f"{name} has {bands} bands, and at most {MAX_BANDS} can be read. Save the ones that matter.")
    if page.dtype is None or page.dtype.kind not in "buif":
        raise InputError(f"{name} holds samples that are not real numbers. Save their magnitude as 32-bit floats.")
    if page.compression not in _FAX and page.compression not in tifffile.TIFF.DECOMPRESSORS:
        raise InputError(f"{name} is compressed in a way that cannot be read. Save it with LZW or deflate.")
    end = max(start + count for start, count in zip(page.dataoffsets, page.databytecounts, strict=False))
    if page.compression != COMPRESSION.NONE and end > page.parent.filehandle.size:
        raise ValueError("its pixels end early")  # Some codecs would fill in the rest in silence.


def _check_memory(page: TiffPage, name: object) -> None:
    if page.nbytes > _MOST_BYTES:
        raise InputError(
            f"{name} holds {page.nbytes / 10**9:.2f} GB of samples, over the limit of {_MOST_BYTES // 10**9}. "
            "Cut it into parts, scale it down, or save it with 8 or 16 bits."
        )
    # Each strip is read whole and decoded whole before it is copied into its place.
    strip = page.nbytes * math.prod(page.chunks) // page.size + max(page.databytecounts)
    if page.compression != COMPRESSION.NONE and page.nbytes + strip > _MOST_BYTES_WHILE_DECODING:
        raise InputError(
            f"{name} is compressed in pieces so large that reading it would take {(page.nbytes + strip) / 10**9:.1f} "
            "GB. Save it in tiles, or without compression."
        )


def _read_samples(page: TiffPage) -> np.ndarray:
    """H×W×C, whether the bands are stored together or one after another."""
    samples = page.asarray(squeeze=False, buffersize=_READ_BYTES)
    if page.planarconfig == PLANARCONFIG.SEPARATE:
        return np.moveaxis(samples[:, 0, :, :, 0], 0, -1)
    return samples[0, 0]


def _read_fax(file: IO[bytes], page: TiffPage) -> np.ndarray:
    """H×W×1 bool: the stored bits, found again from how they are shown."""
    is_white = _read_as_rgb(file, page)[..., :1] > 0
    return ~is_white if page.photometric == PHOTOMETRIC.MINISWHITE else is_white


def _needs_libtiff(page: TiffPage) -> bool:
    """Whether tifffile would give another colour space than RGB, or fail on subsampled colours."""
    if page.photometric == PHOTOMETRIC.YCBCR:
        return page.compression != COMPRESSION.JPEG or page.planarconfig == PLANARCONFIG.SEPARATE
    return page.photometric in _LAB


def _read_as_rgb(file: IO[bytes], page: TiffPage) -> np.ndarray:
    file.seek(0)
    rgba = imagecodecs.tiff_decode(file.read(), index=page.index, asrgb=True)
    return flip_array(rgba[..., :3], _read_orientation(page))  # libtiff mirrors but never transposes, so undo its part.


def _is_cmyk(page: TiffPage) -> bool:
    return page.photometric == PHOTOMETRIC.SEPARATED and page.samplesperpixel - len(page.extrasamples) == 4


def _add_palette(indices: np.ndarray, colormap: np.ndarray) -> Image.Image:
    colours = colormap.T[:256]
    if colours.max() > 255:  # The standard has 16 bits, but some programs write 8.
        colours = colours >> 8
    image = Image.fromarray(indices.astype(np.uint8, copy=False))
    image.putpalette(colours.astype(np.uint8).tobytes())
    return image


def _put_alpha_last(pixels: np.ndarray, extra_samples: tuple[int, ...]) -> tuple[np.ndarray, bool]:
    """The bands, and whether the file calls one of them alpha."""
    bands = list(range(pixels.shape[2]))
    for band, kind in enumerate(extra_samples, len(bands) - len(extra_samples)):
        if kind in _ALPHAS and band > 0:
            if band != bands[-1]:
                bands.append(bands.pop(band))
                pixels = pixels[..., bands]
            if kind == EXTRASAMPLE.ASSOCALPHA and pixels.flags.writeable:
                divide_by_alpha(pixels)
            return pixels, True
    return pixels, False


def _read_no_data(page: TiffPage) -> float | None:
    try:
        return float(str(page.tags.valueof("GDAL_NODATA")).replace(",", "."))
    except ValueError:
        return None


def _read_display(page: TiffPage) -> Display:
    inverted = page.tags.valueof("PhotometricInterpretation") == PHOTOMETRIC.MINISWHITE
    if page.bitspersample in range(2, 8):
        return Display(window=(0, 2**page.bitspersample - 1), inverted=inverted, stands_alone=True)
    return Display(inverted=inverted)


def _read_orientation(page: TiffPage) -> int:
    return page.tags.valueof("Orientation", UPRIGHT)
