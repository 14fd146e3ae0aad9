"""How a message names an option: as a Python keyword, or as a flag while the command line is running."""

import shlex
from collections.abc import Iterator
from contextlib import contextmanager

# One setting for the whole process: a context variable would not reach the threads that read files.
_as_flags = False


def spell_option(keyword: str, value: object = None) -> str:
    """`spell_option("mask_values", "objects")` is `mask_values="objects"`, or `--mask-values objects`.

    Without a value it is the option's name alone. True is for a switch, whose flag takes no value.
    """
    if _as_flags:
        flag = "--" + keyword.replace("_", "-")
        return flag if value is None or value is True else f"{flag} {shlex.quote(str(value))}"
    if value is None:
        return f"`{keyword}`"
    return f"{keyword}={value}" if isinstance(value, int | float) else f'{keyword}="{value}"'


@contextmanager
def options_as_flags() -> Iterator[None]:
    """Within this, messages name options as flags. It also serves as a decorator."""
    global _as_flags
    before, _as_flags = _as_flags, True
    try:
        yield
    finally:
        _as_flags = before
