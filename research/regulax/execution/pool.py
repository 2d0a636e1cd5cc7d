"""Worker processes. Each has its own executor, so that one's death leaves the others at work."""

import contextlib
import os
import signal
import sys
import threading
import time
from collections.abc import Callable, Iterator
from concurrent.futures import Future
from pathlib import Path
from typing import Any

import cloudpickle
import jax
import loky
import psutil

from regulax.execution import signals
from regulax.execution.bytecode import is_installed
from regulax.execution.compilation import use_cache

_JAX_SETTINGS = (
    "jax_platforms",
    "jax_num_cpu_devices",
    "jax_default_matmul_precision",
    "jax_debug_nans",
)


class Process:
    """A spawned worker. Calls travel by cloudpickle, so a notebook's classes arrive too."""

    def __init__(self, environment: dict[str, str]) -> None:
        # loky would take a loaded data set for a leak, and restart the worker.
        self._environment = {"LOKY_MAX_MEMORY_LEAK_SIZE": "1e18", **environment}
        self._settings = {name: getattr(jax.config, name) for name in _JAX_SETTINGS}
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
            1, initializer=_settle, initargs=(os.getpid(), self._settings), env=self._environment
        )
        with signals.hidden_from_children():
            self._pid = self._executor.submit(os.getpid)


@contextlib.contextmanager
def neighbours_by_value() -> Iterator[None]:
    """Send the modules beside the study as they are here: imported anew, they could differ."""
    home, known = Path(sys.path[0]).resolve(), cloudpickle.list_registry_pickle_by_value()
    neighbours = [
        module
        for name, module in list(sys.modules.items())
        if name not in ("regulax", "__main__", *known)
        and getattr(module, "__name__", None) == name
        and getattr(module, "__file__", None)
        and Path(str(module.__file__)).resolve()
        in (home / f"{name}.py", home / name / "__init__.py")
        and not is_installed(name)
    ]
    for module in neighbours:
        cloudpickle.register_pickle_by_value(module)
    try:
        yield
    finally:
        for module in neighbours:
            cloudpickle.unregister_pickle_by_value(module)


def _settle(parent: int, settings: dict[str, Any]) -> None:
    threading.Thread(target=_follow, args=(parent,), daemon=True).start()
    # Ctrl-C reaches the whole process group; the parent decides what it means.
    signal.signal(signal.SIGINT, signal.SIG_IGN)
    for number in signals.TERMINATING:
        signal.signal(number, signals.stop_soon)

    for name, value in settings.items():
        jax.config.update(name, value)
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
