"""Images as people have them, to H×W×3 uint8."""

from episodes.images.decoding import MAX_PIXELS, ImageLike, image_shape
from episodes.images.reading import read_image, resize_image

__all__ = ["MAX_PIXELS", "ImageLike", "image_shape", "read_image", "resize_image"]
