"""Replicates, each a seed, a split and a choice of values; and what they advise together."""

import functools
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from regulax.data import Data
from regulax.stats.intervals import ALPHA
from regulax.stats.marks import Marks, Scoring, combined
from regulax.stats.paired import Tally
from regulax.streams import host_stream
from regulax.study.study import FIRST_TRIAL_SEED
from regulax.tuning.search import Judge, Search, SearchSpace
from regulax.tuning.staged import Trial

# The group of each validation example, for some data, a seed and a fold.
HeldOut = Callable[[Data, int, int | None], np.ndarray]


@dataclass(eq=False)
class Replicate:
    """All the luck that a verdict covers differs between replicates."""

    seed: int  # of its reported runs; its trials have others
    fold: int | None
    search: Search
    judge: Judge
    choosers: Callable[[Data], np.ndarray]  # the validation groups that choose its values
    chosen: dict[str, Trial] = field(default_factory=dict)  # by arm

    def choose(self) -> None:
        """Choose each arm's values, once the search has ended."""
        names = dict.fromkeys([*self.search.space.specs, *self.search.trials])
        self.chosen = {name: self.search.choice(name, self.judge) for name in names}

    def unspent(self, data: Data, marks: Marks) -> Marks:
        """A reported run's validation marks, without the examples that chose its values."""
        rest = marks.among(self.choosers(data), invert=True) if self.search.trials else marks
        return rest if len(rest) else marks

    def crossed(self, name: str) -> Marks | None:
        """Marks in place of a run's: on each half of the trials' examples, the other's choice."""
        trials = [trial for trial in self.search.trials.get(name, ()) if trial.marks]
        if not trials:
            return None
        first = (trials[0].marks or [])[0]
        half, values = np.isin(first.groups, _half(first.groups, self.seed)), first.values.copy()
        for side in (half, ~half):
            judge = Judge(self.judge.scoring, lambda data, side=side: first.groups[side])  # type: ignore[misc]
            values[side] = (self.search.choice(name, judge).marks or [first])[0].values[side]
        return Marks(values, first.labels, first.groups)


def replicates(
    space: SearchSpace,
    places: Sequence[tuple[int, int | None]],
    held_out: HeldOut,
    trial_seeds: int = 1,
    shared: int | None = None,
    unjudged: bool = False,
) -> list[Replicate]:
    """A replicate for each seed and fold. With `shared`, a trial seed, all use one search.

    If they are `unjudged`, as after a refit, no run with their own seed holds anything out.
    """
    common = None
    if shared is not None:
        common = Search(space, list(range(shared, shared + trial_seeds)), Judge(space.scoring))

    def replicate(seed: int, fold: int | None) -> Replicate:
        drawn = host_stream(seed, "trial seeds").integers(FIRST_TRIAL_SEED, size=trial_seeds)
        seeds = common.seeds if common else (FIRST_TRIAL_SEED + drawn).tolist()

        def tried_on(data: Data) -> np.ndarray:
            return np.concatenate([held_out(data, trial_seed, fold) for trial_seed in seeds])

        @functools.cache
        def barred(data: Data) -> np.ndarray:
            # A random half of the examples varies as a bootstrap sample does. With a search of its
            # own a replicate needs no such luck, and only saves examples to judge the choice by.
            if common:
                return _half(tried_on(data), seed)
            judging = () if unjudged else held_out(data, seed, fold)
            return _half(np.intersect1d(tried_on(data), judging), seed)

        judge = Judge(space.scoring, barred)
        choosers = functools.cache(lambda data: np.setdiff1d(tried_on(data), barred(data)))
        return Replicate(seed, fold, common or Search(space, seeds, judge), judge, choosers)

    return [replicate(*place) for place in places]


def recommend(
    marks: Mapping[str, Sequence[Marks]], methods: Mapping[str, float], scoring: Scoring
) -> str | None:
    """The arm with the fewest methods of those that the best does not clearly beat.

    `marks` are those of validation examples that chose no values, a set for each replicate.
    """
    scores = {name: scoring.merit(runs) for name, runs in marks.items()}
    if not scores:
        return None
    best = max(scores, key=scores.__getitem__)

    def is_beaten(name: str) -> bool:
        pairs = zip(marks[best], marks[name], strict=True)
        noise = Tally([combined([(1, a), (-1, b)]) for a, b in pairs], scoring).whole()
        return scores[best] - scores[name] > noise.margin(2 * ALPHA)  # one-sided

    simplest_first = sorted(scores, key=lambda name: (methods[name], -scores[name]))
    return next(name for name in simplest_first if not is_beaten(name))


def typical(choices: Sequence[Trial]) -> Trial:
    """The choice that lies closest to the others. It is steadier than any one search's."""

    def places(trial: Trial) -> dict[str, Any]:
        # A recipe has no position in ranges, but it has methods or lacks them.
        return trial.point | {method.method_name(): 1 for method in trial.spec.regularizers}

    points = [places(trial) for trial in choices]
    keys = sorted(set().union(*points))
    table = np.array([[point.get(key, 0) for key in keys] for point in points])
    return choices[int(abs(table[:, None] - table).sum((1, 2)).argmin())]


def _half(groups: np.ndarray, seed: int) -> np.ndarray:
    shuffled = host_stream(seed, "choosers").permutation(np.unique(groups))
    return shuffled[: len(shuffled) // 2]
