"""Images as people have them, to H×W×3 uint8."""

import numpy as np
from PIL import Image

from episodes.images.decoding import ImageLike, decode
from episodes.images.intensity import to_8bit


def read_image(source: ImageLike, size: int | None = None) -> np.ndarray:
    """A new, upright H×W×3 uint8 array, resized to size×size if given. Alpha is dropped."""
    pixels = decode(source).pixels
    if isinstance(pixels, np.ndarray):
        if pixels.ndim == 3:
            pixels = pixels[..., :3] if pixels.shape[2] > 2 else pixels[..., 0]
        pixels = to_8bit(pixels)
        if size is None and pixels.ndim == 3:
            return np.array(pixels, order="C")
        pixels = Image.fromarray(pixels)
    image = _grey_or_rgb(pixels)
    if size is not None:
        image = image.resize((size, size), Image.Resampling.BILINEAR)
    return np.array(image if image.mode == "RGB" else image.convert("RGB"))


def resize_image(array: np.ndarray, size: int | tuple[int, int]) -> np.ndarray:
    """Antialiased bilinear, to size×size or (height, width)."""
    height, width = size if isinstance(size, tuple) else (size, size)
    return np.array(Image.fromarray(array).resize((width, height), Image.Resampling.BILINEAR))


def _grey_or_rgb(image: Image.Image) -> Image.Image:
    """Grey stays grey until it has been resized, which is a third of the work."""
    if image.mode in ("L", "RGB"):
        return image
    if image.mode == "P":
        image = image.convert("RGBA")  # Straight to RGB warns about transparency.
    return image.convert("L" if image.mode in ("1", "LA") else "RGB")
