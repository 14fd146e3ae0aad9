"""Binary masks, and what every mask needs: resizing, and a size that matches its image."""

import numpy as np
from PIL import Image

from episodes.dataset import IGNORE
from episodes.errors import InputError
from episodes.images.decoding import ImageLike, describe
from episodes.images.intensity import sample_evenly
from episodes.masks.arrays import count_keys
from episodes.masks.pixels import photograph_error, read_mask_pixels
from episodes.masks.specks import FEW_PIXELS, find_specks, paint_over


def read_binary_mask(source: ImageLike) -> np.ndarray:
    """H×W bool: where a mask that is known to be binary is over half of its brightest value.

    A photograph in a mask's place is an InputError.
    """
    name = describe(source, "The mask")
    mask = read_mask_pixels(source, name)
    if mask.has_pascal_palette:
        return (mask.values != 0) & (mask.values != IGNORE)
    if mask.palette is not None and len(np.unique(sample_evenly(mask.values))) <= 2:
        return mask.values != 0
    values = mask.as_shown().values
    if values.ndim == 3:
        # Grey, as released PATNet reads it; dark paint such as blue would vanish there.
        grey = np.asarray(Image.fromarray(values).convert("L"))
        values = grey if grey.max() >= 128 else values.max(axis=2)
    top, sample = int(values.max()), sample_evenly(values)
    if ((sample > top / 8) & (sample < top * 7 / 8)).mean() > 0.5 and len(np.unique(sample)) > 32:
        raise photograph_error(name)
    is_object = values > top // 2
    if np.count_nonzero(is_object) > FEW_PIXELS:
        return is_object
    return _threshold_without_strays(values)


def _threshold_without_strays(values: np.ndarray) -> np.ndarray:
    """A stray 255 in a 0/1 mask must not set the threshold."""
    counts = count_keys(values)
    specks = find_specks(values, counts)
    top = max(counts.keys() - specks.keys(), default=0)
    if not 0 < top <= max(counts) // 2:
        return values > max(counts) // 2
    labels = (values > top // 2).view(np.uint8)
    paint_over(labels, values, specks)
    return labels.view(bool)


def resize_labels(labels: np.ndarray, size: int | tuple[int, int]) -> np.ndarray:
    """To size×size or (height, width), picking the pixels that torch's `nearest` picks."""
    height, width = size if isinstance(size, tuple) else (size, size)
    return labels.take(_pick_nearest(labels.shape[0], height), axis=0).take(
        _pick_nearest(labels.shape[1], width), axis=1
    )


def check_same_shape(
    image_shape: tuple[int, ...], mask_shape: tuple[int, ...], image_name: object, mask_name: object
) -> None:
    """Raise an InputError that names both unless their heights and widths agree."""
    (height, width), (mask_height, mask_width) = image_shape[:2], mask_shape[:2]
    if (height, width) != (mask_height, mask_width):
        turned = (height, width) == (mask_width, mask_height)
        fix = "Turn the mask as a viewer shows the image." if turned else "Save the mask at the image's size."
        raise InputError(
            f"{mask_name} is {mask_width}×{mask_height} pixels, but {image_name} is {width}×{height}. {fix}"
        )


def _pick_nearest(old: int, new: int) -> np.ndarray:
    # torch computes this in float32, which picks other pixels than exact arithmetic would.
    positions = np.arange(new, dtype=np.float32) * (np.float32(old) / np.float32(new))
    return np.minimum(positions.astype(np.intp), old - 1)
