"""A manifest's arms, joined with the records that it names."""

import functools
from collections import Counter
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from regulax.config.forms import Form
from regulax.errors import InputError
from regulax.stats.marks import Marks, Scoring, scoring_for, small_classes
from regulax.store.folder import Folder
from regulax.store.manifest import ArmEntry, Manifest, MetricEntry, SettingEntry
from regulax.store.record import Record, Scores

Split = str  # "train", "validation", "test", "with_copies", or the name of a further test set


@dataclass(frozen=True, eq=False)
class ArmResults:
    """A row of the table."""

    entry: ArmEntry
    planned: int
    records: dict[int, Record]  # by seed, whatever their status
    lost_trials: Counter[str]  # by status
    final_seed: int | None = None  # that of its run on all the data, which is in no table

    @property
    def runs(self) -> frozenset[tuple[Any, ...]]:
        """The runs behind its row, which are equal for arms that came to the same thing."""
        runs, tests = self.entry.runs, self.entry.tests
        seeds = runs.keys() - {self.final_seed}
        return frozenset((seed, runs[seed], *tests.get(seed, {}).values()) for seed in seeds)

    @property
    def name(self) -> str:
        return self.entry.name

    @property
    def label(self) -> str:
        """The name, and how many runs stand behind it unless all do."""
        share = f"({len(self.ok)} of {self.planned})".replace(" ", "\N{NO-BREAK SPACE}")
        return self.name if len(self.ok) == self.planned else f"{self.name} {share}"

    @property
    def parts(self) -> list[Form]:
        """All that it adds to the setting, or changes in it."""
        return [*self.entry.methods, *self.entry.changes.values()]

    @property
    def ok(self) -> dict[int, Record]:
        return {seed: record for seed, record in self.records.items() if record.status == "ok"}

    @property
    def lost(self) -> dict[int, Record]:
        return {seed: record for seed, record in self.records.items() if record.status != "ok"}

    def scores(self, split: Split) -> dict[int, Scores]:
        """The scores on that split, by seed, of the runs that ended well and have some."""
        return {seed: run.scores[split] for seed, run in self.ok.items() if split in run.scores}

    @property
    def offsets(self) -> list[float]:
        """The median of its runs' decision rules, if they have any."""
        each = [scores.offsets for scores in self.scores("train").values()]
        return np.median(each, axis=0).tolist() if any(each) else []

    def sizes(self, split: Split) -> set[int]:
        """The numbers of examples that its runs had. An arm may have its own data."""
        return {scores.count for scores in self.scores(split).values()}

    def values(self, split: Split, metric: str) -> np.ndarray:
        return np.array([scores.values[metric] for scores in self.scores(split).values()])


