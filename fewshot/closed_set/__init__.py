"""Domain-generalized segmentation: an ordinary network, trained on one domain and used on others."""

from pathlib import Path
from typing import Any

from fewshot.closed_set.evaluation import evaluate_command
from fewshot.closed_set.segmenter import SceneSegmenter
from fewshot.closed_set.training import revt_command, train_command
from fewshot.evaluation.results import Result
from fewshot.runs import kinds
from fewshot.runs.resuming import settings_from_keywords
from fewshot.settings import ClosedSetEvaluateSettings, ClosedSetRevtSettings, ClosedSetTrainSettings
from hypercorr.normalizers import fit_masks, insert_normalizers, match_pretrained, record_losses

__all__ = [
    "SceneSegmenter",
    "evaluate",
    "fit_masks",
    "insert_normalizers",
    "match_pretrained",
    "record_losses",
    "revt",
    "train",
]


def train(**flags: Any) -> Path:
    """`fewshot closed-set train`, with its flags as keywords. Returns the run's folder."""
    return train_command(settings_from_keywords(kinds.CLOSED_SET_TRAIN, ClosedSetTrainSettings, flags))


def revt(**flags: Any) -> Path:
    """`fewshot closed-set revt`. Returns the merged checkpoint."""
    return revt_command(settings_from_keywords(kinds.CLOSED_SET_REVT, ClosedSetRevtSettings, flags))


def evaluate(**flags: Any) -> list[Result]:
    """`fewshot closed-set evaluate`. Returns a row for each target."""
    settings = settings_from_keywords(kinds.CLOSED_SET_EVALUATE, ClosedSetEvaluateSettings, flags)
    return [section.result for section in evaluate_command(settings)]
