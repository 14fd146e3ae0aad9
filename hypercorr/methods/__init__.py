"""Every method, by the name that users type."""

from hypercorr.methods.base import Finding, Method
from hypercorr.methods.correlation.hsnet import HSNet
from hypercorr.methods.correlation.patnet import PATNet
from hypercorr.methods.ridge import Ridge

__all__ = ["METHODS", "Finding", "Method"]

METHODS: dict[str, type[Method]] = {"ridge": Ridge, "patnet": PATNet, "hsnet": HSNet}
