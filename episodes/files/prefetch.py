"""Decoding ahead of the model, in threads. Pillow releases the interpreter while it works."""

import os
from collections import deque
from collections.abc import Callable, Generator, Iterable
from concurrent.futures import Future, ThreadPoolExecutor
from typing import TypeVar

Item = TypeVar("Item")
Loaded = TypeVar("Loaded")

MAX_THREADS = 8


def prefetch(
    load: Callable[[Item], Loaded], items: Iterable[Item], workers: int | None = None
) -> Generator[Loaded, None, None]:
    """`map(load, items)`, at most two items per worker ahead of the consumer. With 0 workers, no thread is used."""
    if workers is None:
        workers = min(MAX_THREADS, os.cpu_count() or 1)
    if workers == 0:
        yield from map(load, items)
        return
    pool = ThreadPoolExecutor(workers)
    pending: deque[Future[Loaded]] = deque()
    try:
        for item in items:
            pending.append(pool.submit(load, item))
            if len(pending) > 2 * workers:
                yield pending.popleft().result()
        while pending:
            yield pending.popleft().result()
    finally:
        pool.shutdown(cancel_futures=True)
