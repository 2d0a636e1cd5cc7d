"""The examples behind a comparison: their weights, groups and strata, whatever their marks."""

import functools
from collections.abc import Sequence

import numpy as np

from regulax.stats.marks import Marks, Scoring


class Partition:
    """Weighted examples, in parts that are numbered from 0."""

    def __init__(self, parts: np.ndarray, weights: np.ndarray) -> None:
        self._parts = parts
        self.shares = self.sums(weights)
        self.own_share = self.shares[parts]

    def sums(self, values: np.ndarray) -> np.ndarray:
        return np.bincount(self._parts, values)

    def means(self, weighted: np.ndarray) -> np.ndarray:
        """For each example, the mean of its part."""
        return self.sums(weighted)[self._parts] / self.own_share


class Sample:
    """The examples of all replicates in a row, without those that have no weight."""

    def __init__(
        self, labels_by_run: list[np.ndarray], groups_by_run: list[np.ndarray], scoring: Scoring
    ) -> None:
        count = len(labels_by_run)
        self.is_fixed = all(np.array_equal(own, groups_by_run[0]) for own in groups_by_run)
        weights = np.concatenate([*map(scoring.weights, labels_by_run)]) / count
        self._used = used = weights > 0
        self.weights = weights = weights[used]
        replicate = np.repeat(np.arange(count), [*map(len, labels_by_run)])[used]
        labels = np.concatenate(labels_by_run)[used]
        group = _numbered(np.concatenate(groups_by_run)[used])
        self.groups = Partition(group, weights)
        self.squares, self.fourths = (self.groups.shares**2).sum(), (self.groups.shares**4).sum()
        self.visits = group * count + replicate  # a number for each group in each replicate
        self.repeats = len(np.unique(self.visits)) / len(self.groups.shares)  # of a group's scoring

        # A mean over classes does not depend on how many examples each class drew.
        cell = _numbered(group * (labels.max() + 1) + labels)
        spread = np.bincount(labels[np.unique(cell, return_index=True)[1]])
        if not (scoring.balanced and spread[spread > 0].min() > 2):
            labels, cell = np.zeros_like(labels), group
        # On fixed examples, what moves a whole replicate is not the examples' doing.
        self.strata = Partition(labels * count + replicate * self.is_fixed, weights)
        # Centring hides part of each group's deviation; with equal shares this is G / (G - 1).
        leverage = Partition(cell, weights).own_share / Partition(labels, weights).own_share
        self.visible = np.sqrt(np.maximum(1 - leverage, 1e-12))

    def values(self, runs: Sequence[Marks]) -> np.ndarray:
        return np.concatenate([run.values for run in runs])[self._used]


def sample_of(runs: Sequence[Marks], scoring: Scoring) -> Sample:
    """Most comparisons of a study rest on the same examples, which are then sorted only once."""
    labels = tuple(run.labels.astype(np.int64, copy=False).tobytes() for run in runs)
    groups = tuple(run.groups.astype(np.int64, copy=False).tobytes() for run in runs)
    return _sample(labels, groups, scoring)


@functools.lru_cache(4)
def _sample(labels: tuple[bytes, ...], groups: tuple[bytes, ...], scoring: Scoring) -> Sample:
    array = functools.partial(np.frombuffer, dtype=np.int64)
    return Sample([*map(array, labels)], [*map(array, groups)], scoring)


def _numbered(keys: np.ndarray) -> np.ndarray:
    return np.unique(keys, return_inverse=True)[1]
