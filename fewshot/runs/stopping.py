"""Stopping at a moment when the work can be saved."""

import signal
import threading
from collections.abc import Iterator
from contextlib import contextmanager


@contextmanager
def defer_stop() -> Iterator[threading.Event]:
    """Turn the first Ctrl-C or SIGTERM into an event, so that the step can end and be saved. A second one acts."""
    stop = threading.Event()
    numbers = (signal.SIGINT, signal.SIGTERM) if threading.current_thread() is threading.main_thread() else ()
    handlers = {number: signal.getsignal(number) for number in numbers}

    def put_back() -> None:
        for number, handler in handlers.items():
            signal.signal(number, handler)

    def defer(*_: object) -> None:
        stop.set()
        put_back()

    for number in numbers:
        signal.signal(number, defer)
    try:
        yield stop
    finally:
        put_back()
