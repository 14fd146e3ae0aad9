"""Checksums that tell whether images or masks have changed, without decoding them and wherever they now lie."""

import zlib
from collections.abc import Iterator, Sequence
from functools import cache
from pathlib import Path

import torch
from torch import Tensor

from episodes.dataset import Sample
from episodes.store.reading import StoredSample

# A megabyte of a file is enough to notice that it was written again.
BLOCK, BLOCKS = 1 << 16, 16
# The attributes in which samples keep their files, or things that keep files in the same way.
FILE_ATTRIBUTES = ("image", "mask", "file", "pair", "pairs", "scene")


class Stamper:
    """Reads each file once."""

    def __init__(self) -> None:
        self.of_file = cache(file_checksum)

    def __call__(self, episodes: Sequence[Sequence[Sample]]) -> Tensor:
        """Each episode's samples → [episodes, images]"""
        return torch.tensor([[self.stamp(each) for each in images] for images in episodes], dtype=torch.int64)

    def stamp(self, image: Sample) -> int:
        """Of its files' bytes and its classes' names. Counts store it, so it must depend on nothing else."""
        checksums = {image.checksum} if isinstance(image, StoredSample) else set(map(self.of_file, files_of(image)))
        return zlib.crc32(ascii([sorted(checksums), list(image.classes)]).encode())


def files_of(holder: object) -> Iterator[Path]:
    if isinstance(holder, Path):
        yield holder
    elif isinstance(holder, tuple):
        for part in holder:
            yield from files_of(part)
    elif holder is not None:
        for name in FILE_ATTRIBUTES:
            yield from files_of(getattr(holder, name, None))


def file_checksum(path: Path) -> int:
    """Of a file's size and of evenly spread blocks, which are all of it up to a megabyte."""
    size = path.stat().st_size
    checksum = zlib.crc32(str(size).encode())
    with path.open("rb") as file:
        for offset in range(0, size, max(BLOCK, size // BLOCKS)):
            file.seek(offset)
            checksum = zlib.crc32(file.read(BLOCK), checksum)
    return checksum
