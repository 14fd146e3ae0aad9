"""Each support's labels at its own size, kept so that the same image, met as a query, can have them back."""

import hashlib
import zlib
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from episodes.errors import InputError

# Labels are flat, so the quickest level already makes them a hundred times smaller.
COMPRESSION_LEVEL = 1


@dataclass(frozen=True)
class Original:
    shape: tuple[int, int]
    image_hash: str
    packed_labels: bytes

    @classmethod
    def of(cls, image: np.ndarray, labels: np.ndarray) -> "Original":
        packed = zlib.compress(np.ascontiguousarray(labels).data, COMPRESSION_LEVEL)
        return cls((image.shape[0], image.shape[1]), hash_pixels(image), packed)

    def unpack_labels(self) -> np.ndarray:
        """The bytes may come from a file, so no more is unpacked than the shape asks for."""
        try:
            unpacked = zlib.decompressobj().decompress(self.packed_labels, self.shape[0] * self.shape[1] + 1)
            return np.frombuffer(unpacked, np.uint8).reshape(self.shape)
        except (zlib.error, ValueError) as error:
            raise InputError("A support's labels in this saved segmenter are damaged. Copy it again.") from error


def find_original(image: np.ndarray, originals: Sequence[Original]) -> Original | None:
    """The support whose pixels are those of `image`."""
    same_shape = {original.image_hash: original for original in originals if original.shape == image.shape[:2]}
    return same_shape.get(hash_pixels(image)) if same_shape else None


def hash_pixels(image: np.ndarray) -> str:
    return hashlib.sha256(np.ascontiguousarray(image).data).hexdigest()
