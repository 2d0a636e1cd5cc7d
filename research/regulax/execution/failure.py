"""An exception in a run's own code, as a line for the table and a traceback for the record."""

import traceback
from pathlib import Path
from typing import Any

import jax

from regulax.execution.bytecode import in_library

_PACKAGE = Path(__file__).resolve().parents[1]


def failure(error: BaseException) -> dict[str, Any]:
    line = f"{type(error).__name__}: {error}".splitlines()[0][:300]
    if isinstance(error, jax.errors.TracerBoolConversionError):
        line += " Floats are traced: use jnp.where instead of if."
    own = [
        frame for frame in traceback.extract_tb(error.__traceback__) if _is_users(frame.filename)
    ]
    place = f" ({Path(own[-1].filename).name}, line {own[-1].lineno})" if own else ""
    return {"error": line + place, "traceback": "".join(traceback.format_exception(error))}


def _is_users(file: str) -> bool:
    return not (
        file.startswith("<") or in_library(file) or Path(file).resolve().is_relative_to(_PACKAGE)
    )
