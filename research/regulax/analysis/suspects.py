"""Which examples are worth a look: likely wrong labels, and confident mistakes."""

from collections.abc import Iterable
from dataclasses import dataclass
from typing import NamedTuple, Self

import numpy as np

from regulax.analysis.evidence import labels_of
from regulax.analysis.predictions import predicted_by
from regulax.store.record import Scores


class Finding(NamedTuple):
    row: int
    predicted: int
    probability: float


@dataclass(frozen=True)
class HeldOut:
    """An entry for each time that a run scored an example that it had not trained on."""

    rows: np.ndarray
    predicted: np.ndarray
    sure: np.ndarray  # the probability of the prediction
    losses: np.ndarray
    wrong: np.ndarray

    @classmethod
    def of(cls, scored: Iterable[tuple[Scores, np.ndarray]], labels: np.ndarray) -> Self:
        """Join scores, each with its rows in the data set, whose `labels` are to be checked."""
        parts = []
        for scores, rows in scored:
            (predicted, sure), given = predicted_by(scores), labels[rows]
            losses = scores.marks["loss"].array(scores.count)
            # Where label noise changed a label, the loss says nothing about the data's own.
            kept = labels_of(scores) == given
            parts.append([c[kept] for c in (rows, predicted, sure, losses, predicted != given)])
        return cls(*map(np.concatenate, zip(*parts, strict=True)))

    def suspects(self) -> Iterable[Finding]:
        """The examples that most runs got wrong, by the rising mean probability of their label."""
        rows, index, runs = np.unique(self.rows, return_inverse=True, return_counts=True)
        chances = np.bincount(index, np.exp(-self.losses)) / runs
        doubted = np.flatnonzero(2 * np.bincount(index, self.wrong) > runs)
        for place in doubted[np.argsort(chances[doubted], kind="stable")]:
            votes = (index == place) & self.wrong
            rival = np.bincount(self.predicted[votes], self.sure[votes]).argmax()
            yield Finding(int(rows[place]), int(rival), float(chances[place]))

    def mistakes(self) -> Iterable[Finding]:
        """The mistakes, surest first. In 16 bits many probabilities are 1: the loss decides."""
        order = np.lexsort((-self.losses, -self.sure))
        for at in order[self.wrong[order]]:
            yield Finding(int(self.rows[at]), int(self.predicted[at]), float(self.sure[at]))
