"""DICOM files, through the optional pydicom."""

import os
from pathlib import Path
from typing import IO, Any

from episodes.errors import InputError
from episodes.files.listing import DICOM_SUFFIXES
from episodes.images.decoded import Decoded, check_size
from episodes.images.dicom_display import read_display, read_padding

_MARK_AT = 128


def is_dicom(file: IO[bytes], path: str | os.PathLike) -> bool:
    """By its mark, or by its name, since old files have no preamble."""
    file.seek(_MARK_AT)
    return file.read(4) == b"DICM" or Path(path).suffix.lower() in DICOM_SUFFIXES


def read_shape(file: IO[bytes], name: object) -> tuple[int, int]:
    header = _read(file, name, stop_before_pixels=True)
    if "Rows" not in header:
        raise InputError(f"{name} holds no DICOM image. Leave it out, or export it again.")
    if int(header.get("NumberOfFrames") or 1) > 1:
        raise InputError(f"{name} holds {header.NumberOfFrames} frames. Save each frame as a file of its own.")
    return check_size((header.Rows, header.Columns), name)


def is_deep(file: IO[bytes], name: object) -> bool:
    """Even 8-bit grey counts, since each slice may have a window of its own."""
    header = _read(file, name, stop_before_pixels=True)
    return header.get("BitsAllocated", 8) > 8 or header.get("SamplesPerPixel") == 1


def decode(file: IO[bytes], name: object) -> Decoded:
    read_shape(file, name)
    dataset = _read(file, name)
    from pydicom import uid

    dataset.file_meta.setdefault("TransferSyntaxUID", uid.ImplicitVRLittleEndian)
    try:
        stored = dataset.pixel_array
    except RuntimeError as error:
        raise InputError(
            f"{name} is compressed as {dataset.file_meta.TransferSyntaxUID.name}, which could not be decoded. "
            "Run `pip install pylibjpeg[all]`, or export it uncompressed."
        ) from error
    lossy = dataset.get("LossyImageCompression") == "01"
    padding = read_padding(dataset, "PixelPaddingValue")
    return Decoded(stored, lossy, no_data=padding, display=read_display(dataset, stored))


def _read(file: IO[bytes], name: object, stop_before_pixels: bool = False) -> Any:
    try:
        import pydicom
    except ImportError as error:
        raise InputError(f'{name} is a DICOM file. Install the extra that reads it: pip install ".[dicom]"') from error
    file.seek(0)
    return pydicom.dcmread(file, stop_before_pixels=stop_before_pixels, force=True)
