"""One command on one output folder."""

import contextlib
import dataclasses
import functools
import itertools
import re
from collections import Counter
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from rich.console import Console

from regulax import places
from regulax.errors import InputError
from regulax.execution.datasets import Datasets
from regulax.execution.dispatch import Dispatcher
from regulax.execution.estimate import Estimate, resolution, seconds_for
from regulax.execution.events import Callback, Events, TensorBoard
from regulax.execution.examples import store_examples
from regulax.execution.jobs import Job, Options
from regulax.execution.machine import survey
from regulax.execution.planner import Planner
from regulax.execution.pool import Call, WorkerPool
from regulax.execution.sources import neighbours_by_value
from regulax.execution.stages import Stages, count_runs
from regulax.execution.worker import Worker
from regulax.store.folder import Folder
from regulax.store.manifest import Invocation, SettingEntry, check_layout
from regulax.store.record import FORMAT
from regulax.study.files import recipe_file
from regulax.study.study import Study
from regulax.training.metrics import AUC, F1
from regulax.wording import counted, listed


@dataclasses.dataclass(frozen=True)
class Order:
    """What a user asked for: a study, how to run it, and where to put it."""

    study: Study
    options: Options
    out: places.Where | None = None
    command: str = "rx.run(study)"
    invocation: Invocation | None = None
    trials_only: bool = False
    callback: Callback | None = None
    added: dict[str, Any] = dataclasses.field(default_factory=dict)  # as in the manifest
    only_scores: bool = False  # of a finished table

    @functools.cached_property
    def folder(self) -> Folder:
        default = Path("runs", re.sub(r"[^\w-]+", "_", self.study.title)[:100])
        return Folder(default if self.out is None else self.out)

    def with_added_tests(self) -> "Order":
        """What `score` added to the folder stays, with its weights, while the settings do."""
        earlier = self.folder.manifest()
        if self.only_scores or not (earlier and earlier.added):
            return self
        if [own.name for own in earlier.settings] != [own.name for own in self.study.settings]:
            return self
        options = self.options
        if options.keep == "best":
            options = dataclasses.replace(options, keep="all")
        study = self.study.with_tests(earlier.added)
        return dataclasses.replace(self, study=study, options=options, added=earlier.added)


