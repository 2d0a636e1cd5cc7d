"""A setting while it runs: its replicates, their runs, and the advice that follows from them."""

import itertools
import statistics
from collections.abc import Callable
from dataclasses import replace

from regulax.data import Data, Part
from regulax.errors import InputError
from regulax.execution.datasets import Datasets
from regulax.execution.identity import metric_entry
from regulax.execution.jobs import Job
from regulax.execution.planner import Request
from regulax.execution.shifts import Source
from regulax.regularizers.losses import ClassWeights
from regulax.stats.marks import Marks
from regulax.store.manifest import MetricEntry, RangeEntry, Way
from regulax.study.files import Winners
from regulax.study.study import FIRST_TRIAL_SEED, RECIPE, Setting, Spec, Study
from regulax.training.metrics import F1, BalancedAccuracy, Metric
from regulax.training.tasks import is_uneven
from regulax.tuning.replicates import Replicate, recommend, replicates, typical
from regulax.tuning.search import Search, SearchSpace
from regulax.tuning.staged import Trial

_MOST_SHARING_SEEDS = 10
_MOST_SHARED_VALIDATION = 1000


class SettingPlan:
    def __init__(
        self, study: Study, setting: Setting, datasets: Datasets, way: Way | None, test: bool = True
    ) -> None:
        self.setting, self.datasets, self.arms = setting, datasets, study.rows
        specs = {name: Spec.of(setting, study.training, arm) for name, arm in self.arms.items()}
        for name, spec in specs.items():
            if spec.data.folds != setting.data.folds:
                raise InputError(f"Arm {name!r} must have the folds of its setting, to be paired.")
        self.task, (sizes, small) = datasets.task(setting.data), datasets.class_sizes(setting.data)
        for name, spec in specs.items():
            if datasets.task(spec.data).name != self.task.name:
                raise InputError(f"Arm {name!r} must be a {self.task.name}, as its setting is.")
        if isinstance(metric := study.metric, str) and metric not in self.task.offered:
            raise InputError(
                f"{setting.name} is a {self.task.name}, which {metric} does not score. Choose from "
                f"{', '.join(self.task.offered)}, or change the task with --task."
            )
        if not isinstance(metric, Metric):
            metric = self.task.metric(metric, datasets.load(setting.data).classes, sizes)
        self.metric: Metric = metric
        fitted = tuple(dict.fromkeys(spec.data for spec in specs.values()))
        self.shifts = tuple(Source(*own, fitted) for own in study.tests_of(setting).items())
        is_movable = isinstance(metric, BalancedAccuracy | F1)
        self.wants_rule = is_movable and study.decision == "fitted" and is_uneven(sizes)
        # A rule fitted to examples that a net has memorized favours the arms that memorize less.
        held_out = (datasets.held_out(own.data, 0, 0) for own in specs.values())
        self.leans = self.wants_rule and not study.refit and all(map(len, held_out))
        # Without a rule, class weights stand in for it, and a yardstick must have them too.
        methods = (method for arm in self.arms.values() for method in arm.regularizers)
        has_weights = any(isinstance(method, ClassWeights) for method in methods)
        self.is_weighted = has_weights and is_movable and not self.leans
        self.metric_entry: MetricEntry = metric_entry(self.metric, self.task, datasets.do)

        first, *others = (arm.regularizers for arm in self.arms.values())
        base = tuple(m for m in first if others and all(m in methods for methods in others))
        plain = tuple(name for name, arm in self.arms.items() if arm.is_plain and study.recipe)
        scoring = replace(self.metric_entry.scoring, skipped=small)
        self.space = space = SearchSpace(specs, study.trials, scoring, plain, base)
        # A shared search is the default only where it was measured to be safe.
        can_share = len(study.seed_list) <= _MOST_SHARING_SEEDS and all(
            not data.folds
            and "validation" not in datasets.load(data).counts
            and len(datasets.held_out(data, study.seed_list[0], 0)) <= _MOST_SHARED_VALIDATION
            for data in {spec.data for spec in specs.values()}
        )
        self.way: Way = way or study.search or ("shared" if can_share else "each")
        shared = FIRST_TRIAL_SEED if self.way == "shared" else None
        places = study.places(setting)  # with folds, the last has all the data and no test part
        unjudged = study.refit and test and not study.is_judged_apart
        self.replicates = replicates(
            space, places, datasets.held_out, study.trial_seeds, shared, unjudged
        )

        # These fill up as the study goes on.
        self.is_brief = False  # whether a run takes less time than compiling it
        self.adopted: dict[str, dict[str, RangeEntry]] = {}  # from another study
        self.exported: dict[str, Replicate] = {}  # whose values stand for each arm
        self.jobs: dict[str, dict[int, Job]] = {}  # by arm and seed
        self.judged: dict[str, dict[int, Job]] = {}  # their twins without the refit, if any
        self.yardsticks: dict[str, dict[int, Job]] = {}  # by name and seed
        self.validation: dict[str, float] = {}
        self.recommended: str | None = None
        self.recommended_by_seed: dict[int, str] = {}

    @property
    def final(self) -> Replicate | None:
        return self.replicates[-1] if self.setting.data.folds else None

    @property
    def scored(self) -> list[Replicate]:
        """The replicates that make the table."""
        return [replicate for replicate in self.replicates if replicate is not self.final]

    @property
    def searches(self) -> dict[Search, Replicate]:
        return {replicate.search: replicate for replicate in self.replicates}

    def request(
        self, name: str, trial: Trial, replicate: Replicate, seed: int | None = None
    ) -> Request:
        """For the replicate's reported run or, with a seed, for one that only validates."""
        spec = trial.spec
        if seed is not None and self.is_brief:
            spec = replace(spec, regularizers=(*spec.regularizers, *trial.idle))
        return Request(
            label=name,
            spec=spec,
            seed=replicate.seed if seed is None else seed,
            fold=replicate.fold,
            reported=seed is None,
            metric=self.metric,
            metric_entry=self.metric_entry,
            leans=self.leans,
            shifts=self.shifts,
        )

    def scored_parts(self, data: Data, test: bool) -> list[Part]:
        """The examples that each replicate adds to the table."""
        splits = (self.datasets.split(data, r.seed, r.fold, False) for r in self.scored)
        return [parts.test if test else parts.validation for parts in splits]

    def choose(self) -> None:
        """Choose each arm's values and the replicate that stands for it, once searches end."""
        for replicate in self.replicates:
            replicate.choose()
        for name in self.replicates[0].chosen:
            choices = [replicate.chosen[name] for replicate in self.replicates]
            self.exported[name] = self.final or self.replicates[choices.index(typical(choices))]

    def advise(
        self, ended_well: Callable[[Job], bool], marks_of: Callable[[Job], Marks | None]
    ) -> None:
        """Recommend an arm from all replicates and, with folds, one for each from that alone."""
        data, scoring = next(iter(self.space.specs.values())).data, self.space.scoring
        arms: dict[str, dict[Replicate, Marks]] = {name: {} for name in self.jobs}
        for name, replicate in itertools.product(self.jobs, self.replicates):
            job = self.judged.get(name, self.jobs[name])[replicate.seed]
            is_sound = ended_well(job) and ended_well(self.jobs[name][replicate.seed])
            # Scores on other data do not compare.
            if is_sound and replicate.chosen[name].spec.data == data:
                # After a refit, perhaps only trials have seen validation data.
                marks = marks_of(job)
                marks = replicate.unspent(data, marks) if marks else replicate.crossed(name)
                if marks is None:
                    return
                arms[name][replicate] = marks

        def among(some: list[Replicate]) -> str | None:
            whole = {n: [arms[n][r] for r in some] for n in arms if arms[n].keys() >= {*some}}
            parts = {n: statistics.fmean(self._parts(n, r) for r in some) for n in whole}
            return recommend(whole, parts, scoring)

        self.validation = {
            name: statistics.fmean(map(scoring.score, by_replicate.values()))
            for name, by_replicate in arms.items()
            if len(by_replicate) == len(self.replicates)
        }
        self.recommended = among(self.replicates)
        picks = {fold.seed: among([fold]) for fold in self.scored} if self.final else {}
        self.recommended_by_seed = {seed: name for seed, name in picks.items() if name}

    def _parts(self, name: str, replicate: Replicate) -> int:
        """How much a user would have to add or change."""
        changes = name in self.arms and not self.arms[name].is_plain
        return len(replicate.chosen[name].spec.regularizers) + changes

    def winners(self) -> Winners | None:
        """The reference, the recommended arm and the recipe, if one has been found."""
        wanted = (next(iter(self.arms)), self.recommended, RECIPE)
        specs = {n: r.chosen[n].spec for n, r in self.exported.items() if n in wanted}
        return Winners(specs, self.metric) if RECIPE in specs and RECIPE not in self.arms else None
