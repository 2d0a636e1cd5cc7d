"""A setting while it runs: its replicates, their runs, and the advice that follows from them."""

import statistics
from collections.abc import Callable
from dataclasses import dataclass, field

from regulax.errors import InputError
from regulax.execution.datasets import Datasets
from regulax.execution.job import Job
from regulax.execution.planner import Request
from regulax.stats.marks import Marks
from regulax.store.manifest import Metric, RangeEntry, Way
from regulax.study.arms import Arm
from regulax.study.spec import Spec
from regulax.study.study import FIRST_TRIAL_SEED, Setting, Study
from regulax.tuning.recommendation import recommend, typical
from regulax.tuning.replicates import Replicate, replicates
from regulax.tuning.search import Brief, Search
from regulax.tuning.staged import Trial

_MOST_SHARING_SEEDS = 10
_MOST_SHARED_VALIDATION = 1000


@dataclass(eq=False)
class Column:
    setting: Setting
    metric: Metric
    arms: dict[str, Arm]
    brief: Brief
    way: Way
    replicates: list[Replicate]  # with folds, the last has all the data and no test part
    adopted: dict[str, dict[str, RangeEntry]] = field(default_factory=dict)  # from another study
    exported: dict[str, Replicate] = field(default_factory=dict)  # whose values stand for each arm
    jobs: dict[str, dict[int, Job]] = field(default_factory=dict)  # by arm and seed
    validation: dict[str, float] = field(default_factory=dict)
    recommended: str | None = None
    recommended_by_seed: dict[int, str] = field(default_factory=dict)

    @property
    def final(self) -> Replicate | None:
        return self.replicates[-1] if self.setting.data.folds else None

    @property
    def scored(self) -> list[Replicate]:
        """Those that make the table."""
        return [replicate for replicate in self.replicates if replicate is not self.final]

    @property
    def searches(self) -> dict[Search, Replicate]:
        return {replicate.search: replicate for replicate in self.replicates}

    def request(self, name: str, trial: Trial, own: Replicate, seed: int | None = None) -> Request:
        """For the replicate's reported run or, with a seed, for a trial of its search."""
        reported = seed is None
        return Request(name, trial.spec, seed or own.seed, own.fold, reported, self.metric)

    def choose(self) -> None:
        """Once the searches have ended."""
        for replicate in self.replicates:
            replicate.choose()
        for name in self.replicates[0].chosen:
            choices = [replicate.chosen[name] for replicate in self.replicates]
            self.exported[name] = self.final or self.replicates[choices.index(typical(choices))]

    def advise(
        self, ended_well: Callable[[Job], bool], marks: Callable[[Job], Marks | None]
    ) -> None:
        """Recommend an arm from all replicates and, with folds, one for each from its own."""
        data = next(iter(self.brief.specs.values())).data
        found: dict[str, dict[Replicate, Marks]] = {name: {} for name in self.jobs}
        for name, replicate in ((name, own) for name in self.jobs for own in self.replicates):
            job = self.jobs[name][replicate.seed]
            # Scores on other data do not compare.
            if ended_well(job) and replicate.chosen[name].spec.data == data:
                # After a refit, only trials have seen validation data.
                own = marks(job)
                own = replicate.unspent(data, own) if own else replicate.crossed(name)
                if own is None:
                    return
                found[name][replicate] = own

        def among(some: list[Replicate]) -> str | None:
            whole = {n: [own[r] for r in some] for n, own in found.items() if own.keys() >= {*some}}
            parts = {n: statistics.fmean(self._parts(n, r) for r in some) for n in whole}
            return recommend(whole, parts, self.brief.scoring)

        self.validation = {
            name: statistics.fmean(map(self.brief.scoring.score, own.values()))
            for name, own in found.items()
            if len(own) == len(self.replicates)
        }
        self.recommended = among(self.replicates)
        picks = {own.seed: among([own]) for own in self.scored} if self.final else {}
        self.recommended_by_seed = {seed: name for seed, name in picks.items() if name}

    def _parts(self, name: str, replicate: Replicate) -> int:
        """How much a user would have to add or change."""
        changes = name in self.arms and not self.arms[name].is_plain
        return len(replicate.chosen[name].spec.regularizers) + changes


def column_of(study: Study, setting: Setting, datasets: Datasets, way: Way | None) -> Column:
    arms = study.rows
    specs = {name: Spec.of(setting, study.training, arm) for name, arm in arms.items()}
    for name in (name for name, spec in specs.items() if spec.data.folds != setting.data.folds):
        raise InputError(f"Arm {name!r} must have the folds of its setting, to be paired with it.")
    first, *others = (arm.regularizers for arm in arms.values())
    base = tuple(method for method in first if others and all(method in own for own in others))
    plain = tuple(name for name, arm in arms.items() if arm.is_plain and study.recipe)
    metric, scoring = datasets.scoring(setting.data, study.metric)
    brief = Brief(specs, study.trials, scoring, plain, base)
    way = way or study.search or ("shared" if _can_share(study, specs, datasets) else "each")
    shared = FIRST_TRIAL_SEED if way == "shared" else None
    found = replicates(brief, study.places(setting), datasets.held_out, study.trial_seeds, shared)
    return Column(setting, metric, arms, brief, way, found)


def _can_share(study: Study, specs: dict[str, Spec], datasets: Datasets) -> bool:
    """Whether a shared search was measured to be safe here: see docs/reading-results.md."""
    return len(study.seed_list) <= _MOST_SHARING_SEEDS and all(
        not data.folds
        and "validation" not in datasets.load(data).counts
        and len(datasets.held_out(data, study.seed_list[0], 0)) <= _MOST_SHARED_VALIDATION
        for data in {spec.data for spec in specs.values()}
    )
