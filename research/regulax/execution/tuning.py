"""Choosing an arm's ranged values, on validation data alone."""

import statistics
import warnings
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any

from regulax.execution.job import Job
from regulax.store.folder import Folder
from regulax.store.manifest import RangeEntry
from regulax.study.arms import Arm
from regulax.study.spec import Spec

# Every arm reads the first columns of the same points, so adding an arm changes no other's trials.
_DIMENSIONS = 64


@dataclass
class Trial:
    """A candidate. Its merit is its mean validation metric, with the loss to break ties."""

    values: dict[str, Any]
    spec: Spec
    jobs: list[Job] = field(default_factory=list)
    merit: tuple[float, float] | None = None

    def judge(self, folder: Folder, metric: str) -> None:
        self.merit = mean_merit(folder, self.jobs, metric)


@dataclass
class Row:
    """An arm in a setting, on its way from ranges to reported runs."""

    name: str
    arm: Arm
    spec: Spec
    trials: list[Trial] = field(default_factory=list)
    chosen: Trial | None = None
    jobs: list[Job] = field(default_factory=list)
    adopted: dict[str, RangeEntry] = field(default_factory=dict)  # tuned in another study

    @property
    def stand_in(self) -> Trial:
        """Its first trial or, with none, its untuned values."""
        return self.trials[0] if self.trials else Trial({}, self.spec.fixed({}))

    def choose(self) -> None:
        """Where every trial was lost, the first stands in, and the table flags the arm."""
        self.chosen = best(self.trials) or self.stand_in


def candidates(spec: Spec, count: int) -> list[Trial]:
    slots = spec.slots
    if not slots or not count:
        return []
    from scipy.stats import qmc  # slow to import

    with warnings.catch_warnings(action="ignore", category=UserWarning):  # about powers of 2
        points = qmc.Sobol(max(_DIMENSIONS, len(slots)), rng=0).random(count).tolist()
    drawn = [
        {path: slot.at(point[i]) for i, (path, slot) in enumerate(slots.items())}
        for point in points
    ]
    return [Trial(values, spec.fixed(values)) for values in drawn]


def best(trials: Sequence[Trial]) -> Trial | None:
    return max((t for t in trials if t.merit), key=lambda trial: trial.merit or (), default=None)


def mean_merit(folder: Folder, jobs: Sequence[Job], metric: str) -> tuple[float, float] | None:
    """None unless every run has ended well."""
    records = [folder.read_record(job.id) for job in jobs]
    merits = [record.merit(metric) for record in records if record and record.selection]
    if not merits or len(merits) < len(jobs):
        return None
    return statistics.fmean(m[0] for m in merits), statistics.fmean(m[1] for m in merits)
