"""The one exception for a model that cannot be built as asked."""


class ModelError(ValueError):
    """A bad choice of method, backbone or taps. The message names the fix, and is shown without a traceback."""
