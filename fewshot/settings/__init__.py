"""Every command's flags, as frozen dataclasses. Nothing here imports torch, so `--help` answers at once."""

from fewshot.settings.base import BENCHMARK_SIZE, DataSettings, Settings, flag
from fewshot.settings.closed_set import (
    SceneEvaluateSettings,
    SceneModelSettings,
    ScenePredictSettings,
    SceneRevtSettings,
    SceneTrainSettings,
)
from fewshot.settings.diagnose import FEWEST_FID_IMAGES, DiagnoseSettings
from fewshot.settings.episodic import EvaluateSettings, RevtSettings, SegmentSettings, TrainSettings
from fewshot.settings.shared import (
    LoopSettings,
    ModelSettings,
    NetworkSettings,
    PredictorSettings,
    QuerySettings,
    RunSettings,
)
from fewshot.settings.tools import CheckSettings, CovarianceSettings, DemoSettings, MergeSettings, PackSettings

__all__ = [
    "BENCHMARK_SIZE",
    "FEWEST_FID_IMAGES",
    "CheckSettings",
    "CovarianceSettings",
    "DataSettings",
    "DemoSettings",
    "DiagnoseSettings",
    "EvaluateSettings",
    "LoopSettings",
    "MergeSettings",
    "ModelSettings",
    "NetworkSettings",
    "PackSettings",
    "PredictorSettings",
    "QuerySettings",
    "RevtSettings",
    "RunSettings",
    "SceneEvaluateSettings",
    "SceneModelSettings",
    "ScenePredictSettings",
    "SceneRevtSettings",
    "SceneTrainSettings",
    "SegmentSettings",
    "Settings",
    "TrainSettings",
    "flag",
]
