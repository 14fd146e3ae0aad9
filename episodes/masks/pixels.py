"""Whatever holds a mask, to one plane of indices or to 8-bit colours."""

from dataclasses import dataclass, replace

import numpy as np
from PIL import Image

from episodes.errors import InputError
from episodes.images.blocks import split_rows
from episodes.images.decoding import Decoded, ImageLike, decode
from episodes.images.intensity import is_8bit_copy, to_8bit
from episodes.masks.arrays import find_flat_pixels, map_blocks, sample_tiles
from episodes.masks.colours import SMALL_INDEX, as_triple, pack
from episodes.masks.transparency import choose_stand_in, find_visible, is_cut_out

_PASCAL_PALETTE_START = [[0, 0, 0], [128, 0, 0], [0, 128, 0]]
# Where there is so much more black than transparency, black is the canvas and transparency only its margin.
_BLACK_CANVAS_RATIO = 10
# Under a soft edge editors round the paint, which matters only for paint at least this bright.
_DARKEST_ROUNDED_PAINT = 64


@dataclass(frozen=True)
class MaskPixels:
    values: np.ndarray
    """H×W integers, or H×W×3 uint8 if some pixel is not grey."""
    palette: np.ndarray | None = None
    """256×3 uint8, where the values index a palette that shows them apart."""
    lossy: bool = False
    single_channel: bool = False
    """Whether it was stored in a way that cannot hold colours."""
    deep: bool = False
    """Whether it was stored as 16- or 32-bit whole numbers."""
    clear_key: int | None = None
    """The value or packed colour that transparent pixels were given."""
    black_paint: bool = False
    """Whether it was only black on transparency, which is given as 1 on 0."""
    no_data: np.ndarray | None = None
    """H×W bool: the pixels that are declared as unknown, and were given 0."""
    zero_is_no_data: bool = False

    @property
    def has_pascal_palette(self) -> bool:
        return self.palette is not None and _is_pascal(self.palette)

    def as_shown(self) -> "MaskPixels":
        """With colours in place of palette indices."""
        return self if self.palette is None else MaskPixels(_merge_grey_channels(self.palette[self.values]))


def read_mask_pixels(source: ImageLike, name: str) -> MaskPixels:
    """The stored values, whatever the file says about how to show them."""
    decoded = decode(source)
    if isinstance(decoded.pixels, Image.Image):
        if decoded.pixels.mode == "P" and (indexed := _read_indexed(decoded.pixels)):
            values, no_data = _blank_no_data(indexed.values, decoded.no_data)
            return replace(indexed, values=values, no_data=no_data, zero_is_no_data=decoded.no_data == 0)
        decoded = _as_array(decoded, decoded.pixels)
    stored, no_data = _blank_no_data(np.asarray(decoded.pixels), decoded.no_data)
    values = _convert_to_whole_numbers(stored, name)
    if values.ndim == 2:
        mask = MaskPixels(values, single_channel=True, deep=stored.dtype.kind in "ui" and stored.itemsize in (2, 4))
    elif values.shape[2] == 3:
        mask = MaskPixels(_merge_grey_channels(values))
    elif decoded.has_alpha or np.ptp(values[..., -1]) == 0:
        mask = _read_painted_layer(_merge_grey_channels(values[..., :-1]), values[..., -1], decoded.has_alpha)
    else:
        raise InputError(
            f"{name} has {values.shape[2]} bands, and the last is not marked as alpha. "
            "Save the mask as one band, with a value for each class."
        )
    return replace(
        mask,
        lossy=mask.lossy or decoded.lossy,
        no_data=mask.no_data if no_data is None else no_data,
        zero_is_no_data=decoded.no_data == 0,
    )


def photograph_error(name: str) -> InputError:
    return InputError(
        f"{name} looks like a photograph, not a mask: most of it has no flat colour. "
        "Check that images and masks are not swapped, and save masks as PNG."
    )


