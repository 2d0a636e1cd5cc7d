"""What the hosts other than the first do: they make the calls that the leader makes."""

import contextlib
import dataclasses
import itertools
from collections.abc import Callable

from regulax.data.dataset import Dataset
from regulax.execution import hosts, signals
from regulax.execution.datasets import Datasets
from regulax.execution.jobs import DataFile, Job
from regulax.execution.machine import survey
from regulax.execution.session import Order
from regulax.execution.shifts import Shifts, Source
from regulax.execution.worker import Worker
from regulax.study.study import Spec


def follow(order: Order) -> None:
    try:
        moved = _mover(order := order.with_added_tests())
    except Exception:
        hosts.next_call()  # the leader has most likely met the same fault, and then ends in step
        with hosts.in_step():
            raise
    worker = Worker(order.folder, order.options, survey(order.options, 1).mesh)
    with signals.deferred():
        while call := hosts.next_call():
            # The leader is interrupted at the same step, and then ends the study.
            with contextlib.suppress(signals.Interrupted), hosts.in_step():
                call.method(worker, [*map(moved, call.pack)])


def _mover(order: Order) -> Callable[[Job], Job]:
    """Reads the data into this host's own cache, and points a job's files there."""
    study, datasets = order.study, Datasets(progress=False)
    shifts, known = Shifts(datasets), dict[str, Dataset]()
    for setting, arm in itertools.product(study.settings, study.rows.values()):
        data = Spec.of(setting, study.training, arm).data
        needed = [datasets.load(data)]
        for test in study.tests_of(setting).items() if order.options.test else ():
            needed += [own.dataset for own in shifts.found(Source(*test), data, 0).variants]
        known |= {own.fingerprint: own for own in needed}

    def local(file: DataFile) -> DataFile:
        return datasets.file(known[file.fingerprint], study.title, file.stem)

    def moved(job: Job) -> Job:
        shifts = {
            key: dataclasses.replace(own, files={k: local(f) for k, f in own.files.items()})
            for key, own in job.shifts.items()
        }
        return dataclasses.replace(job, data=local(job.data), shifts=shifts)

    return moved
