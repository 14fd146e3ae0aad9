"""The training-free method."""

from hypercorr.methods.ridge.method import Ridge, Steps

__all__ = ["Ridge", "Steps"]
