"""Inks, premultiplied colours and further bands, to red, green and blue."""

import numpy as np

from episodes.images.blocks import split_rows


def full_value(dtype: np.dtype) -> float:
    """Full ink, or full opacity, in samples of this type."""
    return np.iinfo(dtype).max if dtype.kind in "ui" else 1


def cmyk_to_rgb(inks: np.ndarray) -> np.ndarray:
    """Overwrites `inks`. A band after the four inks is kept, as the fourth."""
    full = full_value(inks.dtype)
    for rows in split_rows(*inks.shape[:2]):
        paper = full - inks[rows, :, :4].astype(np.float32)
        _store(paper[..., :3] * paper[..., 3:] / full, inks[rows, :, 1:4])
    return inks[..., 1:]


def divide_by_alpha(pixels: np.ndarray) -> None:
    """Restore, in place, colours that were stored multiplied by the last band."""
    full = full_value(pixels.dtype)
    for rows in split_rows(*pixels.shape[:2]):
        colours, opacity = pixels[rows, :, :-1], pixels[rows, :, -1:] / full
        partly = (opacity > 0) & (opacity < 1)
        _store(np.where(partly, np.minimum(colours / np.where(partly, opacity, 1), full), colours), colours)


def fold_bands(pixels: np.ndarray) -> np.ndarray:
    """8-bit pixels with two or four bands as three channels, in which a change in any one band shows.

    Two bands are red and green, with their mean as blue. A fourth band is averaged into each of the first three.
    """
    if pixels.shape[2:] == (2,):
        return np.dstack([pixels, _average(pixels[..., 0], pixels[..., 1])])
    if pixels.shape[2:] == (4,):
        return _average(pixels[..., :3], pixels[..., 3:])
    return pixels


def _average(first: np.ndarray, second: np.ndarray) -> np.ndarray:
    return (np.add(first, second, dtype=np.uint16) // 2).astype(np.uint8)


def _store(values: np.ndarray, target: np.ndarray) -> None:
    target[...] = values if target.dtype.kind == "f" else np.rint(values)
