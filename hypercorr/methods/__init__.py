"""Every method, by the name that users type."""

from hypercorr.methods.base import Method
from hypercorr.methods.hsnet import HSNet
from hypercorr.methods.patnet import PATNet

METHODS: dict[str, type[Method]] = {"patnet": PATNet, "hsnet": HSNet}
