"""What was understood of some labels, in words that let a person see a misreading at once."""

from collections.abc import Sequence

# Below this many percent, one decimal would print a class that is there as 0.0%.
_LEAST_PERCENT = 0.1


def describe_shares(classes: Sequence[str], pixels: Sequence[int], background: int, ignored: int) -> list[str]:
    """A line for each class, one for the background and one for ignored pixels, such as `road: 12.5% of the pixels`.

    `pixels` has a count for each of `classes`.
    """
    total = sum(pixels) + background + ignored
    counts = [*zip(classes, pixels, strict=True), ("background", background), ("ignored", ignored)]
    return [f"{name}: {_spell_share(count, total)} of the pixels" for name, count in counts]


def _spell_share(count: int, total: int) -> str:
    if count == 0:
        return "none"
    percent = 100 * count / total
    return f"under {_LEAST_PERCENT}%" if percent < _LEAST_PERCENT else f"{percent:.1f}%"
