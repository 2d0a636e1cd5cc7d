"""Grouping jobs into packs."""

import math
from collections.abc import Iterable

from regulax.execution.checkpoints import saved_steps
from regulax.execution.job import Job
from regulax.execution.machine import Machine
from regulax.store.folder import Folder

_LARGEST = 64
_MEMORY_SHARE = 0.6


def pack(
    jobs: Iterable[Job], machine: Machine, size: int | None, folder: Folder
) -> list[list[Job]]:
    """Jobs share a pack if they have one program, one data set, one rhythm and one position."""
    if not machine.packs:
        return [[job] for job in jobs]
    groups: dict[tuple[object, ...], list[Job]] = {}
    for job in jobs:
        position = saved_steps(folder, job.id)[-1:]
        key = (job.identity["program"], job.source.file, *job.run.rhythm, *position)
        groups.setdefault(key, []).append(job)
    packs = []
    for group in groups.values():
        findings = group[0].findings
        fitting = int(_MEMORY_SHARE * findings.device_bytes * machine.mesh[1] / findings.run_bytes)
        largest = size or max(1, min(_LARGEST, fitting)) * machine.mesh[0]
        # Enough packs for all workers, and of one size where possible, since each size compiles.
        count = max(math.ceil(len(group) / largest), len(machine.workers) // len(groups))
        even = math.ceil(len(group) / count)
        packs += [group[first : first + even] for first in range(0, len(group), even)]
    return packs
