"""What a run did on each example, and the score that follows."""

import statistics
from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

_FEW = 5
_LEVERAGE = 0.02


@dataclass(frozen=True, eq=False)
class Marks:
    """One run's results, or a weighted sum of several runs' results on the same examples."""

    values: np.ndarray  # each example's share of the metric; for accuracy, 1 where it was right
    labels: np.ndarray
    groups: np.ndarray  # what is drawn together; a number means the same group in every run
    losses: np.ndarray | None = None

    def __len__(self) -> int:
        return len(self.values)

    def among(self, groups: np.ndarray, invert: bool = False) -> "Marks":
        kept = np.isin(self.groups, groups, invert=invert)
        losses = None if self.losses is None else self.losses[kept]
        return Marks(self.values[kept], self.labels[kept], self.groups[kept], losses)


def combined(terms: Sequence[tuple[float, Marks]]) -> Marks:
    """A weighted sum of marks on the same examples, such as an arm's less the reference's."""
    first = terms[0][1]
    values = np.sum([weight * marks.values for weight, marks in terms], axis=0, dtype=float)
    return Marks(values, first.labels, first.groups)


@dataclass(frozen=True)
class Scoring:
    """The mean of marks or, if `balanced`, the mean over the classes that are not `skipped`."""

    balanced: bool = False
    skipped: tuple[int, ...] = ()
    # Where some replicates lack a class: the weight of one example of each class, such that the
    # mean of the replicates' scores is the score of all their examples together.
    pooled: tuple[float, ...] = ()
    sign: int = 1  # -1 where lower is better
    is_fraction: bool = True

    @property
    def grain(self) -> float:
        """The least by which two marks differ. A fraction may be a count; others only round."""
        return 1.0 if self.is_fraction else 1e-30

    def weights(self, labels: np.ndarray) -> np.ndarray:
        """Each example's share of the score."""
        if not self.balanced:
            return np.full(len(labels), 1 / len(labels))
        if self.pooled:
            return np.array(self.pooled)[labels]
        weights = 1 / np.bincount(labels)[labels]
        if self.skipped and not (skipped := np.isin(labels, self.skipped)).all():
            weights[skipped] = 0
        return weights / weights.sum()

    def score(self, marks: Marks) -> float:
        # Rounded, so that equal counts tie in whatever order they are summed.
        score = float(self.weights(marks.labels) @ marks.values)
        return round(score, 12) if self.is_fraction else float(f"{score:.12g}")

    def merit(self, runs: Sequence[Marks]) -> float:
        """The mean score, turned so that the larger is the better."""
        return self.sign * statistics.fmean(map(self.score, runs))


def too_small(counts: np.ndarray) -> tuple[int, ...]:
    """The classes with so few examples, beside the others, that their luck would decide a mean."""
    present = counts > 0
    leverage = 1 / (present.sum() * np.maximum(counts, 1))
    small = present & (counts < _FEW) & (leverage > max(_LEVERAGE, 4 / counts.sum()))
    return tuple(np.flatnonzero(small).tolist())


def small_classes(runs: Sequence[Marks]) -> tuple[int, ...]:
    """Those of which all these runs together were scored on too few groups."""
    classes = 1 + max(int(run.labels.max(initial=0)) for run in runs)
    pairs = np.concatenate([run.groups.astype(np.int64) * classes + run.labels for run in runs])
    # `np.unique` hashes whole numbers, which is far slower than the sort behind its counts.
    return too_small(np.bincount(np.unique_counts(pairs).values % classes))


def scoring_for(runs: Sequence[Marks], plain: Scoring) -> Scoring:
    """For an arm's replicates. Small classes are skipped, if that leaves two to tell apart."""
    if not (plain.balanced and runs):
        return plain
    counts = np.bincount(np.concatenate([run.labels for run in runs]))
    judged = np.setdiff1d(np.flatnonzero(counts), skipped := small_classes(runs))
    if len(judged) < 2:
        return plain
    if all(np.isin(judged, run.labels).all() for run in runs):
        return replace(plain, skipped=skipped)
    pooled = np.zeros(len(counts))
    pooled[judged] = len(runs) / len(judged) / counts[judged]
    return replace(plain, skipped=skipped, pooled=tuple(pooled.tolist()))
