"""Search ranges: a value that tuning chooses."""

import math
from abc import ABC, abstractmethod
from dataclasses import dataclass
from numbers import Real
from typing import Any

from regulax.errors import InputError


class Range(ABC):
    """Stands in for a number until a trial, or the field's default, fixes it."""

    is_open = False  # whether a search may go past its ends

    def opened(self) -> "Range":
        """The same range as a starting point, which is what `tuned()` makes of it."""
        return self

    @abstractmethod
    def at(self, position: float) -> Any:
        """The value at a position from 0 to 1 or, if the range is open, beyond."""

    @abstractmethod
    def extremes(self) -> tuple[Any, ...]:
        """Values that are all valid only if the whole range is."""

    @abstractmethod
    def edge(self, value: Any) -> int:
        """1 or -1 if `value` is so high or low that a better one may lie beyond, and else 0."""

    @abstractmethod
    def __contains__(self, value: Any) -> bool: ...


@dataclass(frozen=True, repr=False)
class Uniform(Range):
    """Any number from `low` to `high`. It is rounded where the field holds an integer."""

    low: float
    high: float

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

    def __repr__(self) -> str:
        return f"{type(self).__name__}({self.low!r}, {self.high!r})"


class LogUniform(Uniform):
    """Any number from `low` to `high`, with each factor of ten as likely as the next."""

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.low <= 0:
            raise InputError(f"{self!r} needs positive ends.")

    def at(self, position: float) -> float:
        return self._clip(float(f"{self.low * (self.high / self.low) ** position:.3g}"))


@dataclass(frozen=True, repr=False, init=False)
class Choice(Range):
    """One of the listed values: `Choice(5, 10, 20)`, or `Choice([5, 10, 20])`."""

    options: tuple[Any, ...]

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

    def __repr__(self) -> str:
        return f"Choice({', '.join(map(repr, self.options))})"
