"""Search ranges: a value that tuning chooses."""

import math
from abc import ABC, abstractmethod
from dataclasses import dataclass
from numbers import Real
from typing import Any

from regulax.errors import InputError


class Range(ABC):
    """Stands in for a number until a trial, or the field's default, fixes it."""

    @abstractmethod
    def at(self, position: float) -> Any:
        """The value at a position from 0 to 1."""

    @abstractmethod
    def extremes(self) -> tuple[Any, ...]:
        """Values that are all valid only if the whole range is."""

    @abstractmethod
    def near_edge(self, value: Any) -> bool:
        """Whether `value` is so far out that a better one may lie beyond the range."""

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

    def at(self, position: float) -> float:
        # Three digits of the span keep tables and recipes readable, and lose nothing that matters.
        digits = 2 - math.floor(math.log10(self.high - self.low))
        return self._clip(round(self.low + position * (self.high - self.low), digits))

    def extremes(self) -> tuple[float, float]:
        return self.low, self.high

    def near_edge(self, value: float) -> bool:
        # There is nothing to try below a strength of 0.
        return value > self.at(7 / 8) or (value < self.at(1 / 8) and self.low != 0)

    def _clip(self, value: float) -> float:
        return float(min(max(value, self.low), self.high))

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
        return self.options[min(int(position * len(self.options)), len(self.options) - 1)]

    def extremes(self) -> tuple[Any, ...]:
        return self.options

    def near_edge(self, value: Any) -> bool:
        ordered = len(self.options) > 2 and all(type(o) in (int, float) for o in self.options)
        return ordered and value in (min(self.options), max(self.options))

    def __contains__(self, value: Any) -> bool:
        return value in self.options

    def __repr__(self) -> str:
        return f"Choice({', '.join(map(repr, self.options))})"