@dataclass(frozen=True, eq=False)
class SettingResults:
    """A column group of the table. The reference is its first arm."""

    entry: SettingEntry
    split: Split  # the one that tables, differences and the verdict speak of
    arms: list[ArmResults]
    recipe_is: ArmResults | None = None  # the arm that the recipe came to, whose row serves both
    yardsticks: tuple[ArmResults, ...] = ()

    @property
    def name(self) -> str:
        return self.entry.name

    @property
    def reference(self) -> ArmResults:
        return self.arms[0]

    @property
    def recommended(self) -> ArmResults | None:
        return self.named(self.entry.recommended)

    @functools.cached_property
    def featured(self) -> list[ArmResults]:
        """The reference, and the recommended arm or else the best on validation data."""
        scored = [arm for arm in self.arms if arm.scores(self.split)]
        rivals = [arm for arm in scored if arm is not self.reference]
        if self.recommended in rivals:
            rivals = [arm for arm in rivals if arm is self.recommended]
        sign, metric = self.scoring.sign, self.metric.name
        rivals.sort(key=lambda arm: (-len(arm.ok), -sign * arm.values("validation", metric).sum()))
        return [arm for arm in scored if arm is self.reference] + rivals[:1]

    def recommended_for(self, seed: int) -> ArmResults | None:
        return self.named(self.entry.recommended_by_seed.get(seed, self.entry.recommended))

    @functools.cached_property
    def procedure(self) -> ArmResults | None:
        """With folds, the run of the arm that each fold recommended without its test part."""
        if self.split != "test":  # the examples that picked the arm would flatter it
            return None
        picks = {seed: self.named(name) for seed, name in self.entry.recommended_by_seed.items()}
        records = {s: arm.records[s] for s, arm in picks.items() if arm and s in arm.records}
        planned = self.reference.planned
        if len(records) != planned:
            return None
        return ArmResults(ArmEntry(name=""), planned, records, Counter())

    def on(self, test_set: str, metric: str | None) -> "SettingResults | None":
        """The same arms by another test set or metric, if their runs have been scored so."""
        metrics = {own.name: own for own in self.entry.scored_metrics}
        tests = {own.name: own for own in self.entry.test_sets}
        split, entry = self.split if test_set == "test" else test_set, self.entry
        runs = [scores for arm in self.arms for scores in arm.scores(split).values()]
        if (metric := metric or self.metric.name) not in metrics or not runs:
            return None
        if any(metric not in scores.values for scores in runs):
            return None
        if test := tests.get(split):
            whole = tests[test.of or test.name]
            groups, sizes = entry.groups if whole.generated else whole.groups, {split: test.count}
            entry = entry.but(groups=groups, sizes=entry.sizes | sizes)
        elif split != self.split:
            return None
        return replace(self, entry=entry.but(metric=metrics[metric]), split=split, yardsticks=())

    def named(self, name: str | None) -> ArmResults | None:
        match = next((arm for arm in self.arms if arm.name == name), None)
        return match or (self.recipe_is if name == self.entry.arms[-1].name else None)

    @property
    def recipe(self) -> ArmResults | None:
        """The recipe, if it has a row of its own."""
        return next((arm for arm in self.arms if arm.entry.is_recipe), None)

    @property
    def metric(self) -> MetricEntry:
        return self.entry.metric

    @property
    def usual(self) -> MetricEntry:
        """The task's first metric, which tables show beside any other."""
        return self.entry.task_metrics[0]

    @property
    def plain_metric(self) -> MetricEntry:
        """The study's metric or else the usual one: every history has it, and chance is known."""
        return self.usual if self.metric.version else self.metric

    @property
    def guessed_metric(self) -> MetricEntry | None:
        """The one by which arms are held against guessing, if any is fair to them."""
        known = [own for own in (self.metric, *self.entry.task_metrics) if own.chance is not None]
        if known or not self.metric.version:
            return known[0] if known else self.metric
        if self.entry.leans:
            return next(own for own in self.entry.task_metrics if own.balanced)
        # Good probabilities for a rare class need not make it the likeliest anywhere.
        runs = self.reference.scores(self.split).values()
        return (
            None if any(3 * max(run.class_counts) > 2 * run.count for run in runs) else self.usual
        )

    @property
    def advised(self) -> ArmResults:
        """The net that a user would end up with."""
        return self.procedure or self.recommended or self.reference

    @property
    def metrics(self) -> list[MetricEntry]:
        return [*{m.name: m for m in (*self.entry.task_metrics, self.metric)}.values()]

    def shows(self, metric: MetricEntry) -> bool:
        """A regression's loss is the RMSE again, and not in the target's units."""
        return metric.name != "loss" or bool(self.entry.classes)

    def sizes(self, split: Split) -> list[int]:
        """The numbers of examples that runs had, in order, or else the planned one."""
        sizes = set().union(*(arm.sizes(split) for arm in self.arms))
        return sorted(sizes or {self.entry.sizes.get(split, 0)})

    def values(self, arm: ArmResults) -> np.ndarray:
        """The metric of each of an arm's good runs."""
        return np.array([self.score(scores) for scores in arm.scores(self.split).values()])

    def score(self, scores: Scores) -> float:
        if (self.scoring.skipped or self.scoring.pooled) and self.metric.name in scores.marks:
            return self.scoring.score(self.marks(scores))
        return scores.values[self.metric.name]

    def marks(self, scores: Scores, metric: MetricEntry | None = None) -> Marks:
        groups = self._groups.get(scores.examples, np.arange(scores.count))
        stored = scores.marks.get((metric or self.metric).name)
        values = stored.array(scores.count) if stored else np.full(scores.count, np.nan)
        return Marks(values, labels_of(scores), groups)

    @functools.cached_property
    def _groups(self) -> dict[str, np.ndarray]:
        return {examples: np.array(own) for examples, own in self.entry.groups.items() if own}

    @functools.cached_property
    def scoring(self) -> Scoring:
        plain = self.metric.scoring
        return scoring_for(self._examples, plain) if plain.balanced else plain

    @functools.cached_property
    def small_classes(self) -> tuple[int, ...]:
        """The classes that were scored on too few examples to judge."""
        return small_classes(self._examples) if self._examples else ()

    @property
    def has_too_few_classes(self) -> bool:
        """Whether a mean over the classes that can be judged would have nothing to tell apart."""
        return self.metric.balanced and bool(self.small_classes) and not self.scoring.skipped

    @functools.cached_property
    def _examples(self) -> list[Marks]:
        """The marks of the first arm that has the most runs."""
        runs = max((arm.scores(self.split) for arm in self.arms), key=len)
        return [*map(self.marks, runs.values())]


def labels_of(scores: Scores) -> np.ndarray:
    """Each example's class. In a regression, all have the same."""
    counts = scores.class_counts or [scores.count]
    return np.repeat(np.arange(len(counts)), counts)


def load(folder: Folder, manifest: Manifest, reference: str | None) -> list[SettingResults]:
    read = folder.read_records(manifest.shown_runs).get

    def joined(arm: ArmEntry, setting: SettingEntry) -> ArmResults:
        def shown(run: str, tests: dict[str, str]) -> Record | None:
            return (record := read(run)) and record.shown(setting.metric.key, tests)

        seeds = manifest.seeds_of(setting)
        by_seed = {s: shown(arm.runs[s], arm.tests.get(s, {})) for s in seeds if s in arm.runs}
        lost: Counter[str] = Counter()
        for trial in filter(lambda trial: trial.score is None, arm.trials):
            records = filter(None, (shown(run, {}) for run in trial.runs))
            lost.update([record.status for record in records if record.status != "ok"][:1])
        done = {seed: record for seed, record in by_seed.items() if record}
        return ArmResults(arm, len(seeds), done, lost, setting.final_seed)

    settings = []
    for entry in manifest.settings:
        if reference not in (None, *(names := [arm.name for arm in entry.arms])):
            raise InputError(
                f"The reference {reference!r} is no arm of {entry.name!r}. "
                f"Choose from {', '.join(map(repr, names))}."
            )
        arms = [joined(arm, entry) for arm in sorted(entry.arms, key=lambda a: a.name != reference)]
        *others, last = arms
        twins = (arm for arm in others if last.entry.is_recipe and last.runs == arm.runs)
        twin = next(twins, None) if last.runs else None
        if twin and entry.recommended == last.name and twin.entry.runs != last.entry.runs:
            twin = None  # on all the data it came to something else, which is what is advised
        split: Split = "test" if manifest.tested else "validation"
        # A metric that needs a net's samples gives them no score.
        yardsticks = tuple(own for arm in entry.yardsticks if (own := joined(arm, entry)).ok)
        settings.append(SettingResults(entry, split, others if twin else arms, twin, yardsticks))
    return settings
