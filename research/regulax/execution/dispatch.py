"""Getting a scored record for each job: reused, scored from its weights, or else trained."""

import datetime
import time
from collections.abc import Iterable
from typing import Any

import jax
from rich.console import Console, RenderableType
from rich.progress import BarColumn, Progress, TextColumn

from regulax.execution.events import Events
from regulax.execution.identity import REASONS, digest
from regulax.execution.jobs import Job
from regulax.execution.packs import Packer, by_kind
from regulax.execution.pool import Call, WorkerPool
from regulax.execution.worker import Worker, record_loss
from regulax.platforms import tactics
from regulax.store import arrays
from regulax.store.claims import Claims
from regulax.store.folder import Folder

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
        self._claims, self._events = Claims(folder), events
        self.progress = RunProgress(console, self._claims)
        self._began = time.time()
        self._tried: set[str] = set()

    def missing(self, jobs: Iterable[Job]) -> list[Job]:
        """The jobs that are still to do, each once. One that failed earlier is among them."""
        return [job for job in {job.id: job for job in jobs}.values() if not self._is_done(job)]

    def is_scorable(self, job: Job) -> bool:
        """Whether it has been trained, and has its weights."""
        record = self._folder.read_record(job.id)
        return bool(record and record.scores) and arrays.is_intact(self._folder.weights(job.id))

    def complete(self, jobs: list[Job], wait: bool = True, again: bool = False) -> None:
        """Get each job its record. Runs that another command has are waited for, or left to it."""

        def starting(call: Call[Job, None]) -> bool:
            taken = [job for job in call.pack if self._claims.take(job.id)]
            # Another command may have finished one since the plan was made.
            call.pack = [job for job in taken if again or not self._is_done(job)]
            for run in {job.id for job in taken} - {job.id for job in call.pack}:
                self._claims.release(run)
                self.progress.count(1)
            if call.pack:
                self.progress.running[call.pack[0].id] = len(call.pack)
            return bool(call.pack)

        def ended(call: Call[Job, None]) -> None:
            del self.progress.running[call.pack[0].id]
            for job in call.pack:
                if call.death and not self._is_done(job):
                    self._fail(job, {"error": call.death})
                self._tried.add(job.id)
                if not self._is_done(job):  # trying again would never end
                    raise OSError(f"The record of run {job.id} is incomplete. Delete it")
                self._claims.release(job.id)
                if self._events and job.is_watched:
                    self._events.end(self._folder.read_record(job.id))
            self.progress.count(len(call.pack))

        while jobs:
            for job in filter(lambda job: job.trace.failure, jobs):
                self._fail(job, job.trace.failure)
                self.progress.count(1)
            scorable = {job.id for job in jobs if self.is_scorable(job)}
            calls = [
                Call(method, pack, pack[0].program)
                for method, has_weights in ((Worker.score, True), (Worker.train, False))
                for pack in self.packer.packs(j for j in jobs if (j.id in scorable) == has_weights)
            ]
            self._compile_ahead([call.pack for call in calls if call.method is Worker.train])
            try:
                self._pool.perform(calls, starting, ended)
            finally:
                self._claims.release_all()
            jobs = self.missing(jobs) if wait else []
            time.sleep(1 if jobs else 0)

    def _compile_ahead(self, packs: list[list[Job]]) -> None:
        if tactics(self._pool.machine.platform).queues:
            ahead = [own[0] for own in by_kind(packs)][: _AHEAD * self._pool.size]
            self._pool.map([Call(Worker.prepare, pack, pack[0].program) for pack in ahead])

    def reasons(self, jobs: list[Job]) -> dict[str, list[str]]:
        """Why arms that have a record with the same settings must be trained anyway."""
        wanted = {digest(job.run.seed, job.settings): job for job in jobs}
        closest: dict[str, list[str]] = {}
        for record in self._folder.records():
            if job := wanted.get(digest(record.seed, record.settings)):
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

    def _is_done(self, job: Job) -> bool:
        record = self._folder.read_record(job.id)
        # Under jax_debug_nans, a run that diverged is wanted again, for where it did.
        again = ("failed", "diverged") if jax.debug_nans.value else ("failed",)
        if record is None or record.status not in again:
            return record is not None and job.is_served_by(record)
        is_fresh = self._folder.record_file(job.id).stat().st_mtime > self._began
        return is_fresh or job.id in self._tried

    def _fail(self, job: Job, failure: dict[str, str]) -> None:
        record_loss(self._folder, job, {"status": "failed", **failure}, trained=False)
        self._tried.add(job.id)


class RunProgress(Progress):
    """A bar for all runs. `expected` counts those still to end, the `running` ones included."""

    def __init__(self, console: Console, claims: Claims) -> None:
        self.expected = 0
        self.stage = ""
        self.running: dict[str, int] = {}  # the first run of each pack, and the pack's size
        self._claims, self._done = claims, 0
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
        partial = sum(size * self._claims.fraction(run) for run, size in list(self.running.items()))
        done, total = self._done + partial, self._done + self.expected
        text = f"{self._done} of {total} runs"
        if done:
            left = (time.monotonic() - self._began) * (total - done) / done
            text += f", {datetime.timedelta(seconds=round(left))} left"
        return {"completed": done, "total": max(total, 1), "text": text}
