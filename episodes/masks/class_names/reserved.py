"""The words that a class list keeps for the background and for pixels to ignore."""

from episodes.files.listing import name_key

_BACKGROUND_NAMES = frozenset({"background", "bg", "clear label"})  # The last is ITK-SNAP's.
_IGNORED_NAMES = frozenset({"void", "ignore", "ignored", "unlabelled", "unlabeled"})


def is_background(name: str) -> bool:
    return name_key(name).strip("_ ") in _BACKGROUND_NAMES


def is_ignored(name: str) -> bool:
    return name_key(name).strip("_ ") in _IGNORED_NAMES


def is_class(name: str) -> bool:
    return not is_background(name) and not is_ignored(name)
