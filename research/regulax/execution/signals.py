"""Ctrl-C and SIGTERM as a request to save and stop."""

import signal
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

stop_requested = threading.Event()


class Interrupted(KeyboardInterrupt):
    """Training stopped on request. What it had reached is saved."""


@contextmanager
def deferred() -> Iterator[None]:
    """Inside, the first signal only sets `stop_requested`. A second Ctrl-C stops at once."""
    if threading.current_thread() is not threading.main_thread():
        yield
        return

    def request(number: int, _: Any) -> None:
        if stop_requested.is_set() and number == signal.SIGINT:
            raise KeyboardInterrupt
        stop_requested.set()

    previous = {
        number: signal.signal(number, request) for number in (signal.SIGINT, signal.SIGTERM)
    }
    try:
        yield
    finally:
        stop_requested.clear()
        for number, handler in previous.items():
            signal.signal(number, handler)
