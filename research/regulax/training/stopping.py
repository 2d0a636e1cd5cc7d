"""Applying stopping rules to a history, and asking them again about a stored one. No JAX."""

import functools
import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

History = dict[str, list[float]]
Ruling = tuple[bool, bool]  # whether to stop, and whether to report the present weights


@dataclass
class Rulings:
    """What a run's stopping rules decided at each row, and what they saw besides its history."""

    warmup: int  # epochs
    halves: list[History]  # the validation columns, on each half of the validation data
    decisions: list[list[Ruling]]  # on all of it, then on each half


def decider(rules: Sequence[Any], metric: Any, warmup: int) -> Callable[[History], Ruling]:
    """The rules as one function, to be called on one history as it grows."""
    hooks = []
    for rule in rules:
        # A memory only saves work, so a resumed run can start with an empty one.
        extras = {"warmup": warmup, "memory": {}, "metric": metric.name}
        extras["higher_is_better"] = metric.higher_is_better
        wanted = {name: extras[name] for name in rule.extras("stopping")}
        hooks.append(functools.partial(rule.stopping, **wanted))

    def decide(history: History) -> Ruling:
        decisions = [hook(history) for hook in hooks]
        return any(stop for stop, _ in decisions), all(keep for _, keep in decisions)

    return decide


def replay(
    rules: Sequence[Any], metric: Any, history: History, seen: Rulings
) -> list[list[Ruling]]:
    """The decisions of the rules as they are now, on what a run has been through."""
    decisions: list[list[Ruling]] = []
    for half in ({}, *seen.halves):
        decide, columns = decider(rules, metric, seen.warmup), history | half
        growing: History = {name: [] for name in columns}
        decisions.append([])
        for row in zip(*columns.values(), strict=False):  # a half may have stopped sooner
            for column, value in zip(growing.values(), row, strict=True):
                column.append(value)
            if math.isfinite(growing["objective"][-1]):
                decisions[-1].append(decide(growing))
    return decisions
