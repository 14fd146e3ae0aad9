"""Working through a large image a block at a time, so that temporary arrays stay small."""

from collections.abc import Iterator, Sequence

Window = tuple[slice, slice]
"""Some rows and columns of an image."""

# Large enough that the loop costs nothing, and small enough to stay in a processor's cache.
BLOCK_PIXELS = 2**19


def blocks_of(shape: Sequence[int]) -> Iterator[Window]:
    """Blocks that cover an image of this shape once."""
    return blocks_in((slice(0, shape[0]), slice(0, shape[1])))


def blocks_in(window: Window, pixels: int | None = None) -> Iterator[Window]:
    """Blocks of at most `pixels` that cover a window once. They are whole rows, unless one row has more."""
    rows, columns = window
    pixels = pixels or BLOCK_PIXELS
    width = max(1, min(length(columns), pixels))
    height = pixels // width
    for top in range(rows.start, rows.stop, height):
        for left in range(columns.start, columns.stop, width):
            yield slice(top, min(top + height, rows.stop)), slice(left, min(left + width, columns.stop))


def length(span: slice) -> int:
    return span.stop - span.start


def shifted(span: slice, by: int) -> slice:
    return slice(span.start + by, span.stop + by)
