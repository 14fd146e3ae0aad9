"""Every command's flags, as frozen dataclasses. Nothing here imports torch, so `--help` answers at once."""

from fewshot.settings.base import BENCHMARK_SIZE, Settings, flag
from fewshot.settings.closed_set import (
    ClosedSetEvaluateSettings,
    ClosedSetPredictSettings,
    ClosedSetRevtSettings,
    ClosedSetTrainSettings,
    EnsembleSettings,
)
from fewshot.settings.covariance import CovarianceSettings
from fewshot.settings.data import CheckSettings, PackSettings
from fewshot.settings.demo import DemoSettings
from fewshot.settings.diagnose import DiagnoseSettings
from fewshot.settings.evaluate import EvaluateSettings
from fewshot.settings.groups import (
    DataSettings,
    LoopSettings,
    ModelSettings,
    NetworkSettings,
    PredictorSettings,
    QuerySettings,
    ScoringSettings,
)
from fewshot.settings.merge import MergeSettings
from fewshot.settings.segment import SegmenterSettings, SegmentSettings
from fewshot.settings.train import RevtSettings, TrainSettings

__all__ = [
    "BENCHMARK_SIZE",
    "CheckSettings",
    "ClosedSetEvaluateSettings",
    "ClosedSetPredictSettings",
    "ClosedSetRevtSettings",
    "ClosedSetTrainSettings",
    "CovarianceSettings",
    "DataSettings",
    "DemoSettings",
    "DiagnoseSettings",
    "EnsembleSettings",
    "EvaluateSettings",
    "LoopSettings",
    "MergeSettings",
    "ModelSettings",
    "NetworkSettings",
    "PackSettings",
    "PredictorSettings",
    "QuerySettings",
    "RevtSettings",
    "ScoringSettings",
    "SegmentSettings",
    "SegmenterSettings",
    "Settings",
    "TrainSettings",
    "flag",
]
