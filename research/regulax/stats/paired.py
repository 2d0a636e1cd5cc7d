"""Differences between arms, from their marks. docs/statistics.md gives the formulas."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Literal

import numpy as np
from scipy.special import ndtri

from regulax.stats.intervals import ALPHA, Interval, Noise, holm, seed_noise
from regulax.stats.marks import Marks, Scoring
from regulax.stats.samples import sample_of

Outcome = Literal["better", "worse", "unclear", "identical", "incomplete", "unknown"]

FEWEST_GROUPS = 10
DISAGREEMENT = 0.1  # of two arms, as assumed before there are any results
_POWER = 0.8
# What the replicates of a shared search have in common, as a share of the variance between them.
# Resampling alone left too many false verdicts in experiments/benchmarks/verdicts.
_SEARCH_LUCK = 0.2
# An example that is scored in one replicate has moved the models of the others, so errors are
# correlated (Bates, Hastie and Tibshirani 2021). Set by the ridge fits of benchmarks/coverage.py.
OVERLAP = 1.25
_MOST_OVERLAP = 2.0  # scoring an example many times averages out all but what is correlated


@dataclass(frozen=True)
class Contrast:
    """A difference in the setting's metric. What cannot be estimated is NaN or None."""

    by_seed: tuple[float, ...] = ()
    mean: float = math.nan
    seeds: Interval | None = None  # over replicates, on these examples
    joint: Interval | None = None  # over replicates and examples
    groups: float = math.nan  # the effective number of independent groups behind `joint`
    p_holm: float = math.nan
    joint_p_holm: float = math.nan
    identical: bool = False  # the terms are the very same runs
    incomplete: bool = False  # runs were lost, and the survivors may flatter the arm
    shared: bool = False  # one search served all replicates, and its luck is `joint`'s last noise
    bias: float = 0.0
    thin: bool = False  # the examples are too few for any interval to hold
    sign: int = 1  # -1 where a lower metric is better

    @property
    def interval(self) -> Interval | None:
        """The one behind the verdict."""
        return None if self.thin else self.joint or self.seeds

    @property
    def p(self) -> float:
        """The one behind the verdict."""
        return math.nan if self.thin else self.joint_p_holm if self.joint else self.p_holm

    @property
    def outcome(self) -> Outcome:
        if self.identical:
            return "identical"
        if self.incomplete:
            return "incomplete"
        if self.interval is None:
            return "unknown"
        if self.p >= ALPHA:
            return "unclear"
        return "better" if self.sign * self.mean > 0 else "worse"


def contrast(
    values: np.ndarray,
    sets: Sequence[Sequence[Marks]],
    scoring: Scoring,
    step: float,
    limit: float = 1.0,
    shared: bool = False,
    bias: float = 0.0,
) -> Contrast:
    """From a difference in each replicate, and the marks behind it.

    `sets` has the marks of every replicate for each set of examples that arms were scored on:
    usually one, and none if they are not known. One example moves a value by `step`. `shared` says
    that all replicates chose their values from one search, and `bias` how far the values may be off
    in a way that all of them share.
    """
    mean = float(values.mean()) if abs(values.mean()) > 1e-12 * scoring.grain else 0.0
    found = Contrast(tuple(values.tolist()), mean, sign=scoring.sign)
    if len(values) < 2:
        return found
    over_seeds = seed_noise(values, step)
    found = replace(found, seeds=Interval(mean, (over_seeds,), limit))
    if not sets:
        return found
    tallies = [Tally(runs, scoring) for runs in sets]
    found = replace(found, groups=min(tally.groups for tally in tallies))
    if any(tally.is_thin for tally in tallies):
        return replace(found, thin=True)
    if all(tally.is_fixed for tally in tallies):
        noises = [over_seeds, *(tally.lasting() for tally in tallies)]
    else:
        # Each replicate's own examples already explain part of the spread between replicates.
        beyond = over_seeds.variance - sum(tally.within_replicates for tally in tallies)
        between = Noise(max(beyond, 0) * nadeau_bengio(len(values)), over_seeds.freedom)
        wholes = (tally.whole() for tally in tallies)
        overlap = _MOST_OVERLAP - (_MOST_OVERLAP - OVERLAP) / max(t.repeats for t in tallies)
        noises = [between, *(Noise(own.variance * overlap, own.freedom) for own in wholes)]
    noises += allowance(bias)
    if shared:
        noises.append(Noise(over_seeds.variance * len(values) * _SEARCH_LUCK, over_seeds.freedom))
    return replace(found, joint=Interval(mean, tuple(noises), limit), shared=shared, bias=bias)


