"""Which runs keep their weights: by default, each arm's best seed on validation data."""

import contextlib
import shutil
from collections.abc import Iterable

from regulax.execution.hosts import agreed
from regulax.execution.job import Job
from regulax.regularizers.base import Weights
from regulax.store import arrays, weights
from regulax.store.folder import Folder
from regulax.store.record import Record

_PINNED = (
    "keep"  # marks weights that were asked for by `--keep all`, which no later command deletes
)


def offer(folder: Folder, job: Job, record: Record, kept: Weights | None) -> None:
    """Save a run's weights, unless a rival has saved better ones."""
    if job.rivals is None or kept is None or record.status != "ok":
        return
    holders = [run for run in job.rivals if run != job.id and folder.weights(run).exists()]
    rivals = filter(None, map(folder.read_record, holders))
    if agreed(all(record.merit(job.run.metric) > own.merit(job.run.metric) for own in rivals)):
        weights.save(folder.weights(job.id), kept, job.run, job.source.about)


def settle(folder: Folder, arms: Iterable[list[Job]], keep: str) -> list[Job]:
    """Delete damaged weights, and those of beaten seeds. Returns the jobs that now lack theirs."""
    wanted: dict[str, Job] = {}
    beaten: set[str] = set()
    for jobs in arms if keep != "none" else ():
        records = [(job, folder.read_record(job.id)) for job in jobs]
        merits = {j.id: r.merit(j.run.metric) for j, r in records if r and r.status == "ok"}
        kept = list(merits) if keep == "all" else sorted(merits, key=merits.__getitem__)[-1:]
        wanted |= {job.id: job for job in jobs if job.id in kept}
        for path in map(folder.weights, kept):
            if not arrays.is_intact(path):
                shutil.rmtree(path, ignore_errors=True)
        if all(folder.weights(run).exists() for run in kept):
            beaten |= set(merits)
    for run in beaten - set(wanted):
        if not (folder.weights(run) / _PINNED).exists():
            shutil.rmtree(folder.weights(run), ignore_errors=True)
    for run in wanted if keep == "all" else ():
        with contextlib.suppress(FileNotFoundError):
            (folder.weights(run) / _PINNED).touch()
    return [job for job in wanted.values() if not folder.weights(job.id).exists()]
