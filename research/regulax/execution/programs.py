"""What a worker keeps between calls: traced programs, their compiled forms, and the data."""

import functools
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import jax
import loky

from regulax.devices.compiled import Compiled
from regulax.devices.engine import Engine
from regulax.devices.forms import Form
from regulax.devices.mesh import Devices, Feed
from regulax.errors import InputError
from regulax.execution.identity import VERSIONS, program_digest, unchanged_source
from regulax.execution.jobs import Job, Options
from regulax.platforms import tactics
from regulax.training.program import Program

_KEPT = 32  # programs; compiled code is large, and the cache on disk has the rest
_COMPILING_THREADS = 8


class Programs:
    def __init__(self, options: Options, mesh: tuple[int, int]) -> None:
        self._options, self._mesh = options, mesh
        self._traced: dict[tuple[str, bool], Program] = {}  # by name, and whether by patches
        self._compiled = functools.lru_cache(_KEPT)(Compiled)
        self._feed: Feed | None = None

    @functools.cached_property
    def threads(self) -> ThreadPoolExecutor | None:
        """To compile on. A CPU worker has no core to spare, and hosts must compile in step."""
        if not tactics().queues or jax.process_count() > 1:
            return None
        return ThreadPoolExecutor(min(_COMPILING_THREADS, loky.cpu_count()), "compiling")

    def close(self) -> None:
        if threads := vars(self).get("threads"):
            threads.shutdown(cancel_futures=True)

    def keep(self, name: str, program: Program) -> None:
        """A trace for the CPU serves only there."""
        if program.tactics == tactics():
            self._kept((name, False), program)

    def of(self, job: Job, patches: bool = False) -> Program:
        """The program that the job shares, or else the one that its identity names."""
        if (key := (job.program, patches)) not in self._traced:
            self._verify(job)
        if (program := self._traced.get(key)) is None:
            run, how = job.shared or job.run, tactics()._replace(patches=patches)
            program = Program(run.blueprint, run.values, job.run.metrics, how)
        return self._kept(key, program)

    def engine(self, jobs: list[Job], form: Form | None = None) -> Engine:
        """It holds nothing on the device until it is used."""
        first, form = jobs[0], form or jobs[0].form or Form(len(jobs) + -len(jobs) % self._mesh[0])
        program = self.of(first, form.patches)
        compiled = self._compiled(program, form.size, self._options.strategy, self._devices)
        if self._feed is None or self._feed.file != first.data.path:
            self._feed = self.feed_of(first.data.path)
        values = [(job.shared or job.run).values for job in jobs]
        return Engine(compiled, self._feed, [job.run for job in jobs], values)

    def feed_of(self, path: Path) -> Feed:
        return Feed(path, self._devices, self._options.stream)

    def _verify(self, job: Job) -> None:
        if job.trace.source and job.trace.source == unchanged_source():
            return
        program, traced, _ = program_digest(job.run)
        if {"program": traced, **VERSIONS} != job.trace.digests:
            raise InputError(
                "The study's code changed while it ran, or it draws random numbers when it is "
                "imported or traced. Run the command again; finished runs are kept."
            )
        self.keep(job.identity["program"], program)

    def _kept(self, key: tuple[str, bool], program: Program) -> Program:
        self._traced[key] = program = self._traced.pop(key, program)
        if len(self._traced) > _KEPT:
            del self._traced[next(iter(self._traced))]
        return program

    @functools.cached_property
    def _devices(self) -> Devices:
        return Devices(self._mesh)
