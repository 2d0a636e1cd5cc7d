"""Intervals and p-values, on plain arrays. docs/statistics.md gives the formulas."""

import functools
import math
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from scipy.special import stdtr, stdtrit

ALPHA = 0.05
_ROUNDING = 1e-6  # scores may have passed through float32


@dataclass(frozen=True)
class Noise:
    """One source of error in a mean: its variance, and the degrees of freedom behind that."""

    variance: float
    freedom: float

    def margin(self, alpha: float) -> float:
        return -float(stdtrit(self.freedom, alpha / 2)) * math.sqrt(self.variance)


@dataclass(frozen=True)
class Interval:
    """A mean with independent sources of error. With one source, this is Student's t interval."""

    mean: float
    noises: tuple[Noise, ...]
    limit: float = math.inf  # the mean cannot lie further from zero

    def margin(self, alpha: float = ALPHA) -> float:
        # Each source keeps its own t quantile. Pooling the degrees of freedom (Satterthwaite)
        # covers too little when three seeds happen to agree.
        return math.hypot(*(noise.margin(alpha) for noise in self.noises))

    @property
    def low(self) -> float:
        return max(self.mean - self.margin(), -self.limit)

    @property
    def high(self) -> float:
        return min(self.mean + self.margin(), self.limit)

    @functools.cached_property
    def p(self) -> float:
        """Two-sided: the level at which the interval just reaches zero."""
        if self.mean == 0:
            return 1.0
        if len(self.noises) == 1:
            (noise,) = self.noises
            return 2 * float(stdtr(noise.freedom, -abs(self.mean) / math.sqrt(noise.variance)))
        low, high = -30.0, 0.0  # exponents of ten
        for _ in range(48):
            middle = (low + high) / 2
            low, high = (
                (middle, high) if self.margin(10**middle) > abs(self.mean) else (low, middle)
            )
        return 10**high


def seed_noise(values: np.ndarray, step: float) -> Noise:
    """The error of a mean over two or more seeds. One example moves a value by `step`."""
    seeds = len(values)
    if np.ptp(values) < min(_ROUNDING, step / 2):
        # Scores are counts, so seeds can agree by chance. That is no proof of zero variance:
        # take the least that could have been seen, one example in one seed.
        return Noise((step / seeds) ** 2, seeds - 1)
    return Noise(float(values.var(ddof=1)) / seeds, seeds - 1)


def pooled_noise(first: np.ndarray, second: np.ndarray, step: float) -> Noise:
    """The error of the difference of two means whose seeds spread alike, as in Student's test."""
    freedom = len(first) + len(second) - 2
    variance = (first.var() * len(first) + second.var() * len(second)) / freedom
    # As in `seed_noise`, seeds that agree count as one example apart.
    variance = max(float(variance), step**2 / (freedom + 2))
    return Noise(variance * (1 / len(first) + 1 / len(second)), freedom)


def holm(p_values: Sequence[float]) -> list[float]:
    """Holm's adjustment. A NaN stays one, and still counts as a comparison that was planned."""
    p = np.array(p_values, float)
    order = np.argsort(p)
    p[order] = np.minimum(np.maximum.accumulate(p[order] * np.arange(len(p), 0, -1)), 1)
    return p.tolist()
