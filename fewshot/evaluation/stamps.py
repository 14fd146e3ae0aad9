"""Checksums that tell whether images or masks have changed, without decoding them and wherever they now lie."""

import zlib
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import is_dataclass
from functools import cache, partial
from pathlib import Path

import torch
from torch import Tensor

BLOCK, BLOCKS = 1 << 16, 16


class Stamper:
    """Reads each file once."""

    def __init__(self) -> None:
        self.of_file = cache(file_checksum)

    def __call__(self, episodes: Sequence[Sequence[object]]) -> Tensor:
        """Each episode's samples or scenes → [episodes, images]"""
        stamps = [[zlib.crc32(repr(list(self.numbers(each))).encode()) for each in images] for images in episodes]
        return torch.tensor(stamps, dtype=torch.int64)

    def numbers(self, value: object) -> Iterator[int]:
        """Every reader keeps its files, label tables and stored checksums somewhere in its samples' fields."""
        if isinstance(value, Path):
            yield self.of_file(value)
        elif isinstance(value, int):
            yield value
        elif isinstance(value, tuple):
            for part in value:
                yield from self.numbers(part)
        elif isinstance(value, Mapping):
            yield from self.numbers(tuple(sorted(value.items(), key=lambda item: str(item[0]))))
        elif isinstance(value, partial):
            yield from self.numbers(value.args)
        elif is_dataclass(value):
            yield from self.numbers(tuple(vars(value).values()))


def file_checksum(path: Path) -> int:
    """Of a file's size and of evenly spread blocks, which are all of it up to a megabyte."""
    size = path.stat().st_size
    checksum = zlib.crc32(str(size).encode())
    with path.open("rb") as file:
        for offset in range(0, size, max(BLOCK, size // BLOCKS)):
            file.seek(offset)
            checksum = zlib.crc32(file.read(BLOCK), checksum)
    return checksum
