"""`fewshot evaluate`."""

from dataclasses import dataclass
from pathlib import Path

from fewshot.settings.groups import (
    DataSettings,
    PredictorSettings,
    ScoringSettings,
)


@dataclass(frozen=True, kw_only=True)
class EvaluateSettings(ScoringSettings, DataSettings, PredictorSettings):
    """Score a method on benchmark episodes."""

    benchmark: tuple[str, ...] = ()
    """deepglobe, isic, lung, fss (cdfss means these four), pascal or custom. Default: all that --datapath holds."""
    nshot: tuple[int, ...] = (1,)
    """One or more numbers of supports."""
    fold: int | None = None
    """PASCAL's fold; 4 means all 20 classes. Default: the checkpoint's, or 4."""
    episodes: int | None = None
    """Episodes in each run. Default: 1200; 2400 for fss and 1000 for pascal."""
    runs: int = 1
    """Runs, each with its own episodes. The papers average 5."""
    seed: int = 0
    """Decides the episodes."""
    replay: Path | None = None
    """An earlier evaluation's episodes.json, which then decides benchmarks, shots and episodes."""
    score_size: int | None = None
    """Predictions and masks are resized to this square for scoring. Default: 400, as in the papers."""
    original_size: bool = False
    """Score at each mask's own size."""
    bsz: int | None = None
    """Episodes at a time. Default: 1 on a CPU, 32 on a GPU."""
    cache_gb: float = 10
    """Limit of the feature cache on disk; 0 turns it off. A GPU does not use it."""
