"""Designs: the usual ways to lay out arms. In each, the first arm is the reference."""

import dataclasses
import itertools
import math
from collections.abc import Callable, Iterable, Mapping
from typing import Any

import numpy as np

from regulax.config.forms import as_python
from regulax.errors import InputError
from regulax.study.arms import Arm, ArmLike, as_arm

MAX_ARMS = 1024


def add_one(*, base: ArmLike = (), **methods: ArmLike) -> dict[str, Arm]:
    """`baseline`, then each method alone."""
    rows = [("baseline", ())] + [(name, (name,)) for name in methods]
    return _arms((name, _combined(base, methods, on)) for name, on in rows)


def leave_one_out(*, base: ArmLike = (), **methods: ArmLike) -> dict[str, Arm]:
    """`all`, then all but one: `no_dropout`, `no_flip`."""
    rows = [("all", list(methods))]
    rows += [(f"no_{left}", [name for name in methods if name != left]) for left in methods]
    return _arms((name, _combined(base, methods, on)) for name, on in rows)


def factorial(*, base: ArmLike = (), **methods: ArmLike) -> dict[str, Arm]:
    """Every combination: `baseline`, `dropout`, `flip`, `dropout+flip`."""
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

    `make` is called with a value from each axis. Arms are named like `rate=0.25`.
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
