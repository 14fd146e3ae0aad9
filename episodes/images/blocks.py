"""Working through a large image a few rows at a time, so that no step needs another copy of all of it."""

_BLOCK_PIXELS = 1 << 21


def split_rows(height: int, width: int) -> list[slice]:
    step = max(1, _BLOCK_PIXELS // width)
    return [slice(top, min(top + step, height)) for top in range(0, height, step)]
