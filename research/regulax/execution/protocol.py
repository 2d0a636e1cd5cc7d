"""The stages of a study: rounds of trials, then reported runs on fresh seeds."""

import dataclasses
import itertools
from collections import Counter
from collections.abc import Callable, Iterator

from regulax.errors import InputError
from regulax.execution import chosen, keeping, table
from regulax.execution.checkpoints import discard
from regulax.execution.column import Column, column_of
from regulax.execution.datasets import Datasets
from regulax.execution.job import Job
from regulax.execution.options import Options
from regulax.execution.planner import Planner
from regulax.stats.marks import Marks
from regulax.store.folder import Folder
from regulax.store.manifest import Manifest
from regulax.study.spec import Spec
from regulax.study.study import MAX_RUNS, RECIPE, Setting, Study
from regulax.training.scores import by_class
from regulax.tuning import recipe
from regulax.tuning.replicates import Replicate
from regulax.tuning.search import together
from regulax.tuning.staged import Trial, openings

# Gets records for jobs: (stage, jobs, how many runs may come after them).
Train = Callable[[str, list[Job], int], None]
Entry = tuple[Column, Replicate, str, Trial]  # a trial, with the search and the arm that want it


class _Untrained(Exception):
    """Holds the jobs of a round that has not been trained."""


def count_runs(study: Study, options: Options) -> int:
    """With one search in each setting. It needs no data, so a huge plan is refused at once."""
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
    """The most, by arm. The search for a recipe also tries each untuned arm once."""
    if options.values:
        return Counter()
    arms = study.rows
    trials = {
        name: study.trials * bool(Spec.of(setting, study.training, arm).slots) or study.recipe
        for name, arm in arms.items()
    }
    if study.recipe:
        trials[RECIPE] = recipe.most_trials(list(arms.values()))
    return Counter({name: n * searches * study.trial_seeds for name, n in trials.items()})


