"""The one serialized form of what a user writes: plain JSON, which needs no JAX to be read.

`Dropout(rate=0.3)` is `{"class": "Dropout", "fields": {"rate": 0.3}}`. A tuple is a list, a dict
is `{"items": ...}`, and what has no such form, as a function, is only named: `{"code": "relu"}`.
"""

import dataclasses
import functools
import math
from collections.abc import Callable, Mapping
from typing import Any, ClassVar

import numpy as np

from regulax.errors import InputError

Form = Any


class Printable:
    """A dataclass that prints as the Python that builds it."""

    _by_position: ClassVar[tuple[str, ...]] = ()  # fields without their names; "*name" is spread

    def __repr__(self) -> str:
        return as_python(self)


def fields_of(value: Any) -> dict[str, dataclasses.Field]:
    """The constructor's arguments, for regulax's values and linen modules. Others have none."""
    is_linen = hasattr(type(value), "lazy_init")
    fields = dataclasses.fields(value) if is_linen or isinstance(value, Printable) else ()
    return {f.name: f for f in fields if f.init and not (is_linen and f.name in ("parent", "name"))}


def to_form(
    value: Any, complete: bool = False, name: Callable[[Any], str] = lambda code: code.__name__
) -> Form:
    """A value's form. Fields at their defaults are left out, unless it is to be `complete`.

    `name` says what to call a class or a function.
    """

    def form(item: Any) -> Form:
        return to_form(item, complete, name)

    def call(called: str, args: list[Form], fields: dict[str, Form]) -> Form:
        return {"class": called, "fields": fields} | ({"args": args} if args else {})

    if isinstance(value, np.ndarray | np.generic) and not value.ndim:
        value = value.item()
    if isinstance(value, float) and not math.isfinite(value):
        return {"code": f"float({str(value)!r})"}
    if type(value) in (bool, int, float, str, type(None)):
        return value
    if isinstance(value, tuple | list):
        return [*map(form, value)]
    if isinstance(value, Mapping) and all(isinstance(key, str) for key in value):
        return {"items": {key: form(item) for key, item in value.items()}}
    if isinstance(value, functools.partial):
        named = {key: form(item) for key, item in value.keywords.items()}
        return call("functools.partial", form((value.func, *value.args)), named)
    if (wrapped := getattr(type(value), "_stands_for", None)) and not complete:
        return form(getattr(value, wrapped))
    if isinstance(value, Printable) or hasattr(type(value), "lazy_init"):
        declared = fields_of(value)
        fields = {key: form(getattr(value, key)) for key in declared}
        if complete:  # with every field by its name
            built_in = type(value).__module__.startswith("regulax.")
            return call(name(type(value)), [], fields) | {"built_in": built_in}
        args: list[Form] = []
        for key in getattr(value, "_by_position", ()):
            args += fields.pop(key[1:]) if key[0] == "*" else [fields.pop(key)]
        given = {k: item for k, item in fields.items() if item != to_form(declared[k].default)}
        return call(name(type(value)), args, given)
    if callable(value):  # its repr would hold an address, which differs in every process
        code = value if hasattr(value, "__name__") else type(value)
        package = (getattr(code, "__module__", None) or "").partition("._")[0]
        is_optax = package.partition(".")[0] == "optax"
        return {"code": f"{package}.{code.__name__}" if is_optax else name(code)}
    return {"code": repr(value)}


def from_form(form: Form, built_in: Mapping[str, type], own: Mapping[str, Any]) -> Any:
    """The value of a complete form. No code is stored, so `own` lends a user's, by class name."""
    if isinstance(form, list):
        return tuple(from_form(item, built_in, own) for item in form)
    if not isinstance(form, dict):
        return form
    if "items" in form:
        return {key: from_form(item, built_in, own) for key, item in form["items"].items()}
    name = form["class"]
    fields = {k: from_form(f, built_in, own) for k, f in form["fields"].items() if _is_data(f)}
    if name in own:
        return dataclasses.replace(own[name], **fields)
    if form["built_in"] and name in built_in:
        return built_in[name](**fields)
    raise InputError(
        f"These weights need your {'NNX model' if name == 'FromNNX' else f'class {name}'}, and no "
        "code is stored with them. Pass the study that defines it: --study FILE, or study= in "
        "Python."
    )


def written(form: Form) -> str:
    """A form as Python, for people to read."""
    if isinstance(form, list):
        return f"({', '.join(map(written, form))}{',' if len(form) == 1 else ''})"
    if not isinstance(form, dict):
        return repr(form)
    if "items" in form:
        return "{" + ", ".join(f"{k!r}: {written(v)}" for k, v in form["items"].items()) + "}"
    if "class" in form:
        named = (f"{key}={written(item)}" for key, item in form["fields"].items())
        return f"{form['class']}({', '.join([*map(written, form.get('args', ())), *named])})"
    return form["code"]


def as_python(value: Any) -> str:
    return written(to_form(value))


def _is_data(form: Form) -> bool:
    """Whether it holds no code, and so can be built again."""
    if isinstance(form, dict):
        inner = form.get("items", form.get("fields") if "built_in" in form else None)
        return inner is not None and all(map(_is_data, inner.values()))
    return not isinstance(form, list) or all(map(_is_data, form))
