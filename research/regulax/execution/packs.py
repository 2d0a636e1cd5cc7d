"""Which jobs are computed together, in which form, and by which program."""

import itertools
import math
from collections.abc import Iterable, Sequence
from typing import Any

import jax

from regulax.devices.forms import Form, cover
from regulax.execution.identity import description, digest
from regulax.execution.jobs import Job, Shared
from regulax.execution.pool import Call, WorkerPool
from regulax.execution.worker import Worker
from regulax.regularizers.base import Regularizer, idle
from regulax.store.checkpoints import saved_steps
from regulax.store.folder import Folder

_BRIEF = 0.2  # of the time to compile: in a run this short, idle methods cost less than a program


class Packer:
    """Its answers follow from the study and the stored timings, so a resumed pack stays whole."""

    def __init__(self, folder: Folder, pool: WorkerPool, likely: Sequence[Job]) -> None:
        self._folder, self._pool = folder, pool
        self._idle: dict[str, dict[str, Regularizer]] = {}  # by model, and the method's name
        for job in (job for job in likely if pool.machine.packs and job.trace.source):
            for method in filter(None, map(idle, job.run.regularizers)):
                self._idle.setdefault(job.model, {}).setdefault(method.method_name(), method)

    def packs(self, jobs: Iterable[Job]) -> list[list[Job]]:
        """The jobs that can be traced, in packs that each have one rhythm and one saved step."""
        traced, machine = [job for job in jobs if not job.trace.failure], self._pool.machine
        forms = self._forms(traced) if machine.packs else {}
        groups: dict[tuple[object, ...], list[Job]] = {}
        saved = saved_steps(self._folder)
        for job in traced:
            job = self._sharing(job, forms[job.model]) if forms else job
            last_saved = max(saved.get(job.id, ()), default=None)
            groups.setdefault((job.program, job.rhythm, last_saved), []).append(job)
        packs = []
        for (*_, is_saved), group in groups.items():
            own = forms[group[0].model] if forms else [Form(1)]
            if own[-1].size == 1:
                packs += _by_steps(group)
                continue
            # All workers should have some, but a pack that was saved stays whole.
            parts = 1 if is_saved else max(1, len(machine.workers) // len(groups))
            if not own[-1].step_seconds:  # of one size where possible, since each compiles
                even = math.ceil(len(group) / max(math.ceil(len(group) / own[-1].size), parts))
                packs += [group[first : first + even] for first in range(0, len(group), even)]
                continue
            for part in (group[n::parts] for n in range(parts)):
                rest = iter(part)
                for form in cover(own, len(part)):
                    packs.append([job.but(form=form) for job in itertools.islice(rest, form.size)])
        return packs

    def _forms(self, jobs: list[Job]) -> dict[str, list[Form]]:
        firsts = {job.model: job for job in reversed(jobs)}
        found = self._pool.map([Call(Worker.forms, [job], job.program) for job in firsts.values()])
        return dict(zip(firsts, found, strict=True))

    def _sharing(self, job: Job, forms: list[Form]) -> Job:
        """With the other arms' methods at their neutral values, if compiling costs more."""
        run, best = job.run, forms[-1]
        seconds = best.step_seconds / best.size * run.steps_per_epoch * run.epochs
        is_brief = seconds < _BRIEF * best.compile_seconds
        if not (job.trace.source and is_brief and job.model in self._idle):
            return job
        own = {method.method_name() for method in run.regularizers}
        added = [m for name, m in self._idle[job.model].items() if name not in own]
        blueprint, values = run.blueprint.with_methods(run.values, added)
        shapes = [leaf.shape for leaf in jax.tree.leaves(values)]
        name = digest(description(blueprint, run.metrics), shapes)
        return job.but(shared=Shared(name, blueprint, values))


def by_kind(packs: Iterable[list[Job]]) -> list[list[list[Job]]]:
    """Grouped by what they compile for training. The test sets, which end a rhythm, are no part."""
    kinds: dict[tuple[object, ...], list[list[Job]]] = {}
    for pack in packs:
        kind = pack[0].program, pack[0].rhythm[:-1], pack[0].form or len(pack)
        kinds.setdefault(kind, []).append(pack)
    return [*kinds.values()]


def _by_steps(jobs: list[Job]) -> list[list[Job]]:
    """Runs that differ only in their stopping rules take the same steps, so one is trained."""
    packs: dict[Any, list[Job]] = {}
    for job in jobs:
        packs.setdefault(job.steps, []).append(job)
    return [*packs.values()]
