"""A manifest's arms, joined with the records that it names."""

import functools
import math
from collections import Counter
from collections.abc import Callable
from dataclasses import dataclass
from typing import Literal

import numpy as np

from regulax.errors import InputError
from regulax.stats.marks import Marks, Scoring, scoring_for, small_classes
from regulax.store.folder import Folder
from regulax.store.manifest import RECIPE, ArmEntry, Manifest, SettingEntry
from regulax.store.record import Record, Scores

Split = Literal["train", "validation", "test"]


@dataclass(frozen=True, eq=False)
class Arm:
    """A row of the table."""

    entry: ArmEntry
    planned: int
    records: dict[int, Record]  # by seed, whatever their status
    lost_trials: Counter[str]  # by status
    final_seed: int | None = None  # that of its run on all the data, which is in no table

    @property
    def runs(self) -> frozenset[tuple[int, str]]:
        """Those of its row. They are equal for arms that came to the same thing."""
        return frozenset(item for item in self.entry.runs.items() if item[0] != self.final_seed)

    @property
    def name(self) -> str:
        return self.entry.name

    @property
    def label(self) -> str:
        """The name, and how many runs stand behind it unless all do."""
        share = f"({len(self.ok)} of {self.planned})".replace(" ", "\N{NO-BREAK SPACE}")
        return self.name if len(self.ok) == self.planned else f"{self.name} {share}"

    @property
    def data(self) -> str | None:
        """Its own data as Python, if it has any."""
        return next((change for change in self.entry.changes if change.startswith("Data(")), None)

    @property
    def ok(self) -> dict[int, Record]:
        return {seed: record for seed, record in self.records.items() if record.status == "ok"}

    @property
    def lost(self) -> dict[int, Record]:
        return {seed: record for seed, record in self.records.items() if record.status != "ok"}

    def scores(self, split: Split) -> dict[int, Scores]:
        """By seed, for the runs that ended well and were scored on that split."""
        found = {seed: getattr(record, split) for seed, record in self.ok.items()}
        return {seed: scores for seed, scores in found.items() if scores is not None}

    def sizes(self, split: Split) -> set[int]:
        """The numbers of examples that its runs had. An arm may have its own data."""
        return {sum(scores.class_counts) for scores in self.scores(split).values()}

    def values(self, split: Split, field: str) -> np.ndarray:
        return np.array([getattr(scores, field) for scores in self.scores(split).values()])


