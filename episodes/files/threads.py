"""Decoding many files at once, in order and in flat memory."""

import os
from collections import deque
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from typing import TypeVar

from tqdm import tqdm

Item = TypeVar("Item")
Result = TypeVar("Result")

MAX_THREADS = 8


def in_threads(work: Callable[[Item], Result], items: Sequence[Item], title: str) -> Iterator[Result]:
    """`map` with a progress bar. Unlike `Executor.map`, it runs only a few items ahead of its consumer."""
    threads = min(MAX_THREADS, os.cpu_count() or 1)
    running: deque[Future[Result]] = deque()
    progress = tqdm(total=len(items), desc=title, unit="image", leave=False, delay=0.5, disable=None)
    with progress, ThreadPoolExecutor(threads) as pool:
        for position, item in enumerate(items, start=1):
            running.append(pool.submit(work, item))
            while len(running) > (2 * threads if position < len(items) else 0):
                yield running.popleft().result()
                progress.update()
