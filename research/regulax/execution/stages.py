"""The stages of a study: rounds of trials, then reported runs on fresh seeds."""

import dataclasses
import itertools
import statistics
from collections import Counter, defaultdict
from collections.abc import Callable, Iterator

from regulax.data import Part
from regulax.data.examples import strata_of
from regulax.errors import InputError
from regulax.execution import entries, stored_values, yardsticks
from regulax.execution.datasets import Datasets
from regulax.execution.events import Events
from regulax.execution.jobs import Job, Options, Shift
from regulax.execution.planner import Planner
from regulax.execution.setting_plan import SettingPlan
from regulax.stats.marks import Marks
from regulax.store import checkpoints, weights
from regulax.store.folder import Folder
from regulax.store.manifest import Manifest
from regulax.store.record import Record
from regulax.study.study import MAX_RUNS, RECIPE, Setting, Spec, Study
from regulax.training.run import by_class
from regulax.tuning import recipe
from regulax.tuning.replicates import Replicate
from regulax.tuning.search import together
from regulax.tuning.staged import Trial, openings

_BRIEF = 3e10  # a run's FLOPs, which take about a second on one core
# Gets records for jobs: (stage, jobs, how many runs may come after them).
Train = Callable[[str, list[Job], int], None]
# A trial, with the search and the arm that want it.
Wanted = tuple[SettingPlan, Replicate, str, Trial]


class _Untrained(Exception):
    """Holds the jobs of a round that has not been trained."""


def count_runs(study: Study, options: Options) -> int:
    """The runs with one search per setting. It needs no data, so a huge plan fails at once."""
    runs = sum(
        _trial_runs(study, setting, options, 1).total()
        + (len(study.arms) + study.recipe) * len(study.places(setting))
        for setting in study.settings
    )
    if runs > MAX_RUNS:
        raise InputError(
            f"This study would take {runs:,} runs, and the limit is {MAX_RUNS:,}. "
            "Use fewer arms, seeds or trials."
        )
    return runs


def _trial_runs(study: Study, setting: Setting, options: Options, searches: int) -> Counter[str]:
    """The most trial runs, by arm. The search for a recipe also tries each untuned arm once."""
    if options.values:
        return Counter()
    arms, trials = study.rows, {}
    for name, arm in arms.items():
        is_tuned = Spec.of(setting, study.training, arm).slots and study.trials
        trials[name] = study.trials if is_tuned else int(study.recipe)
    if study.recipe:
        trials[RECIPE] = recipe.most_trials(list(arms.values()))
    judged = len(study.places(setting)) * (options.test and study.is_judged_apart)
    return Counter({name: n * searches * study.trial_seeds + judged for name, n in trials.items()})


