"""Values written as the Python that builds them, for tables, records and recipes."""

import dataclasses
import functools
from collections.abc import Mapping
from typing import Any

import numpy as np
import optax

_LINEN_FIELDS = ("parent", "name")


def own_fields(value: Any) -> list[dataclasses.Field]:
    """A dataclass's constructor arguments, without those that linen adds to a module."""
    hidden = _LINEN_FIELDS if hasattr(value, "lazy_init") else ()
    return [f for f in dataclasses.fields(value) if f.init and f.name not in hidden]


def as_python(value: Any) -> str:
    """`Dropout(rate=0.3)`: fields at their defaults are left out."""
    if hasattr(type(value), "built"):  # an NNX model, as the user gave it
        return as_python(value.build)
    if dataclasses.is_dataclass(value) and not isinstance(value, type) and _is_generic(value):
        shown = {field: as_python(getattr(value, field.name)) for field in own_fields(value)}
        changed = [f"{f.name}={text}" for f, text in shown.items() if text != _default(f)]
        return f"{type(value).__name__}({', '.join(changed)})"
    if isinstance(value, tuple | list):
        return f"({', '.join(map(as_python, value))}{',' * (len(value) == 1)})"
    if isinstance(value, Mapping):
        return "{" + ", ".join(f"{k!r}: {as_python(item)}" for k, item in value.items()) + "}"
    if isinstance(value, np.generic):
        return repr(value.item())
    if isinstance(value, functools.partial):
        named = [f"{name}={as_python(item)}" for name, item in value.keywords.items()]
        return (
            f"functools.partial({', '.join([*map(as_python, (value.func, *value.args)), *named])})"
        )
    if callable(value):
        # The repr of a function holds its address, which differs in every process.
        name = getattr(value, "__name__", type(value).__name__)
        return f"optax.{name}" if getattr(optax, name, None) is value else name
    return repr(value)


def _is_generic(value: Any) -> bool:
    """Values and linen modules; ranges and data have a repr of their own."""
    return hasattr(value, "declared") or hasattr(value, "lazy_init")


def _default(field: dataclasses.Field) -> str | None:
    return None if field.default is dataclasses.MISSING else as_python(field.default)
