"""Decoding many files at once, in order and in flat memory."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import closing

from tqdm import tqdm

from episodes.files.prefetch import Item, Loaded, prefetch


def in_threads(load: Callable[[Item], Loaded], items: Sequence[Item], title: str) -> Iterator[Loaded]:
    """`prefetch` with a progress bar."""
    with closing(prefetch(load, items)) as loaded:
        yield from tqdm(loaded, title, len(items), unit="image", leave=False, delay=0.5, disable=None)