class Stages:
    """A study's way from trials to a table. Building one checks every arm, and trains nothing."""

    def __init__(
        self, study: Study, options: Options, datasets: Datasets, planner: Planner, folder: Folder
    ) -> None:
        self._study, self._options, self._datasets = study, options, datasets
        self._planner, self._folder = planner, folder
        self.plans: list[SettingPlan] = []
        self._owed: dict[SettingPlan, Counter[str]] = {}  # trial runs still to plan, by arm
        for setting in study.settings:
            source = options.values
            stored = stored_values.stored_setting(source, setting.name) if source else None
            way = stored.search if stored else None
            plan = SettingPlan(study, setting, datasets, way, options.test)
            self.plans.append(plan)
            if source:
                stored_values.adopt(plan, source, study.recipe)
            self._check_validation(plan)
            self._owed[plan] = _trial_runs(study, setting, options, len(plan.searches))
        self.most_runs = self.trial_runs + self._reported_runs
        self._tried: set[str] = set()
        # Most runs are not known yet, so stand-ins are checked and timed.
        self._probes: dict[tuple[SettingPlan, str], Job] = {}
        self.likely_jobs = self._plan_stand_ins()

    @property
    def trial_runs(self) -> int:
        """The most trial runs that are still to be planned."""
        return sum((+owed).total() for owed in self._owed.values())

    def outlook(self, missing: Callable[[list[Job]], list[Job]]) -> tuple[list[list[Job]], int]:
        """Jobs like those that are left, stage by stage, and how many more the recipe may take."""

        def halt(stage: str, jobs: list[Job], later: int) -> None:
            if todo := missing(jobs):
                raise _Untrained(todo)

        # A copy goes as far as the finished runs allow.
        ahead = Stages(self._study, self._options, self._datasets, self._planner, self._folder)
        try:
            ahead.tune(halt)
        except _Untrained as untrained:
            probes, owed = ahead._probes.items(), ahead._owed
            trials = [job for (plan, name), job in probes for _ in range(owed[plan][name])]
            later = ahead.trial_runs - len(trials) + ahead._reported_runs - len(ahead.likely_jobs)
            return [untrained.args[0], trials, missing(ahead.likely_jobs)], later
        return [missing(ahead.plan_reported())], 0

    def tune(self, train: Train, events: Events | None = None) -> None:
        if self._options.values:
            return
        searches = [_rounds(plan, r) for plan in self.plans for r in plan.searches.values()]
        for wanted in filter(None, together(searches)):
            requests = [
                [plan.request(name, trial, replicate, seed) for seed in replicate.search.seeds]
                for plan, replicate, name, trial in wanted
            ]
            # What is refused only now, such as two normalizations in a recipe, gets no runs.
            planned = self._planner.jobs(requests, strict=False)
            for (plan, replicate, name, trial), jobs in zip(wanted, planned, strict=True):
                trial.runs = [job.id for job in jobs]
                self._tried.update(trial.runs)
                self._owed[plan][name] -= len(replicate.search.seeds)
            combining = self._study.recipe and all(name == RECIPE for _, _, name, _ in wanted)
            later = self.trial_runs + self._reported_runs
            train("Combining" if combining else "Tuning", [*itertools.chain(*planned)], later)
            for (plan, replicate, name, trial), jobs in zip(wanted, planned, strict=True):
                marks = [*filter(None, map(self._marks, jobs))]
                trial.marks = marks if jobs and len(marks) == len(jobs) else None
                if events and jobs:
                    scores = [*map(plan.space.scoring.score, trial.marks or ())]
                    named = (
                        {f"validation_{plan.metric.name}": statistics.fmean(scores)}
                        if scores
                        else {}
                    )
                    events.trial(plan.setting.name, name, replicate.seed, named, trial.values)
        for plan in self.plans:
            plan.choose()
        if self._options.test and self._study.is_judged_apart:
            self._judge(train)

    def _judge(self, train: Train) -> None:
        """Train each choice as a reported run would be without the refit."""
        rows = self._plan_choices(reported=False)
        for (plan, name), jobs in rows.items():
            plan.judged[name] = {job.run.seed: job for job in jobs}
            self._tried.update(job.id for job in jobs)
            self._owed[plan][name] = 0
        train("Judging", [*itertools.chain(*rows.values())], self._reported_runs)

    def _plan_choices(self, reported: bool) -> dict[tuple[SettingPlan, str], list[Job]]:
        """For each row, a job per replicate, with that replicate's values and seed."""
        rows = [(plan, name) for plan in self.plans for name in plan.exported]
        requests = [
            [
                plan.request(name, r.chosen[name], r, None if reported else r.seed)
                for r in plan.replicates
            ]
            for plan, name in rows
        ]
        return dict(zip(rows, self._planner.jobs(requests), strict=True))

    def plan_reported(self, watched: bool = False) -> list[Job]:
        rows = self._plan_choices(reported=True)
        # A run that rows share is scored on all their test sets at once, from the same weights.
        examples: dict[str, dict[str, Part]] = defaultdict(dict)
        shifts: dict[str, dict[str, Shift]] = defaultdict(dict)
        for job in itertools.chain(*rows.values()):
            examples[job.id] |= job.examples
            shifts[job.id] |= job.shifts
        for (plan, name), planned in rows.items():
            planned = [
                dataclasses.replace(
                    job, examples=examples[job.id], shifts=shifts[job.id], is_watched=watched
                )
                for job in planned
            ]
            kept = tuple(job.id for job in self._candidates(plan, planned))
            rivals = {"best": kept, "all": (), "none": None}[self._options.keep]
            plan.jobs[name] = {
                job.run.seed: dataclasses.replace(job, rivals=rivals if job.id in kept else None)
                for job in planned
            }
        for plan in self.plans:
            first = next(iter(plan.jobs.values()))
            plan.yardsticks = yardsticks.jobs(
                [first[r.seed] for r in plan.scored], plan.is_weighted
            )
        return [job for plan, name in rows for job in plan.jobs[name].values()]

    @property
    def yardsticks(self) -> list[Job]:
        return [
            j for p in self.plans for by_seed in p.yardsticks.values() for j in by_seed.values()
        ]

    def conclude(self) -> list[Job]:
        """Recommend arms, and drop beaten weights. Returns the runs whose weights are missing."""
        jobs: dict[str, Job] = {}
        kept = []
        for plan in self.plans:
            plan.advise(lambda job: bool(self._sound_record(job)), self._marks)
            for by_seed in plan.jobs.values():
                jobs |= {job.id: job for job in by_seed.values()}
                candidates = self._candidates(plan, [*by_seed.values()])
                kept.append((plan.metric_entry, [job.id for job in candidates]))
        checkpoints.discard(self._folder, self._tried | jobs.keys())
        bare = weights.prune(self._folder, kept, self._options.keep)
        return [job for job in jobs.values() if job.id in bare]

    def manifest(self) -> Manifest:
        study, test = self._study, self._options.test
        settings = [
            entries.setting_entry(study, plan, test, self._planner.shifts) for plan in self.plans
        ]
        has_trials = any(search.trials for plan in self.plans for search in plan.searches)
        return Manifest(
            name=study.title,
            command="",
            seeds=study.seed_list,
            trials=study.trials if has_trials and not self._options.values else 0,
            tested=test,
            refit=study.refit and test,
            settings=settings,
            layout=study.layout,
        )

    @property
    def _reported_runs(self) -> int:
        rows = len(self._study.arms) + self._study.recipe
        return rows * sum(len(plan.replicates) for plan in self.plans)

    def _plan_stand_ins(self) -> list[Job]:
        rows = [(plan, name) for plan in self.plans for name in plan.arms]
        reported, probes = [], []
        for plan, name in rows:
            spec, first = plan.space.specs[name], plan.replicates[0]
            tried = [] if self._options.values else openings(spec, plan.space.trials)
            likely = tried[len(tried) // 2] if tried else Trial({}, spec.fixed({}))
            known = {replicate: replicate.chosen.get(name, likely) for replicate in plan.replicates}
            reported.append([plan.request(name, trial, r) for r, trial in known.items()])
            trials = [likely, *tried] if self._owed[plan][name] else []
            probes.append([plan.request(name, t, first, first.search.seeds[0]) for t in trials])
        planned = self._planner.jobs(probes + reported)
        self._probes = {row: jobs[0] for row, jobs in zip(rows, planned, strict=False) if jobs}
        for plan in self.plans:
            jobs = (job for (own, _), job in self._probes.items() if own is plan)
            work = [job.trace.flops[0] * job.run.steps_per_epoch * job.run.epochs for job in jobs]
            plan.is_brief = max(work, default=0) < _BRIEF
        return [*itertools.chain(*planned[len(rows) :])]

    def _candidates(self, plan: SettingPlan, jobs: list[Job]) -> list[Job]:
        """The runs of an arm that may keep their weights. With folds, that on all the data does."""
        return jobs[-1:] if plan.final and self._options.keep == "best" else jobs

    def _sound_record(self, job: Job) -> Record | None:
        """A job's record as validation data alone shows it, if it ended well."""
        record = self._folder.read_record(job.id, again=False)
        record = record and record.shown(job.metric.key, {})
        return record if record and record.status == "ok" else None

    def _marks(self, job: Job) -> Marks | None:
        record, run, order = self._sound_record(job), job.run, by_class(job.run.validation)
        if not (record and record.validation):
            return None
        marks = record.validation.marks
        values, losses = marks[job.metric.name].array(len(order)), marks["loss"].array(len(order))
        return Marks(
            values, strata_of(run.validation.labels)[order], run.validation_groups[order], losses
        )

    def _check_validation(self, plan: SettingPlan) -> None:
        for name, spec in plan.space.specs.items():
            needs = {
                "tuning": spec.slots and self._study.trials and not self._options.values,
                "the search for a recipe": self._study.recipe and not self._options.values,
                "a table without test data": not self._options.test,
            }
            for purpose, needed in needs.items():
                if needed and spec.data.validation == 0:
                    raise InputError(f"Arm {name!r} has validation=0, but {purpose} needs some.")


def _rounds(plan: SettingPlan, replicate: Replicate) -> Iterator[list[Wanted]]:
    for trials in replicate.search.rounds():
        yield [(plan, replicate, name, trial) for name, trial in trials]
