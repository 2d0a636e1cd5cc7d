"""A replicate is a seed, a split and a choice of values: all the luck that a verdict covers."""

import functools
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field

import numpy as np

from regulax.data import Data
from regulax.stats.marks import Marks
from regulax.streams import host_stream
from regulax.study.study import FIRST_TRIAL_SEED
from regulax.tuning.search import Brief, Judge, Search
from regulax.tuning.staged import Trial

# The group of each validation example, for some data, a seed and a fold.
HeldOut = Callable[[Data, int, int | None], np.ndarray]


@dataclass(eq=False)
class Replicate:
    seed: int  # of its reported runs; its trials have others
    fold: int | None
    search: Search
    judge: Judge
    choosers: Callable[[Data], np.ndarray]  # the validation groups that choose its values
    chosen: dict[str, Trial] = field(default_factory=dict)  # by arm

    def choose(self) -> None:
        """Once its search has ended."""
        names = dict.fromkeys([*self.search.brief.specs, *self.search.trials])
        self.chosen = {name: self.search.choice(name, self.judge) for name in names}

    def unspent(self, data: Data, marks: Marks) -> Marks:
        """A reported run's validation marks, without the examples that chose its values."""
        rest = marks.among(self.choosers(data), invert=True) if self.search.trials else marks
        return rest if len(rest) else marks

    def crossed(self, name: str) -> Marks | None:
        """For runs without validation data: each half of the trials' scores the other's choice."""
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
    brief: Brief,
    places: Sequence[tuple[int, int | None]],
    held_out: HeldOut,
    trial_seeds: int = 1,
    shared: int | None = None,
) -> list[Replicate]:
    """One for each seed and fold. With `shared`, a trial seed, all choose from one search."""
    common = None
    if shared is not None:
        common = Search(brief, list(range(shared, shared + trial_seeds)), Judge(brief.scoring))
    return [_replicate(brief, *place, held_out, trial_seeds, common) for place in places]


def _replicate(
    brief: Brief, seed: int, fold: int | None, held_out: HeldOut, count: int, common: Search | None
) -> Replicate:
    own = FIRST_TRIAL_SEED + host_stream(seed, "trial seeds").integers(FIRST_TRIAL_SEED, size=count)
    seeds = common.seeds if common else own.tolist()

    def tried_on(data: Data) -> np.ndarray:
        return np.concatenate([held_out(data, trial_seed, fold) for trial_seed in seeds])

    @functools.cache
    def barred(data: Data) -> np.ndarray:
        # A random half of the examples varies as a bootstrap sample of them does. With a search of
        # its own a replicate needs no such luck, and only saves examples to judge the choice by.
        groups = tried_on(data)
        return _half(groups if common else np.intersect1d(groups, held_out(data, seed, fold)), seed)

    @functools.cache
    def choosers(data: Data) -> np.ndarray:
        return np.setdiff1d(tried_on(data), barred(data))

    judge = Judge(brief.scoring, barred)
    return Replicate(seed, fold, common or Search(brief, seeds, judge), judge, choosers)


def _half(groups: np.ndarray, seed: int) -> np.ndarray:
    shuffled = host_stream(seed, "choosers").permutation(np.unique(groups))
    return shuffled[: len(shuffled) // 2]
