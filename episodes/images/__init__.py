"""Images as people have them, to H×W×3 uint8."""

from episodes.images.decoding import MAX_PIXELS, ImageLike, image_shape
from episodes.images.intensity_scale import IntensityScale, shared_scale
from episodes.images.reading import read_image, resize_image, shape_within

__all__ = [
    "MAX_PIXELS",
    "ImageLike",
    "IntensityScale",
    "image_shape",
    "read_image",
    "resize_image",
    "shape_within",
    "shared_scale",
]
