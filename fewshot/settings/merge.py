"""`fewshot merge`."""

from dataclasses import dataclass
from pathlib import Path
from typing import Literal

from tyro.conf import Positional

from fewshot.settings.groups import (
    HardwareSettings,
)


@dataclass(frozen=True, kw_only=True)
class MergeSettings(HardwareSettings):
    """Average checkpoints that descend from one trained starting point."""

    checkpoints: Positional[tuple[Path, ...]]
    """Checkpoints, or runs' folders for their last.safetensors."""
    out: Path
    """The file to write."""
    weights: tuple[float, ...] = ()
    """One for each checkpoint. Default: equal."""
    scope: Literal["all", "encoder"] | None = None
    """What is averaged; the rest is the donor's. Default: encoder for closed-set networks, else all."""
    donor: int = 1
    """Which checkpoint gives what is not averaged, counted from 1."""
    recalibrate: Path | None = None
    """A closed-set network's source data, on which to measure its BatchNorm statistics again."""
    allow_unrelated: bool = False
    """Average even with no shared trained starting point. The file records this."""
    overwrite: bool = False
    """Replace --out if it exists."""
