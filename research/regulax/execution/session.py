"""One command on one output folder."""

import contextlib
import re
from collections import Counter
from collections.abc import Iterator
from pathlib import Path

from rich.console import Console

from regulax import report
from regulax.errors import InputError
from regulax.execution import hosts
from regulax.execution.crew import Crew
from regulax.execution.datasets import Datasets
from regulax.execution.estimate import Estimate, resolution, seconds_for
from regulax.execution.job import Job
from regulax.execution.machine import survey
from regulax.execution.options import Options
from regulax.execution.packs import pack
from regulax.execution.planner import Planner
from regulax.execution.pool import neighbours_by_value
from regulax.execution.progress import RunProgress
from regulax.execution.protocol import Protocol, count_runs
from regulax.execution.recipe_file import recipe_file
from regulax.execution.trainer import Trainer
from regulax.store.claims import Claims
from regulax.store.folder import Folder
from regulax.study.study import Study
from regulax.wording import counted, listed


class Session:
    """A checked study with its workers."""

    def __init__(self, study: Study, folder: Folder, options: Options, crew: Crew) -> None:
        self._study, self._folder, self._options, self._crew = study, folder, options, crew
        self._console = Console(
            stderr=True, quiet=not options.progress, markup=False, highlight=False, soft_wrap=True
        )
        datasets, claims = Datasets(options.progress), Claims(folder)
        planner = Planner(study, datasets, crew, options.test)
        self._protocol = Protocol(study, options, datasets, planner, folder)
        self._progress = RunProgress(self._console, claims)
        self._trainer = Trainer(folder, crew, claims, self._progress, options.pack_size)
        self._datasets, self._command = datasets, ""
        # Tuning comes in rounds, and no run or message should be told of twice.
        self._seen: set[str] = set()
        self._reused: Counter[str] = Counter()

    @property
    def problems(self) -> tuple[str, ...]:
        """The arms whose code raises when it is traced."""
        errors = {job.label: job.findings.error for job in self._protocol.likely_jobs}
        return tuple(f"Arm {arm!r} will fail: {error}" for arm, error in errors.items() if error)

    def estimate(self) -> Estimate:
        machine, size = self._crew.machine, self._options.pack_size
        stages, later = self._protocol.outlook(self._trainer.missing)
        traced = [[job for job in jobs if not job.findings.error] for jobs in stages]
        packs = [own for jobs in traced for own in pack(jobs, machine, size, self._folder)]
        seconds = seconds_for(packs, later, self._crew)
        left = sum(map(len, stages)) + later
        runs = self._protocol.most_runs
        columns, test = self._protocol.columns, self._options.test
        shows = {c.setting.name: resolution(c, self._datasets, test) for c in columns}
        return Estimate(
            runs, left, self._crew.size, machine.platform, seconds, self.problems, shows
        )

    def announce(self, command: str) -> tuple[int, int]:
        """Write the manifest for others to fill. Returns the numbers of trial and reported runs."""
        with self._folder.claimed():
            self._spare_table(command)
            self._folder.withdraw()
            self._folder.write_manifest(self._protocol.manifest(command))
        return self._protocol.trial_runs, len(self._protocol.likely_jobs)

    def run(self, command: str, trials_only: bool = False) -> report.Results:
        """A shard holds the folder only while it writes; any other command holds it throughout."""
        self._command, sharded = command, self._options.shard is not None
        jobs: list[Job] = []
        with contextlib.nullcontext() if sharded else self._folder.claimed():
            with self._writing():
                self._spare_table(command)
            with self._progress:
                self._protocol.tune(self._train)
                self._tell_reused()
                if not trials_only:
                    jobs = self._protocol.plan_reported()
                    self._train("Training", self._share(jobs), 0, wait=not sharded)
                    self._tell_reused()
                    if not self._trainer.missing(jobs):
                        self._conclude()
            with self._writing():
                # Asked again under the lock, since another shard may have finished meanwhile.
                if jobs and not self._trainer.missing(jobs):
                    self._protocol.conclude()
                self._folder.write_manifest(self._protocol.manifest(command))
                results = report.read(self._folder.path)
                if text := recipe_file(self._study, self._protocol.columns):
                    self._folder.publish("recipe.py", text.encode())
                if results.finished or not sharded:
                    report.write(results)
        return results

    def _spare_table(self, command: str) -> None:
        """A quick trial of one arm must not cost a finished table."""
        earlier = self._folder.manifest()
        finished = earlier and (self._folder.path / "table.csv").exists()
        if earlier and finished and not self._protocol.manifest(command).covers(earlier):
            self._console.print(
                f"This replaces the table of `{earlier.command}`, which is kept in "
                f"{self._folder.set_aside()}. That command brings it back from its finished runs."
            )
            self._folder.withdraw()

    def _train(self, stage: str, jobs: list[Job], later: int, wait: bool = True) -> None:
        todo = self._trainer.missing(jobs)
        new = {job.id for job in jobs} - self._seen
        self._seen |= new
        self._reused[stage] += len(new - {job.id for job in todo})
        if not todo:
            return
        self._tell_reused()
        for reason, arms in self._trainer.reasons(todo).items():
            if (line := f"{stage}: repeating {listed(arms)}, because {reason}.") not in self._seen:
                self._seen.add(line)
                self._console.print(line)
        with self._writing():
            self._folder.withdraw()
            self._folder.write_manifest(self._protocol.manifest(self._command))
        self._progress.begin(stage, len(todo) + later)
        # A shard does its own share first, then helps with whatever it needs from the others.
        own = {job.id for job in self._share(jobs)} if wait else set()
        self._trainer.train(sorted(todo, key=lambda job: job.id not in own), wait)

    def _tell_reused(self) -> None:
        for stage, runs in (+self._reused).items():
            self._console.print(f"{stage}: reusing {counted(runs, 'finished run')}.")
        self._reused.clear()

    def _conclude(self) -> None:
        if bare := self._protocol.conclude():
            self._console.print(
                f"Repeating {counted(len(bare), 'run')} for the weights (--keep none avoids it). "
                "On another machine, that changes scores a little."
            )
            self._progress.begin("Weights", len(bare))
            self._trainer.train(bare, again=True)

    def _share(self, jobs: list[Job]) -> list[Job]:
        index, count = self._options.shard or (0, 1)
        return list({job.id: job for job in jobs}.values())[index::count]

    def _writing(self) -> contextlib.AbstractContextManager[None]:
        return self._folder.claimed(wait=True) if self._options.shard else contextlib.nullcontext()


@contextlib.contextmanager
def session(study: Study, out: str | Path | None, options: Options) -> Iterator[Session]:
    folder = output_folder(study, out)
    runs = count_runs(study, options)
    folder.check()
    if options.values and Folder(options.values).path.resolve() == folder.path.resolve():
        raise InputError(f"That would replace the table in {folder.path}: choose another --out.")
    # Workers start first, and import their libraries while the data is read.
    with (
        hosts.leading(),
        neighbours_by_value(),
        Crew(folder, options, survey(options, runs)) as crew,
    ):
        yield Session(study, folder, options, crew)


def output_folder(study: Study, out: str | Path | None) -> Folder:
    return Folder(Path("runs", re.sub(r"[^\w-]+", "_", study.title)[:100]) if out is None else out)
