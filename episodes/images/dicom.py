"""DICOM images as a viewer shows them, through the optional pydicom."""

import os
from pathlib import Path
from typing import IO, Any

import numpy as np

from episodes.errors import InputError
from episodes.files.listing import DICOM_SUFFIXES
from episodes.images.intensity import apply_window, is_8bit_copy, to_8bit


def is_dicom(file: IO[bytes], path: str | os.PathLike) -> bool:
    """By its mark, or by its name, since old files have no preamble."""
    file.seek(128)
    return file.read(4) == b"DICM" or Path(path).suffix.lower() in DICOM_SUFFIXES


def read_shape(file: IO[bytes], name: object) -> tuple[int, int]:
    header = _read(file, name, stop_before_pixels=True)
    if "Rows" not in header:
        raise InputError(f"{name} holds no DICOM image. Leave it out, or export it again.")
    if int(header.get("NumberOfFrames") or 1) > 1:
        raise InputError(f"{name} holds {header.NumberOfFrames} frames. Save each frame as a file of its own.")
    return header.Rows, header.Columns


def read_pixels(file: IO[bytes], name: object) -> np.ndarray:
    """H×W or H×W×3 uint8, in which more is brighter."""
    dataset = _read(file, name)
    from pydicom import pixels, uid

    dataset.file_meta.setdefault("TransferSyntaxUID", uid.ImplicitVRLittleEndian)
    try:
        stored = dataset.pixel_array
    except RuntimeError as error:
        raise InputError(
            f"{name} is compressed as {dataset.file_meta.TransferSyntaxUID.name}, which could not be decoded. "
            "Run `pip install pylibjpeg[all]`, or export it uncompressed."
        ) from error
    if dataset.PhotometricInterpretation == "PALETTE COLOR":
        return to_8bit(pixels.apply_color_lut(stored, dataset)[..., :3])
    if stored.ndim == 3:
        return to_8bit(stored)

    inverted = dataset.PhotometricInterpretation == "MONOCHROME1"
    values = pixels.apply_modality_lut(stored, dataset)
    if dataset.get("VOILUTSequence"):
        grey = to_8bit(pixels.apply_voi_lut(values.astype(int), dataset))
    elif window := _window(dataset):
        grey = apply_window(values, *window)
    elif is_8bit_copy(values):
        grey = to_8bit(values)
    elif inverted and is_8bit_copy(positive := 2**dataset.BitsStored - 1 - values.astype(float)):
        return to_8bit(positive)
    else:
        keeps_order = float(dataset.get("RescaleSlope") or 1) > 0 and "ModalityLUTSequence" not in dataset
        grey = to_8bit(stored if keeps_order and is_8bit_copy(stored) else values)
    return 255 - grey if inverted else grey


def _window(dataset: Any) -> tuple[float, float] | None:
    """The values shown as black and white by the file's first window (DICOM PS3.3 C.11.2.1.2)."""
    centres, widths = dataset.get("WindowCenter"), dataset.get("WindowWidth")
    if centres is None or widths is None:
        return None
    centre, width = float(np.ravel(centres)[0]), float(np.ravel(widths)[0])
    return (centre - width / 2, centre + width / 2 - 1) if width > 1 else None


def _read(file: IO[bytes], name: object, stop_before_pixels: bool = False) -> Any:
    try:
        import pydicom
    except ImportError as error:
        raise InputError(f'{name} is a DICOM file. Install the extra that reads it: pip install ".[dicom]"') from error
    file.seek(0)
    return pydicom.dcmread(file, stop_before_pixels=stop_before_pixels, force=True)
