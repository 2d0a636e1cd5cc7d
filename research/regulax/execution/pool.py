"""Worker processes. Each has its own executor, so that one's death leaves the others at work."""

import contextlib
import os
import signal
import threading
import time
from collections.abc import Callable
from concurrent.futures import Future
from typing import Any

import loky
import psutil

from regulax.execution import signals


class Process:
    """A spawned worker. Calls travel by cloudpickle, so a notebook's classes arrive too."""

    def __init__(self, environment: dict[str, str]) -> None:
        # loky would take a loaded data set for a leak, and restart the worker.
        self._environment = {"LOKY_MAX_MEMORY_LEAK_SIZE": "1e18", **environment}
        self._start()

    def submit(self, function: Callable[..., Any], *arguments: Any) -> Future:
        try:
            return self._executor.submit(function, *arguments)
        except loky.BrokenProcessPool:
            self.restart()
            return self._executor.submit(function, *arguments)

    def restart(self) -> None:
        self.close()
        self._start()

    def interrupt(self) -> None:
        """Ask it to save and stop."""
        with contextlib.suppress(psutil.Error, loky.BrokenProcessPool):
            psutil.Process(self._pid.result()).terminate()

    def close(self) -> None:
        self._executor.shutdown(kill_workers=True)

    def _start(self) -> None:
        self._executor = loky.ProcessPoolExecutor(
            1, initializer=_settle, initargs=(os.getpid(),), env=self._environment
        )
        self._pid = self._executor.submit(os.getpid)


def _settle(parent: int) -> None:
    threading.Thread(target=_follow, args=(parent,), daemon=True).start()
    # Ctrl-C reaches the whole process group; the parent decides what it means.
    signal.signal(signal.SIGINT, signal.SIG_IGN)
    for number in signals.TERMINATING:
        signal.signal(number, signals.stop_soon)

    import jax

    from regulax.execution.compilation import use_cache

    # A worker has one core, so a dispatch thread would only add hand-overs.
    jax.config.update("jax_cpu_enable_async_dispatch", False)
    use_cache()


def _follow(parent: int) -> None:
    """End this worker when its parent ends, even by SIGKILL."""
    with contextlib.suppress(psutil.Error):
        process = psutil.Process(parent)
        while process.is_running() and process.status() != psutil.STATUS_ZOMBIE:
            time.sleep(0.25)
    os._exit(1)
