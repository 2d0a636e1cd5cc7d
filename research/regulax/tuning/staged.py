"""One arm's search: the learning rate, then the methods' strengths, then around the best."""

import itertools
import math
import warnings
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from regulax.errors import InputError
from regulax.regularizers.base import Regularizer
from regulax.stats.marks import Marks
from regulax.study.study import Spec

Point = dict[str, float]  # a position for each range, which spans 0 to 1
Merit = tuple[float, float]  # the larger is the better

_SPREAD = 5 / 8  # the share of the trials that is spent before any refinement
_STEP = 0.25
_OPENINGS = 5
_RATE, _LOW_RATE = "optimizer.learning_rate", 0.25  # its path, and a position in its range


@dataclass(eq=False)
class Trial:
    """A candidate. Whoever trains it fills in the last two fields."""

    values: dict[str, Any]
    spec: Spec
    point: Point = field(default_factory=dict)
    idle: tuple[Regularizer, ...] = ()  # others' methods at neutral values, to share their program
    runs: list[str] = field(default_factory=list)
    marks: list[Marks] | None = None  # on validation data; None unless every run has ended well


Best = Callable[[Iterable[Trial]], Trial | None]


def staged(
    spec: Spec, budget: int, trials: list[Trial], best: Best, start: Point | None = None
) -> Iterator[list[Trial]]:
    """Rounds of candidates, which are added to `trials`. Each round needs the marks of the last.

    The strengths start at their weakest, so the best learning rate always meets a harmless one.
    `start` gives the other ranges, and saves the trials that would find them.
    """
    strengths = spec.strengths
    others = [path for path in spec.slots if path not in strengths]
    weakest = {path: float(spec.slots[path].weak_end) for path in strengths}
    spread = math.ceil(_SPREAD * budget)

    def add(points: Iterable[Point], count: int) -> list[Trial]:
        first = len(trials)
        for point in points:
            if len(trials) >= min(first + count, budget):
                break
            values = {path: slot.at(point[path]) for path, slot in spec.slots.items()}
            if all(values != trial.values for trial in trials):
                try:
                    trials.append(Trial(values, spec.fixed(values), point))
                except InputError:  # past the end of an open range may lie the field's limit
                    if all(0 <= position <= 1 for position in point.values()):
                        raise
        return trials[first:]

    if others and strengths and start is None and budget > 2:
        count = budget - spread
        yield add((weakest | point for point in _even(others, count, ends=False)), count)
        start, spread = (best(trials) or trials[0]).point, spread - 1
    if strengths:
        fixed = dict.fromkeys(others, 0.5) | (start or {})

        def beside(at: Point) -> Point:
            return fixed | {path: abs(weakest[path] - at[path]) for path in at}

        # Where a plain net does best at a low rate, that rate is what keeps it from overfitting.
        # A strong method may only underfit there, so one trial gives it a higher rate.
        is_low = fixed.get(_RATE, _LOW_RATE) < _LOW_RATE and spread > 3
        swept = add(map(beside, _even(strengths, spread - is_low, spread > 2)), spread - is_low)
        if is_low:
            bold = beside(dict.fromkeys(strengths, 0.75)) | {_RATE: min(fixed[_RATE] + 0.5, 0.5)}
            swept += add([bold], 1)
        yield swept
    else:
        yield add(_even(others, spread, ends=spread > 2), spread)
    while len(trials) < budget:
        leader = best(trials)
        near = _around(leader.point, [trial.point for trial in trials], spec) if leader else []
        # Where the neighbourhood is used up, as that of a `Choice` soon is, look anywhere.
        points = itertools.chain(near, _scattered(list(spec.slots), 4 * budget))
        if not (added := add(points, max(2, budget // 8))):
            return
        yield added


def openings(spec: Spec, budget: int) -> list[Trial]:
    """Trials that span every range, so that a bad range is refused before any training."""
    positions = np.linspace(0, 1, _OPENINGS).tolist() if spec.slots and budget else []
    drawn = [{path: slot.at(at) for path, slot in spec.slots.items()} for at in positions]
    return [Trial(values, spec.fixed(values)) for values in drawn]


def _even(paths: list[str], count: int, ends: bool) -> Iterator[Point]:
    """Points that cover the ranges. With `ends`, the first lies at 0."""
    line = np.linspace(0, 1, count) if ends else (np.arange(count) + 0.5) / count
    if len(paths) == 1:
        return ({paths[0]: position} for position in line.tolist())
    return itertools.chain([dict.fromkeys(paths, 0.0 if ends else 0.5)], _scattered(paths, count))


def _scattered(paths: list[str], count: int) -> Iterator[Point]:
    from scipy.stats import qmc  # slow to import

    with warnings.catch_warnings(action="ignore", category=UserWarning):  # about powers of 2
        points = qmc.Sobol(len(paths), rng=0).random(count).tolist()
    yield from (dict(zip(paths, point, strict=True)) for point in points)


def _around(centre: Point, tried: list[Point], spec: Spec) -> list[Point]:
    """One move along each range and direction: into the untried first, then the widest gaps."""
    moves = []
    for (path, slot), sign in itertools.product(spec.slots.items(), (1, -1)):
        distances = (sign * (point[path] - centre[path]) for point in tried)
        gap = min((distance for distance in distances if distance > 1e-9), default=math.inf)
        position = centre[path] + sign * (_STEP if gap == math.inf else gap / 2)
        moves.append((gap, path, position if slot.range.is_open else min(max(position, 0), 1)))
    moves.sort(key=lambda move: -round(move[0], 9))
    return [centre | {path: position} for _, path, position in moves]
