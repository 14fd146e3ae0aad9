"""Cross-domain few-shot segmentation."""

from importlib import import_module
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from episodes.errors import InputError
    from fewshot.inference.prediction import Prediction
    from fewshot.inference.segmenter import Segmenter
    from hypercorr.errors import ModelError

__all__ = ["InputError", "ModelError", "Prediction", "Segmenter"]

_MODULES = {
    "InputError": "episodes.errors",
    "ModelError": "hypercorr.errors",
    "Prediction": "fewshot.inference.prediction",
    "Segmenter": "fewshot.inference.segmenter",
}


def __getattr__(name: str) -> object:
    """Import on first use: torch takes seconds, and the command line's help does not need it."""
    if name not in _MODULES:
        raise AttributeError(f"module 'fewshot' has no attribute {name!r}")
    return getattr(import_module(_MODULES[name]), name)