@dataclass(frozen=True, eq=False)
class Setting:
    """A column group of the table. The reference is its first arm."""

    entry: SettingEntry
    split: Split  # the one that tables, differences and the verdict speak of
    arms: list[Arm]
    recipe_is: Arm | None = None  # the arm that the recipe came to, whose row then stands for both

    @property
    def name(self) -> str:
        return self.entry.name

    @property
    def reference(self) -> Arm:
        return self.arms[0]

    @property
    def recommended(self) -> Arm | None:
        return self.named(self.entry.recommended)

    @functools.cached_property
    def procedure(self) -> Arm | None:
        """With folds, the run of the arm that each fold recommended without its test part."""
        if self.split != "test":  # the examples that picked the arm would flatter it
            return None
        picks = {seed: self.named(name) for seed, name in self.entry.recommended_by_seed.items()}
        records = {s: arm.records[s] for s, arm in picks.items() if arm and s in arm.records}
        planned = self.reference.planned
        return (
            Arm(ArmEntry(name=""), planned, records, Counter()) if len(records) == planned else None
        )

    def named(self, name: str | None) -> Arm | None:
        found = next((arm for arm in self.arms if arm.name == name), None)
        return found or (self.recipe_is if name == RECIPE else None)

    @property
    def balanced(self) -> bool:
        return self.entry.metric == "balanced_accuracy"

    @property
    def metric(self) -> str:
        """The metric, in words."""
        return self.entry.metric.replace("_", " ")

    def sizes(self, split: Split) -> list[int]:
        """Those of all runs, in order, or else the planned one."""
        found = set().union(*(arm.sizes(split) for arm in self.arms))
        return sorted(found or {self.entry.sizes.get(split, 0)})

    def values(self, arm: Arm) -> np.ndarray:
        """The metric of each of an arm's good runs."""
        return np.array([self.score(scores) for scores in arm.scores(self.split).values()])

    def score(self, scores: Scores) -> float:
        if self.scoring.skipped or self.scoring.pooled:
            return self.scoring.score(self.marks(scores))
        return getattr(scores, self.entry.metric)

    def with_copies(self, record: Record) -> float:
        """The metric on all test examples, if some were set aside for a near copy in training."""
        if not (record.test and record.copied):
            return math.nan
        counts = np.add(record.test.class_counts, record.copied.class_counts)
        correct = np.add(record.test.class_correct, record.copied.class_correct)
        if self.balanced:
            return float((correct[counts > 0] / counts[counts > 0]).mean())
        return float(correct.sum() / counts.sum())

    def marks(self, scores: Scores) -> Marks:
        labels = np.repeat(range(len(scores.class_counts)), scores.class_counts)
        groups = self.entry.groups.get(scores.examples, range(len(labels)))
        return Marks(scores.correct, labels, np.asarray(groups))

    @functools.cached_property
    def scoring(self) -> Scoring:
        return scoring_for(self._examples, self.balanced)

    @functools.cached_property
    def small_classes(self) -> tuple[int, ...]:
        """Those that were scored on too few examples to judge."""
        return small_classes(self._examples) if self._examples else ()

    @property
    def has_too_few_classes(self) -> bool:
        """Whether a mean over the classes that can be judged would have nothing to tell apart."""
        return self.balanced and bool(self.small_classes) and not self.scoring.skipped

    @functools.cached_property
    def _examples(self) -> list[Marks]:
        """Those of the first arm that has the most runs."""
        runs = max((arm.scores(self.split) for arm in self.arms), key=len)
        return [*map(self.marks, runs.values())]


def load(folder: Folder, manifest: Manifest, reference: str | None) -> list[Setting]:
    @functools.cache
    def read(run: str) -> Record | None:
        record = folder.read_record(run)
        # A record may be left from a command that did score the test data.
        return record.untested() if record and not manifest.tested else record

    settings = []
    for entry in manifest.settings:
        seeds = manifest.seeds_of(entry)
        arms = [
            _arm(arm, seeds, entry.final_seed, read) for arm in _reference_first(entry, reference)
        ]
        *others, last = arms
        found = last.name == RECIPE and last.runs and (last.entry.trials or last.entry.ranges)
        twin = next((arm for arm in others if arm.runs == last.runs), None) if found else None
        if twin and entry.recommended == RECIPE and twin.entry.runs != last.entry.runs:
            twin = None  # on all the data it came to something else, which is what is advised
        split: Split = "test" if manifest.tested else "validation"
        settings.append(Setting(entry, split, others if twin else arms, twin))
    return settings


def _reference_first(setting: SettingEntry, reference: str | None) -> list[ArmEntry]:
    names = [arm.name for arm in setting.arms]
    if reference is not None and reference not in names:
        raise InputError(
            f"The reference {reference!r} is no arm of {setting.name!r}. "
            f"Choose from {', '.join(map(repr, names))}."
        )
    return sorted(setting.arms, key=lambda arm: arm.name != reference)


def _arm(
    entry: ArmEntry, seeds: list[int], final: int | None, read: Callable[[str], Record | None]
) -> Arm:
    records = {s: record for s in seeds if s in entry.runs and (record := read(entry.runs[s]))}
    lost: Counter[str] = Counter()
    for trial in entry.trials:
        if trial.score is None:
            statuses = [record.status for record in map(read, trial.runs) if record]
            lost.update([status for status in statuses if status != "ok"][:1])
    return Arm(entry, len(seeds), records, lost, final)
