"""Fine-tuning on the supports, which gives a second opinion beside the regression's."""

from hypercorr.methods.ridge.tuning.training import tune
from hypercorr.methods.ridge.tuning.tuned import WEIGHT, Tuned, restore

__all__ = ["WEIGHT", "Tuned", "restore", "tune"]
