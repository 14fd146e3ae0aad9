"""`fewshot demo`."""

from dataclasses import dataclass
from pathlib import Path

from fewshot.settings.base import Settings


@dataclass(frozen=True, kw_only=True)
class DemoSettings(Settings):
    """Segment, train and evaluate on generated images. Needs no data."""

    logpath: Path | None = None
    """The output folder, new or empty. Default: a new folder in logs/."""
    steps: int = 200
    """Length of the training."""
    device: str = "auto"
    """auto, cpu, cuda or cuda:N."""
