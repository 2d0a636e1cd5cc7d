"""Search ranges, which stand in for values that tuning chooses; finding them, and fixing them."""

import dataclasses
import math
import typing
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from numbers import Real
from typing import TYPE_CHECKING, Any

from regulax.config.forms import Printable, fields_of
from regulax.errors import InputError

# Type checkers accept a subclass of Any wherever a number is wanted.
if TYPE_CHECKING:
    _AnyField = Any
else:
    _AnyField = object


class Range(Printable, _AnyField):
    """Stands in for a number until a trial, or the field's default, fixes it."""

    is_open = False  # whether a search may go past its ends

    def opened(self) -> "Range":
        """The same range as a starting point, which is what `tuned()` makes of it."""
        return self

    def at(self, position: float) -> Any:
        """The value at a position from 0 to 1 or, if the range is open, beyond."""
        raise NotImplementedError

    def extremes(self) -> tuple[Any, ...]:
        """Values that are all valid only if the whole range is."""
        raise NotImplementedError

    def edge(self, value: Any) -> int:
        """1 or -1 if `value` is so high or low that a better one may lie beyond, and else 0."""
        raise NotImplementedError


@dataclass(frozen=True, repr=False)
class Uniform(Range):
    """Any number between two ends. It is rounded where the field holds an integer.

    Attributes:
        low: The least value.
        high: The greatest value.
    """

    low: float
    high: float
    _by_position = ("low", "high")

    def __post_init__(self) -> None:
        numbers = all(isinstance(end, Real) and math.isfinite(end) for end in self.extremes())
        if not numbers or self.low >= self.high:
            raise InputError(f"{self!r} needs two finite numbers, the lower one first.")

    def opened(self) -> "Uniform":
        wider = type(self)(self.low, self.high)
        object.__setattr__(wider, "is_open", True)
        return wider

    def at(self, position: float) -> float:
        if self.is_open and position < 0 < self.low:  # toward 0, without ever reaching it
            return float(f"{self.low * 100**position:.3g}")
        # Three digits of the span keep tables and recipes readable, and lose nothing that matters.
        digits = 2 - math.floor(math.log10(self.high - self.low))
        return self._clip(round(self.low + position * (self.high - self.low), digits))

    def extremes(self) -> tuple[float, float]:
        return self.low, self.high

    def edge(self, value: float) -> int:
        # There is nothing to try below a strength of 0.
        return (value > self.at(7 / 8)) - (value < self.at(1 / 8) and self.low != 0)

    def _clip(self, value: float) -> float:
        return float(value if self.is_open else min(max(value, self.low), self.high))

    def __contains__(self, value: Any) -> bool:
        return isinstance(value, int | float) and self.low <= value <= self.high


class LogUniform(Uniform):
    """Any number between two positive ends, with each factor of ten as likely as the next."""

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.low <= 0:
            raise InputError(f"{self!r} needs positive ends.")

    def at(self, position: float) -> float:
        return self._clip(float(f"{self.low * (self.high / self.low) ** position:.3g}"))


@dataclass(frozen=True, repr=False, init=False)
class Choice(Range):
    """One of some values: `Choice(5, 10, 20)`, or `Choice([5, 10, 20])`.

    Attributes:
        options: The values, of any type that the field takes.
    """

    options: tuple[Any, ...]
    _by_position = ("*options",)

    def __init__(self, *options: Any) -> None:
        if len(options) == 1 and isinstance(options[0], list | tuple | range):
            options = tuple(options[0])
        if not options:
            raise InputError("Choice needs at least one value.")
        object.__setattr__(self, "options", options)

    def at(self, position: float) -> Any:
        return self.options[min(max(int(position * len(self.options)), 0), len(self.options) - 1)]

    def extremes(self) -> tuple[Any, ...]:
        return self.options

    def edge(self, value: Any) -> int:
        ordered = len(self.options) > 2 and all(type(o) in (int, float) for o in self.options)
        return (value == max(self.options)) - (value == min(self.options)) if ordered else 0

    def __contains__(self, value: Any) -> bool:
        return value in self.options


@dataclass(frozen=True)
class Slot:
    """A range, and the field that holds it."""

    range: Range
    field: Any = None

    @property
    def weak_end(self) -> int:
        """The position, 0 or 1, at which a method does least."""
        neutral = getattr(self.field, "metadata", {}).get("neutral")
        low, high = self.range.at(0), self.range.at(1)
        if not all(isinstance(number, int | float) for number in (neutral, low, high)):
            return 0
        return int(abs(high - neutral) < abs(low - neutral))

    def at(self, position: float) -> Any:
        annotation, value = getattr(self.field, "type", None), self.range.at(position)
        kinds = typing.get_args(annotation) or (annotation,)
        is_whole = (int in kinds or "int" in kinds) and float not in kinds
        return round(value) if is_whole and not isinstance(self.range, Choice) else value

    @property
    def untuned(self) -> Any:
        """The field's default, or the centre of the range where the default lies outside."""
        default = getattr(self.field, "default", None)
        return default if default in self.range else self.at(0.5)


def slots_in(value: Any) -> dict[str, Slot]:
    """Every range in a value, by a dotted path."""
    slots: dict[str, Slot] = {}
    _visit(value, "", lambda path, slot: slots.setdefault(path, slot).range)
    return slots


def fixed(value: Any, chosen: Mapping[str, Any]) -> Any:
    """The value with each range replaced by what was chosen for its path, or else left untuned."""
    return _visit(value, "", lambda path, slot: chosen.get(path, slot.untuned))


def _visit(value: Any, path: str, replace: Callable[[str, Slot], Any], field: Any = None) -> Any:
    if isinstance(value, Range):
        return replace(path, Slot(value, field))
    fields = fields_of(value)
    old: dict[Any, Any] = {name: getattr(value, name) for name in fields}
    if type(value) in (dict, tuple, list):
        old = value if type(value) is dict else dict(enumerate(value))
    new = {
        key: _visit(item, f"{path}.{key}" if path else str(key), replace, fields.get(key, field))
        for key, item in old.items()
    }
    if all(new[key] is item for key, item in old.items()):
        return value
    if fields:
        return dataclasses.replace(value, **new)
    return new if type(value) is dict else tuple(new.values())
