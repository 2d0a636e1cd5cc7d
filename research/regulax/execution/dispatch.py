"""Getting a scored record for each job: reused, scored from its weights, or else trained."""

import datetime
import itertools
import random
import time
from collections.abc import Container, Iterable, Mapping
from typing import Any

import jax
from rich.console import Console, RenderableType
from rich.progress import BarColumn, Progress, TextColumn

from regulax import places
from regulax.claims import EXPIRY, Claims
from regulax.execution.events import Events
from regulax.execution.identity import REASONS, digest
from regulax.execution.jobs import Job
from regulax.execution.packs import Packer, by_kind
from regulax.execution.pool import Call, WorkerPool
from regulax.execution.worker import Worker, record_loss
from regulax.platforms import tactics
from regulax.store import arrays
from regulax.store.folder import Folder
from regulax.store.record import Record
from regulax.wording import counted

_AHEAD = 24  # programs for each worker, which keeps only so many
_LOG_SECONDS = 30


class Dispatcher:
    def __init__(
        self,
        folder: Folder,
        pool: WorkerPool,
        console: Console,
        likely: list[Job],
        events: Events | None = None,
    ) -> None:
        self._folder, self._pool, self.packer = folder, pool, Packer(folder, pool, likely)
        self._console, self._events = console, events
        self.progress = RunProgress(console, pool.fractions)
        self._tried: set[str] = set()
        self.retried: Container[str] | None = None  # of the runs that failed earlier; None is all

    def missing(self, jobs: Iterable[Job]) -> list[Job]:
        """The jobs that are still to do, each once. One that failed earlier may be among them."""
        by_run = {job.id: job for job in jobs}
        records = self._folder.read_records(by_run)
        return [job for job in by_run.values() if not self._is_done(job, records[job.id])]

    def scorable(self, jobs: Iterable[Job]) -> set[str]:
        """The runs that have been trained, and have their weights."""
        records = self._folder.read_records(job.id for job in jobs)
        trained = [run for run, record in records.items() if record and record.scores]
        are_intact = places.each(arrays.is_intact, map(self._folder.weights, trained))
        return {*itertools.compress(trained, are_intact)}

    def complete(self, jobs: list[Job], again: bool = False) -> None:
        """Get each job its record. One that another command has is waited for, or taken over.

        With `again`, each is trained for its weights, though it has a record.
        """

        def without_weights(jobs: list[Job]) -> list[Job]:
            untried = [job for job in jobs if job.id not in self._tried]
            served = self.scorable(untried)
            return [job for job in untried if job.id not in served]

        self._tried -= {job.id for job in jobs if again}
        with Claims(self._folder.claims) as claims:
            self._attempt(jobs, claims, again)
            since, has_told = time.monotonic(), False
            while jobs := (without_weights if again else self.missing)(jobs):
                time.sleep(random.SystemRandom().uniform(0.5, 1.5))  # two may have given way
                taken = claims.taken()
                if free := [job for job in jobs if job.id not in taken]:
                    self._attempt(free, claims, again)
                elif not has_told and time.monotonic() - since > _LOG_SECONDS:
                    has_told = True
                    self._console.print(
                        f"Waiting for {counted(len(jobs), 'run')} that other commands have. Those "
                        f"of a lost machine are taken over after {EXPIRY:.0f} s."
                    )

    def _attempt(self, jobs: list[Job], claims: Claims, again: bool) -> None:
        def starting(call: Call[Job, None]) -> bool:
            taken = claims.take(job.id for job in call.pack)
            # Another command may have finished one since the plan was made.
            pack = [job for job in call.pack if job.id in taken]
            call.pack = pack if again else self._undone(pack)
            if done := taken - {job.id for job in call.pack}:
                claims.release(done)
                self.progress.count(len(done))
            if call.pack:
                self.progress.running[call.pack[0].id] = len(call.pack)
            return bool(call.pack)

        def ended(call: Call[Job, None]) -> None:
            del self.progress.running[call.pack[0].id]
            for job in self._undone(call.pack) if call.death else ():
                self._fail(job, {"error": call.death})
            self._tried.update(runs := [job.id for job in call.pack])
            for job in self._undone(call.pack):  # trying again would never end
                raise OSError(f"The record of run {job.id} is incomplete. Delete it")
            claims.release(runs)
            for job in call.pack:
                if self._events and job.is_watched:
                    self._events.end(self._folder.read_record(job.id))
            self.progress.count(len(call.pack))

        for job in filter(lambda job: job.trace.failure, jobs):
            self._fail(job, job.trace.failure)
            self.progress.count(1)
        scorable = self.scorable(jobs)
        calls = [
            Call(method, pack, pack[0].program)
            for method, has_weights in ((Worker.score, True), (Worker.train, False))
            for pack in self.packer.packs(j for j in jobs if (j.id in scorable) == has_weights)
        ]
        self._compile_ahead([call.pack for call in calls if call.method is Worker.train])
        self._pool.perform(calls, starting, ended)

    def _undone(self, pack: list[Job]) -> list[Job]:
        records = self._folder.read_few(job.id for job in pack)
        return [job for job, own in zip(pack, records, strict=True) if not self._is_done(job, own)]

    def _compile_ahead(self, packs: list[list[Job]]) -> None:
        if tactics(self._pool.machine.platform).queues:
            ahead = [own[0] for own in by_kind(packs)][: _AHEAD * self._pool.size]
            self._pool.map([Call(Worker.prepare, pack, pack[0].program) for pack in ahead])

    def reasons(self, jobs: list[Job], planned: Container[object]) -> dict[str, list[str]]:
        """Why arms that have a record with the same settings must be trained anyway.

        Another of the `planned` runs, such as a twin without the refit, is no earlier version.
        """
        wanted = {digest(job.run.seed, job.settings): job for job in jobs}
        closest: dict[str, list[str]] = {}
        for record in self._folder.records():
            job = wanted.get(digest(record.seed, record.settings))
            if job and (record.id == job.id or record.id not in planned):
                before = record.identity
                causes = [v for k, v in REASONS.items() if before.get(k) != job.identity.get(k)]
                is_same = record.id == job.id
                if record.status == "failed":
                    causes = ["the last attempt failed"]
                elif is_same and record.status == "ok":
                    causes = ["new scores need weights, which were not kept (see --keep)"]
                if is_same or job.id not in closest or len(causes) < len(closest[job.id]):
                    closest[job.id] = causes
        arms: dict[str, dict[str, None]] = {}
        for job in filter(lambda job: closest.get(job.id), jobs):
            arms.setdefault(closest[job.id][0], {})[job.label] = None
        return {reason: list(names) for reason, names in arms.items()}

    def _is_done(self, job: Job, record: Record | None) -> bool:
        # Under jax_debug_nans, a run that diverged is wanted again, for where it did.
        again = ("failed", "diverged") if jax.debug_nans.value else ("failed",)
        if record is None or record.status not in again:
            return record is not None and job.is_served_by(record)
        return job.id in self._tried or not (self.retried is None or job.id in self.retried)

    def _fail(self, job: Job, failure: dict[str, str]) -> None:
        record_loss(self._folder, job, {"status": "failed", **failure}, trained=False)
        self._tried.add(job.id)


