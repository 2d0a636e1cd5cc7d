"""Ctrl-C, SIGTERM and Slurm's warning as a request to save and stop."""

import signal
import threading
from collections.abc import Callable, Iterator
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


@contextmanager
def raising() -> Iterator[None]:
    """Inside, SIGTERM acts as Ctrl-C does, so that claims are given up on the way out."""

    def stop_now(number: int, _: Any) -> None:
        is_first = not received  # later signals must not disturb the way out
        received.add(number)
        if is_first:
            raise Interrupted

    received.clear()
    with _handled(TERMINATING, stop_now):
        yield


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
    try:
        with _handled([signal.SIGINT, *TERMINATING], stop_soon):
            yield
        if stop_requested.is_set():
            raise Interrupted
    finally:
        stop_requested.clear()


@contextmanager
def _handled(numbers: list[int], handler: Callable[[int, Any], None]) -> Iterator[None]:
    main = threading.current_thread() is threading.main_thread()
    previous = {number: signal.signal(number, handler) for number in numbers if main}
    try:
        yield
    finally:
        for number, own in previous.items():
            signal.signal(number, own)
