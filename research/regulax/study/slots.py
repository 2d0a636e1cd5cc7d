"""Finding the ranges in a value, and fixing them."""

import dataclasses
import typing
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Any

import flax.linen as nn

from regulax.study.ranges import Choice, Range
from regulax.study.source import own_fields
from regulax.study.values import Value


@dataclass(frozen=True)
class Slot:
    """A range, and what the field that holds it says about it."""

    range: Range
    default: Any = None
    integer: bool = False
    neutral: Any = None

    @property
    def weak_end(self) -> int:
        """The position, 0 or 1, at which a method does least."""
        ends = self.range.at(0), self.range.at(1)
        if not all(isinstance(number, int | float) for number in (self.neutral, *ends)):
            return 0
        return int(abs(ends[1] - self.neutral) < abs(ends[0] - self.neutral))

    def at(self, position: float) -> Any:
        value = self.range.at(position)
        return round(value) if self.integer and not isinstance(self.range, Choice) else value

    @property
    def untuned(self) -> Any:
        """The field's default, or the centre of the range where the default lies outside."""
        return self.default if self.default in self.range else self.at(0.5)


def slots_in(value: Any) -> dict[str, Slot]:
    """Every range in a value, by a dotted path."""
    found: dict[str, Slot] = {}
    _visit(value, "", lambda path, slot: found.setdefault(path, slot).range)
    return found


def fixed(value: Any, chosen: Mapping[str, Any]) -> Any:
    """The value with each range replaced by what was chosen for its path, or else left untuned."""
    return _visit(value, "", lambda path, slot: chosen.get(path, slot.untuned))


def _visit(value: Any, path: str, replace: Callable[[str, Slot], Any], field: Any = None) -> Any:
    def below(name: Any, item: Any, field: Any = field) -> Any:
        return _visit(item, f"{path}.{name}" if path else str(name), replace, field)

    if isinstance(value, Range):
        neutral = getattr(field, "metadata", {}).get("neutral")
        default = getattr(field, "default", None)
        return replace(path, Slot(value, default, _holds_integers(field), neutral))
    if type(value) is dict:
        old, new = value, {name: below(name, item) for name, item in value.items()}
        return value if _same(old.values(), new.values()) else new
    if type(value) in (tuple, list):
        items = tuple(below(index, item) for index, item in enumerate(value))
        return value if _same(value, items) else items
    if isinstance(value, Value | nn.Module):
        old = {f.name: getattr(value, f.name) for f in own_fields(value)}
        new = {f.name: below(f.name, old[f.name], f) for f in own_fields(value)}
        return value if _same(old.values(), new.values()) else dataclasses.replace(value, **new)
    return value


def _same(first: Any, second: Any) -> bool:
    return all(a is b for a, b in zip(first, second, strict=True))


def _holds_integers(field: Any) -> bool:
    annotation = getattr(field, "type", None)
    kinds = typing.get_args(annotation) or (annotation,)
    return (int in kinds or "int" in kinds) and float not in kinds
