"""A user's folder of mixing pictures."""

import hashlib
import io
import warnings
from contextlib import suppress
from pathlib import Path

import numpy as np
from PIL import Image

from episodes.errors import InputError
from episodes.files.atomic import atomic_write
from episodes.files.cache_folder import cache_folder
from episodes.files.listing import image_files
from episodes.images import read_image, resize_image
from episodes.images.decoding import reporting_damage

SHORT_SIDE = 384
JPEG_QUALITY = 95


class PictureFolder:
    """The images below a folder, in order. The next readable one stands in for a damaged one, so no run ends on it."""

    def __init__(self, folder: Path) -> None:
        self.folder, self.paths = folder, image_files(folder, recursive=True)
        self.damaged: set[Path] = set()
        self[0]  # Fails now rather than in the middle of a run.

    def __len__(self) -> int:
        return len(self.paths)

    def __getitem__(self, index: int) -> np.ndarray:
        problems: dict[Path, InputError] = {}
        for offset in range(len(self)):
            path = self.paths[(index + offset) % len(self)]
            if path in self.damaged:
                continue
            try:
                picture = read_small_copy(path)
            except InputError as error:
                problems[path] = error
                continue
            self.damaged.update(problems)
            for problem in problems.values():
                warnings.warn(f"A mixing picture is left out. {problem}", stacklevel=2)
            return picture
        fix = next(iter(problems.values()), "Put pictures there, or give no folder to mix in generated ones.")
        raise InputError(f"{self.folder} holds no readable image to mix in. {fix}")


def read_small_copy(path: Path) -> np.ndarray:
    """The image, reduced and kept on disk: thousands would not fit in memory, and a large one is slow to decode."""
    with reporting_damage(path):
        status = path.stat()
    key = ascii((str(path.resolve()), status.st_size, status.st_mtime_ns, SHORT_SIDE, JPEG_QUALITY))
    copy = cache_folder() / "mixing-pictures" / f"{hashlib.sha256(key.encode()).hexdigest()}.jpg"
    with suppress(InputError):
        return read_image(copy)
    encoded = io.BytesIO()
    Image.fromarray(_reduce(read_image(path))).save(encoded, "JPEG", quality=JPEG_QUALITY)
    with suppress(OSError), atomic_write(copy) as partial:  # A cache that cannot be written only costs time.
        partial.write_bytes(encoded.getvalue())
    # Decoded again, so that a first run sees the pixels that a resumed one will.
    return read_image(Image.open(encoded))


def _reduce(image: np.ndarray) -> np.ndarray:
    """A short side of at most `SHORT_SIDE`; of a panorama, only as much as four times that."""
    short = min(image.shape[:2])
    image = image[: 4 * short, : 4 * short]
    scale = min(1, SHORT_SIDE / short)
    return resize_image(image, (round(image.shape[0] * scale), round(image.shape[1] * scale)))
