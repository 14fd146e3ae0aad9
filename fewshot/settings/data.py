"""`fewshot data check` and `fewshot data pack`."""

from dataclasses import dataclass
from pathlib import Path

from fewshot.settings.base import BENCHMARK_SIZE
from fewshot.settings.groups import DataSettings


@dataclass(frozen=True, kw_only=True)
class CheckSettings(DataSettings):
    """Say which data sets a folder holds, and what is skipped and why."""

    benchmark: tuple[str, ...] = ()
    """Default: all that --datapath holds."""


@dataclass(frozen=True, kw_only=True)
class PackSettings(DataSettings):
    """Pack a data set into one HDF5 file of decoded, resized images."""

    out: Path
    """The file to write, such as isic.h5."""
    benchmark: str | None = None
    """Default: the one that --datapath holds. A street data set, such as cityscapes, must be named."""
    size: int = BENCHMARK_SIZE
    """Images are resized to this square."""
    overwrite: bool = False
    """Replace the file if it exists."""
