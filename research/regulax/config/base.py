"""The base of regularizers, optimizers and schedules: a checked, frozen dataclass and pytree."""

import dataclasses
import functools
import inspect
import math
import operator
import types
import typing
from collections.abc import Iterator, Mapping
from typing import Any, ClassVar, Self, dataclass_transform

import jax
import numpy as np
import pydantic
from pydantic_core import core_schema

from regulax.config.forms import Printable, as_python
from regulax.config.ranges import Range
from regulax.errors import InputError, unknown

_LIMITS = {
    "at_least": operator.ge,
    "above": operator.gt,
    "at_most": operator.le,
    "below": operator.lt,
}


def hyper(
    default: Any,
    *,
    search: Range | None = None,
    neutral: Any = None,
    at_least: float | None = None,
    above: float | None = None,
    at_most: float | None = None,
    below: float | None = None,
) -> Any:
    """Declare a field with more than a default.

    Args:
        default: The value where none is given.
        search: The range that `tuned()` fills in.
        neutral: The value at which the method does nothing.
        at_least, above, at_most, below: Limits. A number outside them is refused.
    """
    limits = {"at_least": at_least, "above": above, "at_most": at_most, "below": below}
    limits = {name: limit for name, limit in limits.items() if limit is not None}
    metadata = {"search": search, "neutral": neutral, "limits": limits}
    return dataclasses.field(default=default, metadata=metadata)


@dataclass_transform(frozen_default=True)
class Config(Printable):
    """A subclass is a frozen dataclass, and a pytree whose leaves are its floats and arrays.

    Leaves are traced, so values that differ only in them share a compiled program. Fields are
    checked at construction and never on unflattening, when they may hold tracers.
    """

    __dataclass_fields__: ClassVar[dict[str, Any]]

    def __init_subclass__(cls) -> None:
        inherited = getattr(cls, "__dataclass_fields__", {}).keys() & vars(cls).keys()
        for name in inherited - inspect.get_annotations(cls).keys():
            if name in {field.name for field in dataclasses.fields(cls)}:
                raise InputError(f"{cls.__name__}.{name} needs a type annotation to take effect.")
        dataclasses.dataclass(frozen=True, repr=False)(cls)
        jax.tree_util.register_pytree_node(cls, _flatten, functools.partial(_unflatten, cls))

    def __new__(cls, *_: Any, **given: Any) -> Self:
        known = [field.name for field in dataclasses.fields(cls)]
        if strays := given.keys() - set(known):
            kind = f"annotated field of {cls.__name__} named"
            raise unknown(kind, strays.pop(), known or ["(none)"])
        return super().__new__(cls)

    def __post_init__(self) -> None:
        for field in dataclasses.fields(self):
            value = _checked(type(self), field, getattr(self, field.name))
            object.__setattr__(self, field.name, value)
        if not any(isinstance(item, Range) for item in _items(list(vars(self).values()))):
            self.validate()

    def validate(self) -> None:
        """Override to raise `InputError` where fields do not go together."""

    @classmethod
    def tuned(cls, **fields: Any) -> Self:
        """An instance with the declared search ranges, which a search may go past.

        Args:
            fields: Values or ranges for some fields, in place of those.
        """
        ranges = {name: search.opened() for name, search in cls.declared("search").items()}
        return cls(**{**ranges, **fields})

    @classmethod
    def declared(cls, what: str) -> dict[str, Any]:
        """The `search` ranges or `neutral` values of the fields that have one."""
        by_field = {field.name: field.metadata.get(what) for field in dataclasses.fields(cls)}
        return {name: value for name, value in by_field.items() if value is not None}

    @classmethod
    def __get_pydantic_core_schema__(cls, *_: Any) -> core_schema.CoreSchema:
        return core_schema.is_instance_schema(cls)


def changed(value: Any, change: Any) -> Any:
    """`value` after a change: None, a replacement, or a mapping of new values for some fields."""
    if change is None:
        return value
    if value is None or not isinstance(change, Mapping):
        return change
    is_mapping = isinstance(value, Mapping)
    old = value if is_mapping else _fields(value)
    new = dict(change)
    for name, item in change.items():
        if not is_mapping and name not in old:
            raise InputError(f"{type(value).__name__} has no field {name!r} to change.")
        has_fields = dataclasses.is_dataclass(old.get(name)) or isinstance(old.get(name), Mapping)
        if has_fields and isinstance(item, Mapping):
            new[name] = changed(old[name], item)
    return {**value, **new} if is_mapping else dataclasses.replace(value, **new)


def _fields(value: Any) -> dict[str, Any]:
    return {field.name: getattr(value, field.name) for field in dataclasses.fields(value)}


def _items(value: Any) -> Iterator[Any]:
    if isinstance(value, dict | tuple | list):
        for item in value.values() if isinstance(value, dict) else value:
            yield from _items(item)
    else:
        yield value


@functools.cache
def _adapter(cls: type, name: str) -> pydantic.TypeAdapter:
    config = pydantic.ConfigDict(arbitrary_types_allowed=True)
    # In a tuple, because pydantic takes no configuration for a bare dataclass.
    field: Any = types.GenericAlias(tuple, typing.get_type_hints(cls)[name])
    return pydantic.TypeAdapter(field, config=config)


def _checked(cls: type, field: dataclasses.Field, value: Any) -> Any:
    """The value as its annotated type, so that `rate=0` is traced like `rate=0.0`."""
    if any(isinstance(item, Range) for item in _items(value)):
        leaves, layout = jax.tree.flatten(value)
        for end in (0, -1):
            ends = [leaf.extremes()[end] if isinstance(leaf, Range) else leaf for leaf in leaves]
            _checked(cls, field, jax.tree.unflatten(layout, ends))
        for option in value.extremes() if isinstance(value, Range) else ():
            _checked(cls, field, option)
        return value
    label = f"{cls.__name__}({field.name}={as_python(value)})"
    try:
        (value,) = _adapter(cls, field.name).validate_python((value,))
    except pydantic.ValidationError as error:
        reason = error.errors()[0]["msg"].replace("Input should", "it must")
        if field.name == "optimizer":
            reason += ", such as rx.Adam() or rx.Optax(...)"
        raise InputError(f"{label} is not valid: {reason}.") from None
    limits = field.metadata.get("limits", {})
    for number in (item for item in _items(value) if isinstance(item, int | float)):
        inside = all(_LIMITS[name](number, limit) for name, limit in limits.items())
        if not inside or math.isnan(number) or (limits and math.isinf(number)):
            wanted = " and ".join(f"{name.replace('_', ' ')} {at}" for name, at in limits.items())
            raise InputError(f"{label} is out of range: it must be {wanted or 'a number'}.")
    return value


def _is_traced(value: Any) -> bool:
    items, kinds = list(_items(value)), float | np.ndarray | jax.Array | Config
    return bool(items) and all(isinstance(item, kinds) for item in items)


def _flatten(value: Config) -> tuple[list[Any], Any]:
    fields = _fields(value)
    # After unflattening, leaves may be anything, so the split is remembered.
    traced = vars(value).get("_traced") or tuple(n for n, v in fields.items() if _is_traced(v))
    static = tuple((name, item) for name, item in fields.items() if name not in traced)
    return [fields[name] for name in traced], (traced, static)


def _unflatten(cls: type, layout: Any, leaves: Any) -> Any:
    traced, static = layout
    value: Any = object.__new__(cls)
    vars(value).update(static, _traced=traced, **dict(zip(traced, leaves, strict=True)))
    return value