def allowance(bias: float) -> list[Noise]:
    """Margins add as squares and a bias does not, so its margin is half as large again."""
    return [Noise((0.75 * bias) ** 2, math.inf)] if bias else []


def nadeau_bengio(folds: int) -> float:
    """Their (2003) factor, 1 + K x test / training, for models that share most training data."""
    return 1 + folds / (folds - 1)


def adjusted(contrasts: Sequence[Contrast]) -> list[Contrast]:
    """With Holm's adjustment over all that compare different runs."""
    counted = [contrast for contrast in contrasts if not contrast.identical]
    plain = iter(holm([c.seeds.p if c.seeds else math.nan for c in counted]))
    joint = iter(holm([c.joint.p if c.joint else math.nan for c in counted]))
    return [
        c if c.identical else replace(c, p_holm=next(plain), joint_p_holm=next(joint))
        for c in contrasts
    ]


class Tally:
    """How far each group of examples pulls each replicate's score from the mean."""

    def __init__(self, runs: Sequence[Marks], scoring: Scoring) -> None:
        self._count = len(runs)
        own = sample_of(runs, scoring)
        self.is_fixed, self.repeats = own.is_fixed, own.repeats
        # How many groups of equal weight would give as steady a mean (Kish 1965).
        self.groups = 1 / float(own.squares)
        weighted = own.weights * (values := own.values(runs))
        centred = values - own.strata.means(weighted)
        pulls = own.weights * centred / own.visible
        self._across = float((own.groups.sums(pulls) ** 2).sum())
        self.within_replicates = float((np.bincount(own.visits, pulls) ** 2).sum())

        # Groups that agree, as a few large ones may by chance, prove little about the next one.
        # So allow for one unseen group in favour of each arm, which differs as much as those seen
        # do on average, and at least by one example.
        typical = float(own.weights @ own.groups.means(weighted) ** 2)
        squares, fourths = own.squares, own.fourths
        examples = len(values) / len(runs) if self.is_fixed else len(values)
        self._unseen = 2 * max(float(typical * fourths / squares), (scoring.grain / examples) ** 2)
        self._freedom = max(float(squares**2 / fourths) - 1, 1.0)

    @property
    def is_thin(self) -> bool:
        return round(self.groups, 6) < FEWEST_GROUPS

    def whole(self) -> Noise:
        """The error of the mean if all that varies between examples came with the examples."""
        return Noise(self._across + self._unseen, self._freedom)

    def lasting(self) -> Noise:
        """The part that replicates on fixed examples share, and that no number of them removes."""
        shared = (self._across - self.within_replicates) * self._count / (self._count - 1)
        return Noise(max(shared, 0.0) + self._unseen, self._freedom)


def margin_with(contrast: Contrast, seeds: int) -> float:
    """The margin to expect from that many seeds, each with its own search, on the same examples."""
    assert contrast.joint is not None
    over_seeds, *examples = contrast.joint.noises
    luck = examples.pop().variance if contrast.shared else 0.0
    shrunk = Noise((over_seeds.variance * len(contrast.by_seed) + luck) / seeds, seeds - 1)
    return Interval(0, (shrunk, *examples)).margin()


def detectable(runs: Sequence[Marks], scoring: Scoring, comparisons: int) -> float:
    """The least difference that these examples would usually show, however many seeds ran."""
    tally = Tally(runs, scoring)
    if tally.is_thin:
        return math.inf
    variance = DISAGREEMENT / tally.groups * (1 if tally.is_fixed else OVERLAP)
    return float(ndtri(1 - ALPHA / comparisons / 2) + ndtri(_POWER)) * math.sqrt(variance)
