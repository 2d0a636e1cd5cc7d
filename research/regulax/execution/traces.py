"""Having runs traced, unless an earlier command traced the same with the same code."""

import functools
import os
import sys
from collections.abc import Sequence
from pathlib import Path

import jax

from regulax.errors import InputError
from regulax.execution.identity import description, digest, source_digest, unchanged_source
from regulax.execution.jobs import Trace
from regulax.execution.machine import jax_settings
from regulax.execution.pool import Call, WorkerPool
from regulax.execution.sources import PACKAGE, local_modules
from regulax.execution.worker import Worker
from regulax.store import memos
from regulax.store.folder import Folder
from regulax.training.run import Run

_MEMO = "traces"


class Traces:
    """A user's code may read anything, so only programs made of regulax's own are remembered."""

    def __init__(self, folder: Folder, pool: WorkerPool) -> None:
        self._folder, self._pool = folder, pool
        # Workers load regulax from its files, while in this process it may have been patched.
        self._source = unchanged_source() if pool.machine.workers else ""
        self._earlier: dict[str, Trace] = memos.read(folder, _MEMO, dict[str, Trace]) or {}
        self._used: dict[str, Trace] = {}

    def of(self, groups: list[list[Run]]) -> list[Sequence[Trace | InputError]]:
        """The runs of a group have one blueprint. All are traced together, so all workers help."""
        names = [[*map(self._name, runs)] for runs in groups]
        new = [n for n, own in enumerate(names) if not self._earlier.keys() >= {*own}]
        examined = self._pool.map([Call(Worker.examine, groups[n]) for n in new])
        traced = dict(zip(new, examined, strict=True))
        found = [traced.get(n) or [self._earlier[k] for k in own] for n, own in enumerate(names)]
        for own, traces in zip(names, found, strict=True):
            for name, trace in zip(own, traces, strict=True):
                if name and isinstance(trace, Trace) and trace.source == self._source:
                    self._used[name] = trace
        return found

    def remember(self) -> None:
        if self._used.keys() - self._earlier.keys():
            memos.write(self._folder, _MEMO, self._used)

    def _name(self, run: Run) -> str:
        """The digest of all that tracing and checking the run depend on, or none."""
        parts = self._source and description(run.blueprint, run.metrics, run.regularizers)
        shapes = [f"{leaf.dtype}{leaf.shape}" for leaf in jax.tree.leaves(run.values)]
        return digest(self._installation, parts, shapes, run.columns) if parts else ""

    @functools.cached_property
    def _installation(self) -> str:
        packages = sorted(info.name for path in sys.path for info in Path(path).glob("*.dist-info"))
        variables = {
            name: own for name, own in os.environ.items() if name.startswith(("JAX", "FLAX"))
        }
        local = source_digest({f for f in local_modules().values() if PACKAGE not in f.parents})
        return digest(self._source, local, packages, variables, jax_settings())
