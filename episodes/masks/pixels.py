"""Whatever holds a mask, to one plane of indices or to 8-bit colours."""

from dataclasses import dataclass

import numpy as np
from PIL import Image

from episodes.errors import InputError
from episodes.images.decoding import ImageLike, decode
from episodes.images.intensity import is_8bit_copy, spread_sample, to_8bit

_PASCAL_PALETTE_START = [[0, 0, 0], [128, 0, 0], [0, 128, 0]]


@dataclass(frozen=True)
class MaskPixels:
    values: np.ndarray
    """H×W integers, or H×W×3 uint8 if some pixel is not grey."""
    palette: np.ndarray | None = None
    """256×3 uint8, where the values index a palette that shows them apart."""
    lossy: bool = False
    single_channel: bool = False
    """Whether it was stored in a way that cannot hold colours."""

    @property
    def has_pascal_palette(self) -> bool:
        return self.palette is not None and _is_pascal(self.palette)

    def as_shown(self) -> "MaskPixels":
        """With colours in place of palette indices."""
        return self if self.palette is None else MaskPixels(_grey_if_colourless(self.palette[self.values]))


def read_mask_pixels(source: ImageLike, name: str) -> MaskPixels:
    decoded = decode(source)
    pixels = decoded.pixels
    if isinstance(pixels, Image.Image):
        if pixels.mode == "P" and (indexed := _indexed(pixels)):
            return indexed
        if pixels.mode not in ("1", "L", "LA", "RGB", "RGBA"):
            pixels = pixels.convert("RGBA")
        pixels = np.asarray(pixels)
    values = _whole_numbers(pixels, name)
    if values.ndim == 2:
        return MaskPixels(values, lossy=decoded.lossy, single_channel=True)
    if values.shape[2] == 3:
        return MaskPixels(_grey_if_colourless(values), lossy=decoded.lossy)
    return _painted(_grey_if_colourless(values[..., :-1]), values[..., -1], decoded.lossy)


def pack(values: np.ndarray) -> np.ndarray:
    """Colours along the last axis as 0xRRGGBB."""
    return values[..., 0].astype(np.int32) << 16 | values[..., 1].astype(np.int32) << 8 | values[..., 2]


def unpack(packed: np.ndarray | int) -> np.ndarray:
    return np.asarray(packed)[..., None] >> np.array([16, 8, 0]) & 255


def photograph_error(name: str) -> InputError:
    return InputError(
        f"{name} looks like a photograph, not a mask: most of it has no flat colour. "
        "Check that images and masks are not swapped, and save masks as PNG."
    )


def _indexed(image: Image.Image) -> MaskPixels | None:
    """None where an optimiser has ordered the palette, so that only its colours mean anything."""
    indices = np.asarray(image)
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


def _whole_numbers(pixels: np.ndarray, name: str) -> np.ndarray:
    if pixels.dtype == np.uint8:
        return pixels
    if pixels.dtype == bool:
        return to_8bit(pixels) if pixels.ndim == 3 else (pixels != 0).view(np.uint8)
    top = pixels.max()
    if pixels.dtype.kind == "f":
        if not np.isfinite(pixels).all():
            raise InputError(f"{name} holds NaN or infinity. Give those pixels 0, or the ignore index.")
        if (pixels != np.rint(pixels)).any():
            return _from_fractions(pixels, name)
    if pixels.ndim == 3 and top == 1 and pixels.dtype.kind == "f":
        return to_8bit(pixels)
    if pixels.min() >= 0 and top <= 255:
        return pixels.astype(np.uint8)
    if pixels.ndim == 3 or (top > 255 and not (pixels % 257).any()):
        return to_8bit(pixels)
    return pixels.astype(np.int64)


def _from_fractions(pixels: np.ndarray, name: str) -> np.ndarray:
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


def _grey_if_colourless(values: np.ndarray) -> np.ndarray:
    if values.max() <= 1:  # No one paints in such colours: it is a 0/1 mask whose channels were rounded apart.
        return values.max(axis=2)
    first = values[..., 0]
    grey = all(np.array_equal(first, values[..., channel]) for channel in range(1, values.shape[2]))
    return first if grey else values


def _painted(paint: np.ndarray, alpha: np.ndarray, lossy: bool) -> MaskPixels:
    """What is transparent is background. The rest keeps its paint, unless that is black or a cut-out photograph."""
    opaque = int(alpha.max())
    visible = alpha > opaque // 2
    if visible.all():
        return MaskPixels(paint, lossy=lossy)
    if not opaque:
        return MaskPixels(np.zeros_like(alpha))
    shown = paint[visible]
    sample = spread_sample(shown[None])
    counts = np.sort(np.unique(pack(sample) if paint.ndim == 3 else sample, return_counts=True)[1])
    if not shown.any() or (len(counts) > 16 and counts[-8:].sum() < counts.sum() / 2):
        return MaskPixels(visible.view(np.uint8))
    # Editors round the paint under a soft edge, so it is a little off there.
    rounded = len(counts) > 1 and shown.max() >= 64 and bool((alpha[visible] < opaque).any())
    paint = paint * (visible if paint.ndim == 2 else visible[..., None])
    return MaskPixels(paint if paint.ndim == 2 else _grey_if_colourless(paint), lossy=lossy or rounded)