class Protocol:
    """Building one checks every arm, and trains nothing."""

    def __init__(
        self, study: Study, options: Options, datasets: Datasets, planner: Planner, folder: Folder
    ) -> None:
        self._study, self._options, self._datasets = study, options, datasets
        self._planner, self._folder = planner, folder
        self.columns: list[Column] = []
        for setting in study.settings:
            stored = chosen.stored_setting(options.values, setting.name) if options.values else None
            column = column_of(study, setting, datasets, stored.search if stored else None)
            self.columns.append(column)
            if options.values:
                fingerprint = datasets.load(setting.data).fingerprint
                chosen.adopt(column, options.values, study.recipe, fingerprint)
            self._check_validation(column)
        self._owed = {
            own: _trial_runs(study, own.setting, options, len(own.searches)) for own in self.columns
        }
        self.most_runs = self.trial_runs + self._reported_runs
        self._tried: set[str] = set()
        # Most runs are not known yet, so stand-ins are checked and timed.
        self._probes: dict[tuple[Column, str], Job] = {}
        self.likely_jobs = self._plan_stand_ins()

    @property
    def trial_runs(self) -> int:
        """The most that are still to be planned."""
        return sum((+owed).total() for owed in self._owed.values())

    def outlook(self, missing: Callable[[list[Job]], list[Job]]) -> tuple[list[list[Job]], int]:
        """Jobs like those that are left, stage by stage, and how many more the recipe may take."""

        def halt(stage: str, jobs: list[Job], later: int) -> None:
            if todo := missing(jobs):
                raise _Untrained(todo)

        # A copy goes as far as the finished runs allow.
        ahead = Protocol(self._study, self._options, self._datasets, self._planner, self._folder)
        try:
            ahead.tune(halt)
        except _Untrained as untrained:
            trials = [
                job for (c, n), job in ahead._probes.items() for _ in range(ahead._owed[c][n])
            ]
            later = ahead.trial_runs - len(trials) + ahead._reported_runs - len(ahead.likely_jobs)
            return [untrained.args[0], trials, missing(ahead.likely_jobs)], later
        return [missing(ahead.plan_reported())], 0

    def tune(self, train: Train) -> None:
        if self._options.values:
            return
        searches = [(column, own) for column in self.columns for own in column.searches.values()]
        for entries in filter(None, together(itertools.starmap(_rounds, searches))):
            requests = [
                [column.request(name, trial, own, seed) for seed in own.search.seeds]
                for column, own, name, trial in entries
            ]
            # What is refused only now, such as two normalizations in a recipe, gets no runs.
            planned = [
                [job for job in attempts if isinstance(job, Job)]
                for attempts in self._planner.attempts(requests)
            ]
            for (column, own, name, trial), jobs in zip(entries, planned, strict=True):
                trial.runs = [job.id for job in jobs]
                self._tried.update(trial.runs)
                self._owed[column][name] -= len(own.search.seeds)
            combining = self._study.recipe and all(name == RECIPE for _, _, name, _ in entries)
            later = self.trial_runs + self._reported_runs
            train("Combining" if combining else "Tuning", [*itertools.chain(*planned)], later)
            for (*_, trial), jobs in zip(entries, planned, strict=True):
                marks = [own for own in map(self._marks, jobs) if own]
                trial.marks = marks if jobs and len(marks) == len(jobs) else None
        for column in self.columns:
            column.choose()

    def plan_reported(self) -> list[Job]:
        rows = [(column, name) for column in self.columns for name in column.exported]
        requests = [
            [column.request(name, own.chosen[name], own) for own in column.replicates]
            for column, name in rows
        ]
        for (column, name), planned in zip(rows, self._planner.jobs(requests), strict=True):
            kept = tuple(job.id for job in self._candidates(column, planned))
            rivals = {"best": kept, "all": (), "none": None}[self._options.keep]
            column.jobs[name] = {
                job.run.seed: dataclasses.replace(job, rivals=rivals if job.id in kept else None)
                for job in planned
            }
        return [job for column, name in rows for job in column.jobs[name].values()]

    def conclude(self) -> list[Job]:
        """Recommend arms, and drop beaten weights. Returns the runs whose weights are missing."""
        for column in self.columns:
            column.advise(self._ended_well, self._marks)
        rows = [
            (column, [*own.values()]) for column in self.columns for own in column.jobs.values()
        ]
        discard(self._folder, self._tried | {job.id for _, jobs in rows for job in jobs})
        groups = [self._candidates(column, jobs) for column, jobs in rows]
        return keeping.settle(self._folder, groups, self._options.keep)

    def manifest(self, command: str) -> Manifest:
        study, test = self._study, self._options.test
        settings = [table.entry(study, column, self._datasets, test) for column in self.columns]
        searched = not self._options.values and any(
            search.trials for column in self.columns for search in column.searches
        )
        return Manifest(
            name=study.title,
            command=command,
            seeds=study.seed_list,
            trials=study.trials if searched else 0,
            tested=test,
            refit=study.refit and test,
            settings=settings,
        )

    @property
    def _reported_runs(self) -> int:
        rows = len(self._study.arms) + self._study.recipe
        return rows * sum(len(column.replicates) for column in self.columns)

    def _plan_stand_ins(self) -> list[Job]:
        rows = [(column, name) for column in self.columns for name in column.arms]
        reported, probes = [], []
        for column, name in rows:
            spec, first = column.brief.specs[name], column.replicates[0]
            tried = [] if self._options.values else openings(spec, column.brief.trials)
            likely = tried[len(tried) // 2] if tried else Trial({}, spec.fixed({}))
            known = {own: own.chosen.get(name, likely) for own in column.replicates}
            reported.append([column.request(name, trial, own) for own, trial in known.items()])
            trials = [likely, *tried] if self._owed[column][name] else []
            probes.append([column.request(name, t, first, first.search.seeds[0]) for t in trials])
        planned = self._planner.jobs(probes + reported)
        self._probes = {row: jobs[0] for row, jobs in zip(rows, planned, strict=False) if jobs}
        return [*itertools.chain(*planned[len(rows) :])]

    def _candidates(self, column: Column, jobs: list[Job]) -> list[Job]:
        """The runs of an arm that may keep their weights. With folds, that on all the data does."""
        return jobs[-1:] if column.final and self._options.keep == "best" else jobs

    def _ended_well(self, job: Job) -> bool:
        record = self._folder.read_record(job.id)
        return record is not None and record.status == "ok"

    def _marks(self, job: Job) -> Marks | None:
        record = self._folder.read_record(job.id)
        if record is None or record.choosing is None:
            return None
        order, marks = by_class(job.run.validation), record.choosing
        labels, groups = job.run.validation.labels[order], job.run.validation_groups[order]
        return Marks(marks.correct, labels, groups, marks.losses)

    def _check_validation(self, column: Column) -> None:
        for name, spec in column.brief.specs.items():
            needs = {
                "tuning": spec.slots and self._study.trials and not self._options.values,
                "the search for a recipe": self._study.recipe and not self._options.values,
                "a table without test data": not self._options.test,
            }
            for purpose, needed in needs.items():
                if needed and spec.data.validation == 0:
                    raise InputError(f"Arm {name!r} has validation=0, but {purpose} needs some.")


def _rounds(column: Column, replicate: Replicate) -> Iterator[list[Entry]]:
    for trials in replicate.search.rounds():
        yield [(column, replicate, name, trial) for name, trial in trials]
