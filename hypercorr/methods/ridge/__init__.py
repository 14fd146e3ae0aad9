"""The training-free method."""

from hypercorr.methods.ridge.method import Effort, Ridge
from hypercorr.methods.ridge.steps import Steps

__all__ = ["Effort", "Ridge", "Steps"]
