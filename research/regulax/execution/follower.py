"""A host other than the first: it makes the calls that the leader makes, and writes no record."""

import contextlib
import dataclasses

from regulax.execution import signals
from regulax.execution.compilation import use_cache
from regulax.execution.datasets import Datasets
from regulax.execution.hosts import agreed
from regulax.execution.machine import survey
from regulax.execution.options import Options
from regulax.execution.worker import Worker
from regulax.store.folder import Folder
from regulax.study.spec import Spec
from regulax.study.study import Study


def follow(study: Study, folder: Folder, options: Options) -> None:
    use_cache()
    datasets = Datasets(progress=False)
    specs = [Spec.of(s, study.training, arm) for s in study.settings for arm in study.rows.values()]
    # Each host reads the data from its own cache.
    sources = {source.fingerprint: source for source in (datasets.source(s.data) for s in specs)}
    worker = Worker(folder, options, survey(options, 1).mesh)
    with signals.deferred():
        while call := agreed(None):
            method, jobs = call
            own = [dataclasses.replace(j, source=sources[j.source.fingerprint]) for j in jobs]
            # The leader is interrupted at the same step, and then ends the study.
            with contextlib.suppress(signals.Interrupted):
                getattr(worker, method)(own)