class Session:
    """A checked study with its workers."""

    def __init__(self, order: Order, pool: WorkerPool, events: Events | None) -> None:
        self._order, self._options, self._folder = order, order.options, order.folder
        study, options, self._pool = order.study, order.options, pool
        self._console = Console(
            stderr=True, quiet=not options.progress, markup=False, highlight=False, soft_wrap=True
        )
        self._datasets = Datasets(options.progress, pool.on_a_device)
        planner = Planner(study, self._datasets, pool, self._folder, options.test)
        self._stages = Stages(study, options, self._datasets, planner, self._folder)
        self._traces, likely = planner.tracer, self._stages.likely_jobs
        self._dispatcher = Dispatcher(self._folder, pool, self._console, likely, events)
        self._events = events
        if options.shard:  # shards must agree on each trial, or they would choose other values
            self._dispatcher.retried = ()
        if study.layout:
            check_layout(self._stages.manifest())
        # Tuning comes in rounds, and no run or message should be told of twice.
        self._seen: set[str] = set()
        self._reused: Counter[str] = Counter()

    @property
    def problems(self) -> tuple[str, ...]:
        """A line for each arm whose code raises when it is traced."""
        errors = {job.label: job.trace.failure.get("error") for job in self._stages.likely_jobs}
        return tuple(f"Arm {arm!r} will fail: {error}" for arm, error in errors.items() if error)

    def estimate(self) -> Estimate:
        stages, later = self._stages.outlook(self._dispatcher.missing)
        packs = [pack for jobs in stages for pack in self._dispatcher.packer.packs(jobs)]
        # A resolution is known beforehand only for a share of right answers.
        plans = [plan for plan in self._stages.plans if plan.metric.is_fraction]
        plans = [plan for plan in plans if not isinstance(plan.metric, AUC | F1)]
        return Estimate(
            self._stages.most_runs,
            sum(map(len, stages)) + later,
            self._pool.size,
            self._pool.machine.platform,
            seconds_for(packs, later, self._pool),
            self.problems,
            {plan.setting.name: resolution(plan, self._options.test) for plan in plans},
        )

    @contextlib.contextmanager
    def announced(self) -> Iterator[tuple[int, int]]:
        """Gives the numbers of trial and reported runs. Shards that are started inside wait."""
        folder = self._folder
        with folder.claimed():
            yield self._stages.trial_runs, len(self._stages.likely_jobs)
            earlier = folder.manifest()
            self._spare_table()
            folder.withdraw()
            for run, record in folder.read_records(earlier.shown_runs if earlier else ()).items():
                if record and record.status == "failed":  # shards would let it stand
                    places.unlink(folder.record_file(run))
            self._write_manifest()

    @contextlib.contextmanager
    def carried_out(self) -> Iterator[None]:
        """Do all that is missing. Inside, the folder is still held, for the report to be written.

        A shard holds the folder only while it writes; any other command holds it throughout.
        """
        stages, dispatcher, sharded = self._stages, self._dispatcher, bool(self._options.shard)
        jobs: list[Job] = []
        with contextlib.nullcontext() if sharded else self._folder.claimed():
            with self._writing():
                self._spare_table()
            with dispatcher.progress:
                stages.tune(self._complete, self._events)
                if not self._order.trials_only:
                    jobs = stages.plan_reported(watched=bool(self._events))
                    dispatcher.retried = {job.id for job in self._share(jobs)} if sharded else None
                    with self._watching(self._share(jobs)):
                        self._complete("Training", self._share(jobs), 0, is_shared=False)
                    if jobs and not dispatcher.missing(jobs):
                        todo = dispatcher.missing(stages.yardsticks)
                        self._pool.map([Call(Worker.fit_yardsticks, [job]) for job in todo])
                self._tell_reused()
                if jobs and not dispatcher.missing(jobs) and (bare := stages.conclude()):
                    self._console.print(
                        f"Repeating {counted(len(bare), 'run')} for the weights (--keep none "
                        "avoids it). On another machine, that changes scores a little."
                    )
                    dispatcher.progress.begin("Weights", len(bare))
                    dispatcher.complete(bare, again=True)
            with self._writing():
                # Asked again under the lock, since another shard may have finished meanwhile.
                if finished := jobs and not dispatcher.missing(jobs):
                    stages.conclude()
                self._write_manifest()
                if finished:
                    store_examples(self._folder, stages.plans)
                if winners := [*filter(None, (plan.winners() for plan in stages.plans))]:
                    text = recipe_file(self._order.study, winners)
                    self._folder.publish({"recipe.py": text.encode()})
                yield

    @contextlib.contextmanager
    def scores_added(self) -> Iterator[None]:
        """Score the runs of the folder's table on the study's test sets, and list those."""
        with self._folder.claimed():
            earlier, jobs = self._folder.read_manifest(), self._stages.plan_reported()
            settings = [*map(_with_tests, earlier.settings, self._stages.manifest().settings)]
            todo = self._dispatcher.missing(jobs)
            scorable = len(self._dispatcher.scorable(todo))
            self._console.print(f"Scoring {counted(scorable, 'run')} from stored weights.")
            if bare := len(todo) - scorable:
                self._console.print(
                    f"Training {counted(bare, 'run')} again, whose weights were not kept (--keep "
                    "all keeps them). On another machine, that changes scores a little."
                )
            with self._dispatcher.progress:
                self._dispatcher.progress.begin("Scoring", len(todo))
                self._dispatcher.complete(todo)
            self._folder.write_manifest(earlier.but(settings=settings, added=self._order.added))
            yield

    @contextlib.contextmanager
    def _watching(self, jobs: list[Job]) -> Iterator[None]:
        """Runs that were finished before send their events too, from their records."""
        if self._events is None:
            yield
            return
        wanted = {job.id for job in jobs}
        for plan in self._stages.plans:
            for name, replicate in itertools.product(plan.jobs, plan.replicates):
                if (job := plan.jobs[name][replicate.seed]).id in wanted:
                    self._events.expect(plan.setting.name, job, replicate.chosen[name].values)
        yield
        for run in dict.fromkeys(job.id for job in jobs):
            self._events.end(self._folder.read_record(run))

    def _complete(self, stage: str, jobs: list[Job], later: int, is_shared: bool = True) -> None:
        dispatcher = self._dispatcher
        todo, new = dispatcher.missing(jobs), {job.id for job in jobs} - self._seen
        self._seen |= new
        self._reused[stage] += len(new - {job.id for job in todo})
        if not todo:
            return
        self._tell_reused()
        trained = dispatcher.scorable(todo)
        untrained = [job for job in todo if job.id not in trained]
        if scorable := len(trained):
            self._console.print(f"{stage}: scoring {counted(scorable, 'run')} from stored weights.")
        for reason, arms in dispatcher.reasons(untrained, self._seen).items():
            if (line := f"{stage}: repeating {listed(arms)}, because {reason}.") not in self._seen:
                self._seen.add(line)
                self._console.print(line)
        with self._writing():
            self._folder.withdraw()
            self._write_manifest()
        dispatcher.progress.begin(stage, len(todo) + later)
        # A shard does its own share first, then helps with whatever it needs from the others.
        if is_shared and self._options.shard:
            dispatcher.complete(dispatcher.missing(self._share(jobs)))
            todo = dispatcher.missing(todo)
        dispatcher.complete(todo)

    def _spare_table(self) -> None:
        """Set aside a finished table, so that a quick trial of one arm does not cost it."""
        if (earlier := self._folder.manifest()) is None:
            return
        is_precious = (self._folder.path / "table.csv").exists() or earlier.format < FORMAT
        if is_precious and not self._stages.manifest().covers(earlier):
            self._console.print(
                f"This replaces the table of `{earlier.command}`, which is kept in "
                f"{self._folder.set_aside(earlier)}."
            )
            self._folder.withdraw()

    def _write_manifest(self) -> None:
        manifest = self._stages.manifest()
        order = self._order
        manifest = manifest.but(
            command=order.command, invocation=order.invocation, added=order.added
        )
        self._folder.write_manifest(manifest)
        self._traces.remember()

    def _tell_reused(self) -> None:
        for stage, runs in (+self._reused).items():
            self._console.print(f"{stage}: reusing {counted(runs, 'finished run')}.")
        self._reused.clear()

    def _share(self, jobs: list[Job]) -> list[Job]:
        index, count = self._options.shard or (0, 1)
        share = set([*dict.fromkeys(job.id for job in jobs)][index::count])
        return [job for job in jobs if job.id in share]

    def _writing(self) -> contextlib.AbstractContextManager[None]:
        return self._folder.claimed(wait=True) if self._options.shard else contextlib.nullcontext()