class RunProgress(Progress):
    """A bar for all runs. `expected` counts those still to end, the `running` ones included."""

    def __init__(self, console: Console, fractions: Mapping[str, float]) -> None:
        self.expected = 0
        self.stage = ""
        self.running: dict[str, int] = {}  # the first run of each pack, and the pack's size
        self._fractions, self._done = fractions, 0
        self._began = self._logged = time.monotonic()
        columns = (TextColumn("{task.description}"), BarColumn(), TextColumn("{task.fields[text]}"))
        live = console.is_interactive or console.is_jupyter
        super().__init__(
            *columns, console=console, transient=True, refresh_per_second=2, disable=not live
        )
        self.add_task("", text="")

    def begin(self, stage: str, expected: int) -> None:
        self.stage, self.expected = stage, expected
        if not self._done:
            self._began = time.monotonic()

    def count(self, runs: int) -> None:
        self._done += runs
        self.expected -= runs
        if self.disable and time.monotonic() - self._logged > _LOG_SECONDS:
            self._logged = time.monotonic()
            self.console.print(f"{self.stage}: {self._state()['text']}")

    def get_renderables(self) -> Iterable[RenderableType]:
        for task in self.task_ids:
            self.update(task, description=self.stage, **self._state())
        return super().get_renderables()

    def _state(self) -> dict[str, Any]:
        partial = sum(
            size * self._fractions.get(run, 0) for run, size in list(self.running.items())
        )
        done, total = self._done + partial, self._done + self.expected
        text = f"{self._done} of {total} runs"
        if done:
            left = (time.monotonic() - self._began) * (total - done) / done
            text += f", {datetime.timedelta(seconds=round(left))} left"
        return {"completed": done, "total": max(total, 1), "text": text}
