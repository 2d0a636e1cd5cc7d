"""The stages of a study: trials, the search for a recipe, then reported runs on fresh seeds."""

import dataclasses
from collections.abc import Callable

from regulax.errors import InputError
from regulax.execution import chosen, keeping, recipe, table
from regulax.execution.checkpoints import discard
from regulax.execution.datasets import Datasets
from regulax.execution.job import Job
from regulax.execution.options import Options
from regulax.execution.planner import Planner, Request
from regulax.execution.tuning import Row, Trial, mean_merit
from regulax.store.folder import Folder
from regulax.store.manifest import Manifest
from regulax.study.spec import Spec
from regulax.study.study import FIRST_TRIAL_SEED, MAX_RUNS, Study

# Gets records for jobs: (stage, jobs, how many runs may come after them).
Train = Callable[[str, list[Job], int], None]


class _Untrained(Exception):
    """Holds the jobs of a stage that has not been trained."""


def count_runs(study: Study, options: Options) -> int:
    """The most runs that a study can take. It needs no data, so a huge plan is refused at once."""
    arms = list(study.rows.values())
    ranged = sum(bool(Spec.of(study.settings[0], study.training, a).slots) for a in arms)
    searching = len(arms) - ranged * bool(study.trials) + recipe.most_trials(arms)
    trials = 0 if options.values else ranged * study.trials + study.recipe * searching
    reported = (len(arms) + study.recipe) * len(study.seed_list)
    runs = len(study.settings) * (trials * study.trial_seeds + reported)
    if runs > MAX_RUNS:
        raise InputError(
            f"This study would take {runs:,} runs, and the limit is {MAX_RUNS:,}. "
            "Use fewer arms, seeds or trials."
        )
    return runs


class Protocol:
    """Building one checks every arm, and trains nothing."""

    def __init__(
        self, study: Study, options: Options, datasets: Datasets, planner: Planner, folder: Folder
    ) -> None:
        self._study, self._options, self._datasets = study, options, datasets
        self._planner, self._folder = planner, folder
        self.columns = table.columns(study, datasets)
        self._searches = study.recipe and not options.values
        for column in self.columns:
            if options.values:
                chosen.adopt(column, options.values, study.recipe)
        for _, row in self._rows:
            self._check_validation(row)
        trials = [(row, trial) for _, row in self._rows for trial in row.trials]
        # A tuned arm's reported runs are not known yet, so those of a stand-in are checked.
        stand_ins = [(row, Trial({}, row.stand_in.spec)) for _, row in self._rows]
        requests = [self._requests(row.name, trial, False) for row, trial in trials]
        requests += [self._requests(row.name, trial, True) for row, trial in stand_ins]
        for (_, trial), jobs in zip(trials + stand_ins, planner.jobs(requests), strict=True):
            trial.jobs = jobs
        self.trial_jobs = [job for _, trial in trials for job in trial.jobs]
        self.likely_jobs = [job for _, trial in stand_ins for job in trial.jobs]
        self.later = count_runs(study, options) - len(self.trial_jobs) - len(self.likely_jobs)

    @property
    def _rows(self) -> list[tuple[table.Column, Row]]:
        return [(column, row) for column in self.columns for row in column.rows]

    def outlook(self, missing: Callable[[list[Job]], list[Job]]) -> tuple[list[list[Job]], int]:
        """The jobs that are left, stage by stage, and how many more cannot be planned yet."""

        def halt(stage: str, jobs: list[Job], later: int) -> None:
            if todo := missing(jobs):
                raise _Untrained(todo)

        # A copy goes as far as the finished runs allow.
        ahead = Protocol(self._study, self._options, self._datasets, self._planner, self._folder)
        try:
            ahead.tune(halt)
        except _Untrained as untrained:
            return [untrained.args[0], missing(ahead.likely_jobs)], ahead.later
        return [missing(ahead.plan_reported())], 0

    def tune(self, train: Train) -> None:
        reported = len(self.likely_jobs)
        train("Tuning", self.trial_jobs, self.later + reported)
        for column, row in self._rows:
            for trial in row.trials:
                trial.judge(self._folder, column.metric)
            row.choose()
        for column in self.columns if self._searches else ():

            def judge(trials: list[Trial], column: table.Column = column) -> None:
                self._plan_trials(trials)
                jobs = [job for trial in trials for job in trial.jobs]
                self.later = max(0, self.later - len(jobs))
                train("Combining", jobs, self.later + reported)
                for trial in trials:
                    trial.judge(self._folder, column.metric)

            if found := recipe.search(column.rows, column.shared, judge):
                column.rows.append(found)

    def plan_reported(self) -> list[Job]:
        requests = [
            self._requests(row.name, row.chosen, True) for _, row in self._rows if row.chosen
        ]
        for (column, row), planned in zip(self._rows, self._planner.jobs(requests), strict=True):
            rivals = {"best": tuple(job.id for job in planned), "all": (), "none": None}
            change = {"rivals": rivals[self._options.keep], "metric": column.metric}
            row.jobs = [dataclasses.replace(job, **change) for job in planned]  # type: ignore[arg-type]
        return [job for _, row in self._rows for job in row.jobs]

    def conclude(self) -> list[Job]:
        """Recommend arms, and drop beaten weights. Returns the runs whose weights are missing."""
        for column in self.columns:
            column.recommended = self._recommended(column)
        done = [job for _, row in self._rows for job in row.jobs]
        done += [job for _, row in self._rows for trial in row.trials for job in trial.jobs]
        discard(self._folder, {job.id for job in done})
        groups = [(row.jobs, column.metric) for column, row in self._rows]
        return keeping.settle(self._folder, groups, self._options.keep)

    def manifest(self, command: str) -> Manifest:
        study, refit = self._study, self._study.refit and self._options.test
        return Manifest(
            name=study.title,
            command=command,
            seeds=study.seed_list,
            trials=study.trials if self.trial_jobs else 0,
            tested=self._options.test,
            refit=refit,
            settings=[table.entry(study, c, self._datasets, refit) for c in self.columns],
        )

    def _recommended(self, column: table.Column) -> str | None:
        merits = {}
        for row in column.rows:
            records = [self._folder.read_record(job.id) for job in row.jobs]
            whole = all(record and record.status == "ok" for record in records)
            # Scores on other data do not compare.
            if whole and row.chosen and row.spec.data == column.rows[0].spec.data:
                # After a refit, only trials have seen validation data.
                merit = mean_merit(self._folder, row.jobs, column.metric) or row.chosen.merit
                if merit is None:
                    return None
                merits[row.name] = merit
        return max(merits, key=merits.__getitem__, default=None)

    def _requests(self, label: str, trial: Trial, reported: bool) -> list[Request]:
        fresh = range(FIRST_TRIAL_SEED, FIRST_TRIAL_SEED + self._study.trial_seeds)
        seeds = self._study.seed_list if reported else fresh
        return [Request(label, trial.spec, seed, reported) for seed in seeds]

    def _plan_trials(self, trials: list[Trial]) -> None:
        """A combination that is refused, such as two normalizations, gets no runs."""
        requests = [self._requests("recipe", trial, False) for trial in trials]
        for trial, attempts in zip(trials, self._planner.attempts(requests), strict=True):
            trial.jobs = [job for job in attempts if isinstance(job, Job)]

    def _check_validation(self, row: Row) -> None:
        needs = {
            "tuning": row.trials,
            "the search for a recipe": self._searches,
            "a table without test data": not self._options.test,
        }
        for purpose, needed in needs.items():
            if needed and not row.spec.data.validation:
                raise InputError(f"Arm {row.name!r} has validation=0, but {purpose} needs some.")
