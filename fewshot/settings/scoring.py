"""The flags that both evaluate commands have."""

from dataclasses import dataclass
from pathlib import Path

from fewshot.settings.shared import HardwareSettings, RunSettings


@dataclass(frozen=True, kw_only=True)
class ScoringSettings(RunSettings, HardwareSettings):
    resume: bool = False
    """Go on with the evaluation in --logpath, with its flags."""
    compare: tuple[Path, ...] = ()
    """The --logpath of earlier evaluations of the same episodes or images, to show the gain over each."""