def _as_array(decoded: Decoded, image: Image.Image) -> Decoded:
    if image.mode in ("1", "L", "LA", "RGB", "RGBA"):
        return replace(decoded, pixels=_copy_pixels(image))
    return replace(decoded, pixels=_copy_pixels(image.convert("RGBA")), has_alpha=True)


def _copy_pixels(image: Image.Image) -> np.ndarray:
    """In blocks, because `np.asarray` holds two copies for a moment."""
    first, *others = split_rows(image.height, image.width)
    if not others:
        return np.asarray(image)
    corner = np.asarray(image.crop((0, 0, 1, 1)))
    pixels = np.empty((image.height, image.width, *corner.shape[2:]), corner.dtype)
    for rows in (first, *others):
        pixels[rows] = np.asarray(image.crop((0, rows.start, image.width, rows.stop)))
    return pixels


def _blank_no_data(pixels: np.ndarray, declared: float | None) -> tuple[np.ndarray, np.ndarray | None]:
    """The pixels with 0 for declared no-data, and where that is. A declared 0 is left for the whole set to decide."""
    if not declared:
        return pixels, None
    with np.errstate(over="ignore"):
        # The tag is text, so it may have more digits than the pixels' type.
        value = pixels.dtype.type(declared) if pixels.dtype.kind == "f" else declared
    missing = np.isnan(pixels) if np.isnan(value) else pixels == value
    missing = missing[..., :3].all(axis=2) if missing.ndim == 3 else missing
    if not missing.any():
        return pixels, None
    blanked = pixels.copy()
    blanked[missing] = 0
    return blanked, missing


def _read_indexed(image: Image.Image) -> MaskPixels | None:
    """None where an optimiser has ordered the palette, so that only its colours mean anything."""
    indices = _copy_pixels(image)
    entries = np.array(image.getpalette() or [], np.uint8).reshape(-1, 3)
    palette = np.zeros((256, 3), np.uint8)
    palette[: len(entries)] = entries
    used = np.flatnonzero(image.histogram())
    shown = pack(palette[used])
    if _is_pascal(palette):
        return MaskPixels(indices, palette)
    if _hides_classes(image, used):
        return None
    if len(np.unique(shown)) < len(used) or (palette[used] == used[:, None]).all():
        return MaskPixels(indices)
    if palette[0].any() and (len(entries) == 1 or (shown[used != 255] == 0).any()):
        return None
    return MaskPixels(indices, palette)


def _is_pascal(palette: np.ndarray) -> bool:
    return palette[:3].tolist() == _PASCAL_PALETTE_START


def _hides_classes(image: Image.Image, used: np.ndarray) -> bool:
    """Whether an index other than 0 and 255 is more transparent than the rest, as a background or soft edge is."""
    transparency = image.info.get("transparency")
    if isinstance(transparency, bytes):
        alphas = np.frombuffer(transparency.ljust(256, b"\xff"), np.uint8)[used]
    elif image.palette and image.palette.mode == "RGBA":
        alphas = np.array(image.getpalette("RGBA")).reshape(-1, 4)[:, 3].take(used, mode="clip")
    else:
        alphas = np.where(used == transparency, 0, 255)
    return bool((alphas[(used != 0) & (used != 255)] < max(alphas.max(), 1)).any())


def _convert_to_whole_numbers(pixels: np.ndarray, name: str) -> np.ndarray:
    if pixels.dtype == np.uint8:
        return pixels
    if pixels.dtype == bool:
        return to_8bit(pixels) if pixels.ndim == 3 else (pixels != 0).view(np.uint8)
    top = pixels.max()
    if pixels.dtype.kind == "f":
        if not np.isfinite(pixels).all():
            raise InputError(f"{name} holds NaN or infinity. Give those pixels 0, or the ignore index.")
        if map_blocks(lambda block: block != np.rint(block), pixels).any():
            return _convert_fractions(pixels, name)
    if pixels.ndim == 3 and top == 1 and pixels.dtype.kind == "f":
        return to_8bit(pixels)
    if pixels.min() >= 0 and top <= 255:
        return pixels.astype(np.uint8)
    if pixels.ndim == 3 or _is_widened(pixels):
        return to_8bit(pixels)
    return pixels if pixels.dtype in (np.uint16, np.int16, np.int32) else pixels.astype(np.int64)


