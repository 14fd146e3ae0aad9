"""The exceptions for a model that cannot be built as asked."""


class ModelError(ValueError):
    """A bad choice of method, backbone or taps. The message names the fix, and is shown without a traceback."""


class DownloadError(ModelError):
    """A backbone's pretrained weights could not be fetched. A file of them will do instead."""
