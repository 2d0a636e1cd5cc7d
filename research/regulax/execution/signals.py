"""Ctrl-C, SIGTERM and Slurm's warning as a request to save and stop."""

import signal
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from multiprocessing import resource_tracker
from typing import Any

TERMINATING = [getattr(signal, name) for name in ("SIGTERM", "SIGUSR2") if hasattr(signal, name)]
stop_requested = threading.Event()
received: set[int] = set()


class Interrupted(KeyboardInterrupt):
    """Training stopped on request. What it had reached is saved."""


def stop_soon(number: int, _: Any) -> None:
    if stop_requested.is_set() and number == signal.SIGINT:
        raise KeyboardInterrupt
    received.add(number)
    stop_requested.set()


def stop_now(number: int, _: Any) -> None:
    """Stop at once, where there is nothing to save. Later signals must not disturb the way out."""
    first = not received
    received.add(number)
    if first:
        raise Interrupted


@contextmanager
def hidden_from_children() -> Iterator[None]:
    """A process started inside never gets Ctrl-C, not even while it imports."""
    if not hasattr(signal, "pthread_sigmask"):
        yield
        return
    resource_tracker.ensure_running()  # its start would lift the mask
    previous = signal.pthread_sigmask(signal.SIG_BLOCK, [signal.SIGINT])
    try:
        yield
    finally:
        signal.pthread_sigmask(signal.SIG_SETMASK, previous)


@contextmanager
def deferred() -> Iterator[None]:
    """Inside, a signal only sets `stop_requested`. A second Ctrl-C stops at once."""
    numbers = [signal.SIGINT, *TERMINATING]
    main = threading.current_thread() is threading.main_thread()
    previous = {number: signal.signal(number, stop_soon) for number in numbers if main}
    try:
        yield
        if stop_requested.is_set():
            raise Interrupted
    finally:
        stop_requested.clear()
        for number, handler in previous.items():
            signal.signal(number, handler)
