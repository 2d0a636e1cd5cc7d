"""Searching for the best combination of a study's methods, on validation data alone."""

import dataclasses
import statistics
from collections.abc import Callable

from regulax.execution.tuning import Row, Trial, best
from regulax.regularizers.base import Regularizer
from regulax.study.arms import Arm, changed
from regulax.study.ranges import Range
from regulax.study.spec import Spec
from regulax.study.study import RECIPE

ROUNDS = 2
Judge = Callable[[list[Trial]], None]


def most_trials(arms: list[Arm]) -> int:
    methods = len({type(method) for arm in arms for method in arm.regularizers})
    return methods + ROUNDS * (methods + 2)


def search(rows: list[Row], shared: list[Regularizer], judge: Judge) -> Row | None:
    """Add methods from the most to the least promising, then try each change to the best so far.

    Each method keeps the values that it was tuned to. `shared` is the study's base.
    """
    plain = [row for row in rows if not (row.arm.model or row.arm.training or row.arm.data)]
    tuned = [(row, row.chosen) for row in plain if row.chosen]
    judge([trial for _, trial in tuned if not trial.jobs])
    tuned = sorted(
        ((r, t) for r, t in tuned if t.merit), key=lambda p: p[1].merit or (), reverse=True
    )
    if not tuned:
        return None
    owned = [(_own(row, trial, shared), trial) for row, trial in tuned]
    methods = {name: found for own, _ in reversed(owned) for name, found in own.items()}
    ranked = sorted(methods, key=lambda name: _promise(name, owned), reverse=True)
    top_row, top = tuned[0]
    pairs = zip(top_row.spec.regularizers, top.spec.regularizers, strict=True)
    base = tuple(fixed for ranged, fixed in pairs if ranged in shared)
    rates = top_row.spec.training.optimizer.learning_rate
    tried: dict[tuple[frozenset[str], float], Trial] = {}

    def attempt(options: list[tuple[set[str], float]]) -> Trial | None:
        new = dict.fromkeys(
            key for on, rate in options if (key := (frozenset(on), rate)) not in tried
        )
        for on, rate in new:
            chosen = base + tuple(m for name in ranked if name in on for m in methods[name])
            values = {name: name in on for name in ranked} | {"learning_rate": rate}
            tried[on, rate] = Trial(values, variant(top.spec, chosen, rate))
        judge([tried[key] for key in new])
        return best(list(tried.values()))

    rate = top.spec.training.optimizer.learning_rate
    firsts = [set(owned[0][0]), *(set(ranked[:count]) for count in range(2, len(ranked) + 1))]
    leader = attempt([(on, rate) for on in firsts])
    for _ in range(ROUNDS):
        if leader is None:
            return None
        on, rate = {name for name in ranked if leader.values[name]}, leader.values["learning_rate"]
        nearby = [r for r in (rate / 2, rate * 2) if isinstance(rates, Range) and r in rates]
        leader = attempt([(on ^ {name}, rate) for name in ranked] + [(on, r) for r in nearby])
    if leader is None:
        return None
    trials = [trial for trial in tried.values() if trial.jobs]
    return Row(RECIPE, Arm(leader.spec.regularizers), leader.spec, trials, leader)


def _own(row: Row, trial: Trial, shared: list[Regularizer]) -> dict[str, list[Regularizer]]:
    own: dict[str, list[Regularizer]] = {}
    for ranged, fixed in zip(row.spec.regularizers, trial.spec.regularizers, strict=True):
        if ranged not in shared:
            own.setdefault(fixed.method_name(), []).append(fixed)
    return own


def _promise(name: str, owned: list[tuple[dict[str, list[Regularizer]], Trial]]) -> float:
    """The mean score of the arms that have a method."""
    return statistics.fmean(trial.merit[0] for own, trial in owned if name in own and trial.merit)


def variant(spec: Spec, regularizers: tuple[Regularizer, ...], rate: float) -> Spec:
    training = changed(spec.training, {"optimizer": {"learning_rate": rate}})
    return dataclasses.replace(spec, training=training, regularizers=regularizers)
