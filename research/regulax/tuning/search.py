"""A search: every arm's trials in one setting, and then the recipe's, on one draw of seeds."""

import itertools
import statistics
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass

import numpy as np

from regulax.data import Data
from regulax.regularizers.base import Regularizer
from regulax.stats.marks import Scoring
from regulax.study.study import RECIPE, Spec
from regulax.tuning import recipe
from regulax.tuning.staged import Merit, Point, Trial, staged


@dataclass(frozen=True)
class SearchSpace:
    """What is to be tuned in a setting."""

    specs: dict[str, Spec]  # by arm; the first is the reference
    trials: int
    scoring: Scoring
    ingredients: tuple[str, ...] = ()  # the arms whose methods a recipe combines
    base: tuple[Regularizer, ...] = ()  # what every arm has


@dataclass(frozen=True)
class Judge:
    """Ranks trials by their mean score, and breaks ties by the loss."""

    scoring: Scoring
    # The validation groups that may take no part in a choice.
    barred: Callable[[Data], np.ndarray] = lambda data: np.empty(0, int)

    def merit(self, trial: Trial) -> Merit:
        runs = [m.among(self.barred(trial.spec.data), invert=True) for m in trial.marks or ()]
        runs = [run for run in runs if len(run)] or trial.marks or []
        losses = (float(run.losses.mean()) if run.losses is not None else 0.0 for run in runs)
        return self.scoring.merit(runs), -statistics.fmean(losses)

    def best(self, trials: Iterable[Trial]) -> Trial | None:
        return max((trial for trial in trials if trial.marks), key=self.merit, default=None)


class Search:
    """All arms' searches on one draw of seeds. `trials` fills up, by arm, round by round."""

    def __init__(self, space: SearchSpace, seeds: list[int], judge: Judge) -> None:
        self.space, self.seeds, self.judge = space, seeds, judge
        tuned = [name for name, spec in space.specs.items() if spec.slots and space.trials]
        self.trials: dict[str, list[Trial]] = {name: [] for name in tuned}
        untuned = (name for name in space.specs if name not in tuned)
        self._untuned = {name: Trial({}, space.specs[name].fixed({})) for name in untuned}

    def rounds(self) -> Iterator[list[tuple[str, Trial]]]:
        """Trials with the names of their arms. Each round needs the marks of the one before."""
        names = list(self.trials)
        followers = [name for name in names if self._follows(name)]
        yield from together(self._arm(name) for name in names if name not in followers)
        if followers:
            start = self.choice(next(iter(self.space.specs))).point
            yield from together(self._arm(name, start) for name in followers)
        if names := list(self.space.ingredients):
            yield [(name, self._untuned[name]) for name in names if name in self._untuned]
            tuned = [(self.space.specs[name], self.choice(name)) for name in names]
            self.trials[RECIPE] = []
            for trials in recipe.combine(tuned, self.space.base, self.judge.merit):
                self.trials[RECIPE] += trials
                yield [(RECIPE, trial) for trial in trials]

    def choice(self, name: str, judge: Judge | None = None) -> Trial:
        """An arm's best trial. If all were lost the first stands in, and the table flags it."""
        if name in self._untuned:
            return self._untuned[name]
        # Without any combination to try, the recipe is the reference.
        trials = self.trials[name] or [self.choice(next(iter(self.space.specs)), judge)]
        best = (judge or self.judge).best(trials) or trials[0]
        if name == RECIPE and self.space.ingredients:
            # A recipe with the methods of an arm is that arm, and no second try at it.
            arms = (self.choice(arm, judge) for arm in self.space.ingredients)
            return next((arm for arm in arms if _kinds(arm) == _kinds(best)), best)
        return best

    def _arm(self, name: str, start: Point | None = None) -> Iterator[list[tuple[str, Trial]]]:
        spec, budget = self.space.specs[name], self.space.trials
        for trials in staged(spec, budget, self.trials[name], self.judge.best, start):
            yield [(name, trial) for trial in trials]

    def _follows(self, name: str) -> bool:
        """Whether an arm only adds tuned methods to the reference, and so starts at its rate."""
        lead, spec = next(iter(self.space.specs.values())), self.space.specs[name]
        alike = all(getattr(lead, n) == getattr(spec, n) for n in ("data", "model", "training"))
        return alike and bool(lead.slots) and not lead.strengths and bool(spec.strengths)


def together(searches: Iterable[Iterator[list]]) -> Iterator[list]:
    """The rounds of independent searches, joined so that they can be trained side by side."""
    for rounds in itertools.zip_longest(*searches, fillvalue=list[object]()):
        yield list(itertools.chain(*rounds))


def _kinds(trial: Trial) -> list[str]:
    return sorted(method.method_name() for method in trial.spec.regularizers)
