"""Getting a record for each job: reused where it stands, trained where it does not."""

import time
from collections.abc import Callable, Iterable

import jax

from regulax.execution.crew import Call, Crew, WorkerDied
from regulax.execution.identity import REASONS
from regulax.execution.job import Job
from regulax.execution.packs import pack
from regulax.execution.progress import RunProgress
from regulax.execution.worker import record_of
from regulax.store.claims import Claims
from regulax.store.folder import Folder


class Trainer:
    def __init__(
        self, folder: Folder, crew: Crew, claims: Claims, progress: RunProgress, size: int | None
    ) -> None:
        self._folder, self._crew, self._claims = folder, crew, claims
        self._progress, self._size = progress, size
        self._began = time.time()
        self._tried: set[str] = set()

    def missing(self, jobs: Iterable[Job]) -> list[Job]:
        """Without repeats. A run that failed in an earlier command is tried again."""
        return [job for job in {job.id: job for job in jobs}.values() if not self._is_done(job)]

    def train(self, jobs: list[Job], wait: bool = True, again: bool = False) -> None:
        """Runs that another command is training are waited for, or else left to it."""
        while jobs:
            for job in jobs:
                if job.findings.error:
                    self._fail(job, job.findings.error, job.findings.traceback)
                    self._progress.count(1)
            traced = [job for job in jobs if not job.findings.error]
            packs = pack(traced, self._crew.machine, self._size, self._folder)
            calls = [Call("train", own, own[0].identity["program"]) for own in packs]
            try:
                self._crew.perform(calls, self._starter(again), self._ended)
            finally:
                self._claims.release_all()
            jobs = self.missing(jobs) if wait else []
            time.sleep(1 if jobs else 0)

    def reasons(self, jobs: list[Job]) -> dict[str, list[str]]:
        """Why arms that have a record with the same settings must be trained anyway."""
        wanted = {(job.run.seed, repr(job.settings)): job for job in jobs}
        closest: dict[str, list[str]] = {}
        for record in self._folder.records():
            if job := wanted.get((record.seed, repr(record.settings))):
                found = [
                    why
                    for k, why in REASONS.items()
                    if record.identity.get(k) != job.identity.get(k)
                ]
                found = ["the last attempt failed"] if record.status == "failed" else found
                closest[job.id] = min(closest.get(job.id, found), found, key=len)
        arms: dict[str, dict[str, None]] = {}
        for job in filter(lambda job: closest.get(job.id), jobs):
            arms.setdefault(closest[job.id][0], {})[job.label] = None
        return {reason: list(names) for reason, names in arms.items()}

    def _is_done(self, job: Job) -> bool:
        record = self._folder.read_record(job.id)
        # Under jax_debug_nans, a run that diverged is wanted again, for where it did.
        again = ("failed", "diverged") if jax.debug_nans.value else ("failed",)
        if record is None or record.status not in again:
            return record is not None
        return (
            job.id in self._tried or self._folder.record_file(job.id).stat().st_mtime > self._began
        )

    def _starter(self, again: bool) -> Callable[[Call], bool]:
        def starting(call: Call) -> bool:
            taken = [job for job in call.argument if self._claims.take(job.id)]
            # Another command may have finished one since the plan was made.
            call.argument = [job for job in taken if again or not self._is_done(job)]
            for run in {job.id for job in taken} - {job.id for job in call.argument}:
                self._claims.release(run)
                self._progress.count(1)
            if call.argument:
                self._progress.running[call.argument[0].id] = len(call.argument)
            return bool(call.argument)

        return starting

    def _ended(self, call: Call) -> None:
        del self._progress.running[call.argument[0].id]
        for job in call.argument:
            if isinstance(call.result, WorkerDied) and not self._is_done(job):
                self._fail(job, str(call.result))
            self._tried.add(job.id)
            self._claims.release(job.id)
        self._progress.count(len(call.argument))

    def _fail(self, job: Job, error: str, traceback: str | None = None) -> None:
        outcome = {"status": "failed", "error": error, "traceback": traceback}
        self._folder.write_record(record_of(job, outcome, trained=False))
        self._tried.add(job.id)
