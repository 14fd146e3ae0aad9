"""How a DICOM file asks to be shown: PS3.3 sections C.11.1 (rescaling), C.11.2 (windows) and C.11.6 (inversion)."""

import hashlib
from collections.abc import Callable
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np

from episodes.images.decoded import Display, Window
from episodes.images.intensity import find_certain_copy_factor, find_copy_factor, sample_levels

# Each is an exposure of its own, even where two are filed as one series.
_RADIOGRAPHS = ("CR", "DX", "MG", "IO", "PX", "RG")
# Scanners often give each of these slices an automatic window.
_SLICES = ("CT", "MR", "PT", "NM")
_SERIES_ID_BYTES = 6  # Few enough for a JSON number to hold exactly.


def read_display(dataset: Any, stored: np.ndarray) -> Display:
    from pydicom.pixels import apply_color_lut

    if dataset.PhotometricInterpretation == "PALETTE COLOR":
        return Display(rescale=lambda indices: apply_color_lut(indices, dataset)[..., :3], stands_alone=True)
    if stored.ndim == 3:
        return Display()

    # A MONOCHROME1 file says INVERSE as well, and means one inversion.
    inverted = dataset.PhotometricInterpretation == "MONOCHROME1" or dataset.get("PresentationLUTShape") == "INVERSE"
    display = Display(rescale=partial(_rescale, dataset), inverted=inverted, stands_alone=True)
    voi = _find_group(dataset, "FrameVOILUTSequence")
    if voi.get("VOILUTSequence"):
        return _add_voi_table(display, dataset, voi.VOILUTSequence[0])

    window = _read_window(voi)
    if window is None and (copy_window := _find_copy_window(dataset, stored, inverted, find_certain_copy_factor)):
        return replace(display, window=copy_window)
    modality = dataset.get("Modality")
    stands_alone = modality in _RADIOGRAPHS or (window is not None and modality not in _SLICES)
    sigmoid = window is not None and voi.get("VOILUTFunction") == "SIGMOID"
    window = window or _find_copy_window(dataset, stored, inverted, find_copy_factor)
    return replace(display, window=window, sigmoid=sigmoid, series=_identify_series(dataset), stands_alone=stands_alone)


def read_padding(dataset: Any, keyword: str) -> int | None:
    value = dataset.get(keyword)
    if not isinstance(value, int):
        return None
    signed = dataset.get("PixelRepresentation") == 1
    return value - 2**16 if signed and value >= 2**15 else value  # Some scanners write −2000 as 63536.


def _find_group(dataset: Any, keyword: str) -> Any:
    """Where an Enhanced file keeps the settings that a classic one has at its top level."""
    for groups in ("PerFrameFunctionalGroupsSequence", "SharedFunctionalGroupsSequence"):
        if dataset.get(groups) and (items := dataset.get(groups)[0].get(keyword)):
            return items[0]
    return dataset


def _rescale(dataset: Any, stored: np.ndarray) -> np.ndarray:
    """The values in the modality's units, with NaN for padding."""
    values = _to_modality_units(dataset, stored)
    if (padding := read_padding(dataset, "PixelPaddingValue")) is not None:
        limit = read_padding(dataset, "PixelPaddingRangeLimit")
        first, last = sorted((padding, padding if limit is None else limit))
        values[(stored >= first) & (stored <= last)] = np.nan
    return values


def _to_modality_units(dataset: Any, stored: np.ndarray) -> np.ndarray:
    group = _find_group(dataset, "PixelValueTransformationSequence")
    if group.get("ModalityLUTSequence"):
        table, first, _ = _read_table(dataset, group.ModalityLUTSequence[0])
        return _look_up(stored, table, first)
    values = stored.astype(np.float32)
    values *= float(group.get("RescaleSlope") or 1)
    values += float(group.get("RescaleIntercept") or 0)
    return values


def _read_window(voi: Any) -> Window | None:
    """The file's first window."""
    centres, widths = voi.get("WindowCenter"), voi.get("WindowWidth")
    if centres in (None, "") or widths in (None, ""):
        return None
    centre, width = float(np.ravel(centres)[0]), float(np.ravel(widths)[0])
    black, white = centre - width / 2, centre + width / 2
    if voi.get("VOILUTFunction") not in ("LINEAR_EXACT", "SIGMOID"):
        white -= 1
    return (black, white) if white > black else None


def _add_voi_table(display: Display, dataset: Any, item: Any) -> Display:
    table, first, bits = _read_table(dataset, item)
    top = 2**bits - 1
    if not top / 4 < table.max() <= top:  # Many files declare 16 bits for a table of 12.
        top = max(1, 2 ** int(table.max()).bit_length() - 1)
    return replace(display, rescale=lambda stored: _look_up(_rescale(dataset, stored), table, first), window=(0, top))


def _read_table(dataset: Any, item: Any) -> tuple[np.ndarray, int, int]:
    """A lookup table's entries, the value that the first is for, and their bits.

    pydicom's own functions wrap round in an 8-bit table of over 256 entries.
    """
    count, first, bits = item.LUTDescriptor
    count = count % 2**16 or 2**16
    if not isinstance(item.LUTData, bytes):
        words = np.array(item.LUTData, ndmin=1).astype("<u2")
    else:
        little_endian = dataset.file_meta.TransferSyntaxUID.is_little_endian
        words = np.frombuffer(item.LUTData, "<u2" if little_endian else ">u2").astype("<u2")
    two_in_a_word = bits <= 8 and len(words) < count
    return (words.view(np.uint8) if two_in_a_word else words)[:count], first, bits


def _look_up(values: np.ndarray, table: np.ndarray, first: int) -> np.ndarray:
    """Values beyond the table get its first or last entry. NaN stays."""
    positions = np.rint(values.astype(np.float32) - first)
    entries = table.take(np.nan_to_num(positions).astype(np.int32), mode="clip")
    return np.where(np.isnan(positions), positions, entries)


def _find_copy_window(
    dataset: Any, stored: np.ndarray, inverted: bool, find_factor: Callable[[np.ndarray], float | None]
) -> Window | None:
    """The window that gives back an 8-bit picture, if the stored values or their negative are a copy of one."""
    if _find_group(dataset, "PixelValueTransformationSequence").get("ModalityLUTSequence"):
        return None
    levels = sample_levels(stored, read_padding(dataset, "PixelPaddingValue")).astype(float)
    top = 2 ** dataset.get("BitsStored", 16) - 1
    if stored.dtype == np.uint8:
        ends = [0.0, top]
    elif factor := find_factor(levels):
        ends = [0.0, 255 * factor]
    elif inverted and (factor := find_factor(top - levels)):
        ends = [top - 255 * factor, top]
    else:
        return None
    black, white = sorted(_to_modality_units(dataset, np.array(ends)).tolist())
    return black, white


def _identify_series(dataset: Any) -> int:
    modality = dataset.get("Modality")
    # Hounsfield units mean the same in every scan, so all CT counts as one series.
    name = "CT" if modality == "CT" else dataset.get("SeriesInstanceUID")
    if not name or modality in _RADIOGRAPHS:
        return 0
    return int.from_bytes(hashlib.sha256(str(name).encode()).digest()[:_SERIES_ID_BYTES], "big")
