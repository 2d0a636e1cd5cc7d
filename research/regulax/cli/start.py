"""The command's entry point. It imports little, so that Ctrl-C works from the first moment."""

import _thread
import atexit
import gc
import os
import signal
import sys
import threading
import time
from types import FrameType
from typing import Any

_PATIENCE = 5  # seconds; a study file may do all its work in an import
_pressed: list[float] = []


def start() -> None:
    if signal.getsignal(signal.SIGINT) is signal.default_int_handler:
        signal.signal(signal.SIGINT, _interrupt)
    sys.unraisablehook = _unraisable
    # Most objects come from imports and live to the end. Searching them for garbage again and
    # again, and once more on the way out, would take a third of a short command.
    gc.set_threshold(10_000)
    atexit.register(gc.freeze)
    try:
        from regulax.cli.main import main

        main()
    except KeyboardInterrupt:
        sys.exit(130)


def _interrupt(_: int, frame: FrameType | None) -> None:
    """Raise nothing within an import, which would swallow it or turn it into another error."""
    _pressed.append(time.monotonic())
    while frame and _pressed[-1] - _pressed[0] < _PATIENCE:
        if frame.f_code.co_filename.startswith("<frozen importlib"):
            if threading.active_count() == 1:  # no worker or progress bar has begun
                os._exit(130)
            return _again()
        frame = frame.f_back
    raise KeyboardInterrupt


def _unraisable(details: Any) -> None:
    """Python drops what a callback of the garbage collector raises, and JAX has one."""
    if details.exc_type is KeyboardInterrupt:
        _again()
    else:
        sys.__unraisablehook__(details)


def _again() -> None:
    threading.Timer(0.02, _thread.interrupt_main).start()