def _is_widened(pixels: np.ndarray) -> bool:
    """Whether 8-bit levels were stretched to 16 bits."""
    top = int(pixels.max())
    return 255 < top <= 65535 and top % 257 == 0 and pixels.min() >= 0 and not (pixels % 257).any()


def _convert_fractions(pixels: np.ndarray, name: str) -> np.ndarray:
    """An 8-bit mask that was divided by 255, or probabilities on a scale of 1 or 255."""
    top = pixels.max()
    if top <= 1 and is_8bit_copy(pixels):
        return to_8bit(pixels)
    if not (top < 1.5 or 128 <= top < 384) or pixels.min() < -top / 2:
        raise InputError(
            f"{name} holds fractions from {pixels.min():g} to {top:g}, which are neither class indices nor "
            "probabilities. Threshold it, and resize masks by nearest neighbour."
        )
    white = 1 if top < 1.5 else 255
    if pixels.ndim == 3:
        return np.rint(np.clip(pixels * (255 / white), 0, 255)).astype(np.uint8)
    return (pixels >= white / 2).view(np.uint8)


def _merge_grey_channels(values: np.ndarray) -> np.ndarray:
    if values.max() <= 1:  # No one paints in such colours: it is a 0/1 mask whose channels were rounded apart.
        return values.max(axis=2)
    first = values[..., 0]
    grey = all(np.array_equal(first, values[..., channel]) for channel in range(1, values.shape[2]))
    return np.ascontiguousarray(first) if grey else values


def _read_painted_layer(paint: np.ndarray, alpha: np.ndarray, is_alpha: bool) -> MaskPixels:
    """What is transparent is background. The rest keeps its paint, unless that is a cut-out photograph."""
    if not is_alpha or 0 < alpha.min() == alpha.max():
        return MaskPixels(paint)
    visible, is_soft = find_visible(alpha)
    if visible.all():
        return MaskPixels(paint)
    paint = paint * (visible if paint.ndim == 2 else visible[..., None])
    paint = paint if paint.ndim == 2 else _merge_grey_channels(paint)
    if not paint.any() or is_cut_out(paint, visible):
        return MaskPixels(visible.view(np.uint8), clear_key=0, black_paint=not paint.any())

    brightest = int(paint.max())
    lossy = is_soft and brightest >= _DARKEST_ROUNDED_PAINT and _has_several_paints(paint, visible)
    black = visible & (paint == 0 if paint.ndim == 2 else ~paint.any(axis=2))
    if not (find_flat_pixels(sample_tiles(black)) & sample_tiles(black) if is_soft else black).any():
        return MaskPixels(paint, lossy=lossy, clear_key=0)
    if paint.ndim == 2 and brightest < SMALL_INDEX:
        return MaskPixels(paint, no_data=~visible)  # Indices with a 0 of their own: transparency is none of them.
    if np.count_nonzero(black) > _BLACK_CANVAS_RATIO * (visible.size - np.count_nonzero(visible)):
        return MaskPixels(paint, lossy=lossy)
    colours = paint if paint.ndim == 3 else np.dstack([paint] * 3)
    stand_in = choose_stand_in(colours)
    colours[~visible] = as_triple(stand_in)
    return MaskPixels(colours, lossy=lossy, clear_key=stand_in)


def _has_several_paints(paint: np.ndarray, visible: np.ndarray) -> bool:
    shown = paint[visible]
    return bool((shown != shown[0]).any())
