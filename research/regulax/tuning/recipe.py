"""Searching for the best combination of a study's methods."""

import dataclasses
import statistics
from collections.abc import Callable, Iterator, Sequence

from regulax.config.base import changed
from regulax.config.ranges import Range
from regulax.regularizers.base import Regularizer, idle
from regulax.study.arms import Arm
from regulax.study.study import Spec
from regulax.tuning.staged import Merit, Trial

ROUNDS = 2


def most_trials(arms: list[Arm]) -> int:
    methods = len({type(method) for arm in arms for method in arm.regularizers})
    return methods + ROUNDS * (methods + 2)


def combine(
    arms: list[tuple[Spec, Trial]], base: Sequence[Regularizer], merit: Callable[[Trial], Merit]
) -> Iterator[list[Trial]]:
    """Add methods from the most to the least promising, then try each change to the best so far.

    `arms` has each arm with its best trial, whose values its methods keep.
    """
    arms = sorted((arm for arm in arms if arm[1].marks), key=lambda a: merit(a[1]), reverse=True)
    if not arms:
        return
    added = [(_added(spec, trial, base), merit(trial)[0]) for spec, trial in arms]
    methods = {name: ones for by_name, _ in reversed(added) for name, ones in by_name.items()}
    promise = {n: statistics.fmean(score for names, score in added if n in names) for n in methods}
    ranked = sorted(methods, key=lambda name: -promise[name])
    ranged, top = arms[0]
    pairs = zip(ranged.regularizers, top.spec.regularizers, strict=True)
    shared = tuple(fixed for method, fixed in pairs if method in base)
    rates = ranged.training.optimizer.learning_rate
    every = [*shared, *(method for ones in methods.values() for method in ones)]
    required = tuple(cls for method in every for cls in method.requires)
    tried: dict[tuple[frozenset[str], float], Trial] = {}

    def untried(options: list[tuple[set[str], float]]) -> list[Trial]:
        new = dict.fromkeys(key for on, r in options if (key := (frozenset(on), r)) not in tried)
        for on, rate in new:
            chosen = shared + tuple(m for name in ranked if name in on for m in methods[name])
            values = {name: name in on for name in ranked} | {"learning_rate": rate}
            # One that another builds on must be there in earnest, or not at all.
            off = (m for name in ranked if name not in on for m in methods[name])
            idlers = filter(None, (idle(m) for m in off if not isinstance(m, required)))
            tried[on, rate] = Trial(values, variant(top.spec, chosen, rate), idle=(*idlers,))
        return [tried[key] for key in new]

    rate = top.spec.training.optimizer.learning_rate
    firsts = [set(added[0][0]), *(set(ranked[:count]) for count in range(2, len(ranked) + 1))]
    yield untried([(on, rate) for on in firsts])
    for _ in range(ROUNDS):
        leader = max((t for t in tried.values() if t.marks), key=merit, default=None)
        if leader is None:
            return
        on, rate = {name for name in ranked if leader.values[name]}, leader.values["learning_rate"]
        nearby = (rate / 2, rate * 2) if isinstance(rates, Range) else ()
        moves = [(on, other) for other in nearby if rates.is_open or other in rates]  # type: ignore[attr-defined, operator]
        yield untried([(on ^ {name}, rate) for name in ranked] + moves)


def variant(spec: Spec, regularizers: tuple[Regularizer, ...], rate: float) -> Spec:
    training = changed(spec.training, {"optimizer": {"learning_rate": rate}})
    return dataclasses.replace(spec, training=training, regularizers=regularizers)


def _added(spec: Spec, trial: Trial, base: Sequence[Regularizer]) -> dict[str, list[Regularizer]]:
    by_name: dict[str, list[Regularizer]] = {}
    for ranged, fixed in zip(spec.regularizers, trial.spec.regularizers, strict=True):
        if ranged not in base:
            by_name.setdefault(fixed.method_name(), []).append(fixed)
    return by_name