def _with_tests(earlier: SettingEntry, now: SettingEntry) -> SettingEntry:
    tests = {arm.name: arm.tests for arm in now.arms}
    runs = {arm.name: arm.runs for arm in now.arms}
    if changed := [arm.name for arm in earlier.arms if runs.get(arm.name) != arm.runs]:
        raise InputError(
            f"The runs of {listed(changed)} in {earlier.name} are not those that the study now "
            "gives: its data, its code, regulax or JAX has changed. Undo that, or make a new table "
            "with the study's command or `regulax rerun`, and score that one."
        )
    arms = [arm.but(tests=tests[arm.name]) for arm in earlier.arms]
    return earlier.but(arms=arms, test_sets=now.test_sets)


@contextlib.contextmanager
def session(order: Order) -> Iterator[Session]:
    (folder := order.folder).check()
    options = (order := order.with_added_tests()).options
    runs = count_runs(order.study, options)
    is_own = options.values and Folder(options.values).path.resolve() == folder.path.resolve()
    if is_own and not order.only_scores:
        raise InputError(f"That would replace the table in {folder.path}: choose another --out.")
    callbacks: list[Callback] = [order.callback] if order.callback else []
    callbacks += [TensorBoard(folder.path / "tensorboard")] if options.tensorboard else []
    events = Events(callbacks) if callbacks else None
    tell = events.epoch if events else None
    with (
        neighbours_by_value(),
        WorkerPool(folder, options, survey(options, runs), tell) as pool,
    ):
        # Workers import their libraries while the data is read. A finished table may need none.
        if not (folder.path / "table.csv").exists():
            pool.start()
        yield Session(order, pool, events)
