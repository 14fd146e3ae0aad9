"""The one exception for a user's mistake."""


class InputError(ValueError):
    """Bad input. The message names the file and the fix, and is shown without a traceback."""
