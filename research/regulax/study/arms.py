"""Arms, the rows of a table, and the usual ways to lay them out. The first is the reference."""

import dataclasses
import itertools
import math
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass
from typing import Any

import flax.linen as nn
import numpy as np

from regulax.config.base import changed
from regulax.config.forms import as_python
from regulax.data import Data
from regulax.errors import InputError
from regulax.models.adapters import as_linen
from regulax.regularizers.base import Regularizer
from regulax.training.optimization import Training

MAX_ARMS = 1024
Model = nn.Module | Callable[..., Any]  # or an NNX class


@dataclass(frozen=True)
class Arm:
    """Regularizers and, optionally, another model, training or data than the study's.

    Attributes:
        regularizers: One, or several in any order.
        model, training, data: A replacement for the study's, or a mapping of fields to change in
            it, as in `training={"order": "fixed"}`.
        levels: The arm's place in a factorial design or a sweep, which those fill in.
    """

    regularizers: tuple[Regularizer, ...] = ()
    _: dataclasses.KW_ONLY
    model: Model | Mapping[str, Any] | None = None
    training: Training | Mapping[str, Any] | None = None
    data: Data | Mapping[str, Any] | None = None
    levels: Mapping[str, Any] = dataclasses.field(default_factory=dict)

    def __post_init__(self) -> None:
        given: Any = self.regularizers
        several = isinstance(given, Iterable) and not isinstance(given, str)
        regularizers = tuple(given) if several else (given,)
        for item in regularizers:
            if not isinstance(item, Regularizer):
                hint = f": write {item.__name__}()" if isinstance(item, type) else ""
                raise InputError(f"An arm holds regularizer objects, not {as_python(item)}{hint}.")
        object.__setattr__(self, "regularizers", regularizers)
        object.__setattr__(self, "model", as_linen(self.model))
        for name, kind in (("model", nn.Module), ("training", Training), ("data", Data)):
            if not isinstance(getattr(self, name), kind | Mapping | None):
                raise InputError(f"An arm's {name} must be a {kind.__name__}, or fields to change.")

    @property
    def is_plain(self) -> bool:
        """Whether it keeps the study's model, training and data."""
        return not (self.model or self.training or self.data)

    def __add__(self, other: "Arm") -> "Arm":
        """Both arms' regularizers and changes."""
        return Arm(
            self.regularizers + other.regularizers,
            model=changed(self.model, other.model),
            training=changed(self.training, other.training),
            data=changed(self.data, other.data),
        )


ArmLike = Arm | Regularizer | Iterable[Regularizer] | None


def as_arm(arm: ArmLike) -> Arm:
    given: Any = () if arm is None else arm
    return given if isinstance(given, Arm) else Arm(given)


def add_one(*, base: ArmLike = (), **methods: ArmLike) -> dict[str, Arm]:
    """`baseline`, then each method alone.

    Args:
        base: What every arm gets.
        methods: Under each name, a regularizer, a tuple of them, or an `Arm`.
    """
    rows = [("baseline", ())] + [(name, (name,)) for name in methods]
    return _arms((name, _combined(base, methods, on)) for name, on in rows)


def leave_one_out(*, base: ArmLike = (), **methods: ArmLike) -> dict[str, Arm]:
    """`all`, then all but one: `no_dropout`, `no_flip`.

    Args:
        base: What every arm gets.
        methods: Under each name, a regularizer, a tuple of them, or an `Arm`.
    """
    rows = [("all", list(methods))]
    rows += [(f"no_{left}", [name for name in methods if name != left]) for left in methods]
    return _arms((name, _combined(base, methods, on)) for name, on in rows)


def factorial(*, base: ArmLike = (), **methods: ArmLike) -> dict[str, Arm]:
    """Every combination: `baseline`, `dropout`, `flip`, `dropout+flip`.

    Args:
        base: What every arm gets.
        methods: Under each name, a regularizer, a tuple of them, or an `Arm`.
    """
    _check_size(2 ** len(methods))
    rows = []
    for count in range(len(methods) + 1):
        for on in itertools.combinations(methods, count):
            levels = {name: name in on for name in methods}
            arm = dataclasses.replace(_combined(base, methods, on), levels=levels)
            rows.append(("+".join(on) or "baseline", arm))
    return _arms(rows)


def sweep(
    make: Callable[..., ArmLike], /, *, base: ArmLike = (), **axes: Iterable[Any]
) -> dict[str, Arm]:
    """An arm for each point of a grid: `sweep(rx.Dropout, rate=[0, 0.25, 0.5])`.

    Args:
        make: Gets a value of each axis as keywords, and gives a regularizer, a tuple or an `Arm`.
        base: What every arm gets.
        axes: The values to try. Arms are named after them, as `rate=0.25`.
    """
    grid = {name: list(values) for name, values in axes.items()}
    if not grid or not all(grid.values()):
        raise InputError("A sweep needs values to try, as in sweep(rx.Dropout, rate=[0, 0.5]).")
    _check_size(math.prod(map(len, grid.values())))
    rows = []
    for values in itertools.product(*grid.values()):
        point = dict(zip(grid, values, strict=True))
        levels = {name: _level(value) for name, value in point.items()}
        arm = dataclasses.replace(as_arm(base) + as_arm(make(**point)), levels=levels)
        rows.append((" ".join(f"{name}={level}" for name, level in levels.items()), arm))
    return _arms(rows)


def _combined(base: ArmLike, methods: Mapping[str, ArmLike], on: Iterable[str]) -> Arm:
    return sum((as_arm(methods[name]) for name in on), as_arm(base))


def _level(value: Any) -> Any:
    value = value.item() if isinstance(value, np.generic) else value
    if isinstance(value, float):
        return float(f"{value:.12g}")
    return value if isinstance(value, int | str) else as_python(value)


def _arms(rows: Iterable[tuple[str, Arm]]) -> dict[str, Arm]:
    arms: dict[str, Arm] = {}
    for name, arm in rows:
        if name in arms:
            raise InputError(f"Two arms would be named {name!r}.")
        arms[name] = arm
    return arms


def _check_size(arms: int) -> None:
    if arms > MAX_ARMS:
        raise InputError(f"That design has {arms:,} arms; the limit is {MAX_ARMS:,}.")
