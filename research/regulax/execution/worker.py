"""What a worker does: trace blueprints, train packs and write their records."""

import functools
import time
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

import jax

from regulax.errors import InputError
from regulax.execution import keeping, signals
from regulax.execution.checkpoints import Checkpoints, discard
from regulax.execution.engine import Compiled, PackEngine
from regulax.execution.environment import environment
from regulax.execution.failure import failure
from regulax.execution.feed import Feed
from regulax.execution.hosts import anywhere, is_leader
from regulax.execution.identity import host_digests, program_digest
from regulax.execution.job import Findings, Job, Source
from regulax.execution.machine import device_memory
from regulax.execution.mesh import Devices
from regulax.execution.options import Options
from regulax.execution.timing import measure_pack
from regulax.store.claims import Claims
from regulax.store.folder import Folder
from regulax.store.record import Record
from regulax.training import loop, soundness
from regulax.training.blueprint import Blueprint
from regulax.training.program import Program
from regulax.training.run import Run

_KEPT_PROGRAMS = 12  # compiled code is large, and the cache on disk has the rest


class Worker:
    """It keeps programs and data between calls."""

    def __init__(self, folder: Folder, options: Options, mesh: tuple[int, int]) -> None:
        self._folder, self._options, self._mesh = folder, options, mesh
        self._programs: dict[str, Program] = {}
        self._compiled = functools.lru_cache(_KEPT_PROGRAMS)(self._compile)
        self._feed: tuple[Path, Feed] | None = None

    def examine(self, runs: list[Run]) -> Sequence[Findings | InputError]:
        """For runs of one blueprint: refuse methods that cannot act, and digest the code."""
        blueprint = runs[0].blueprint
        try:
            sites = blueprint.sites
            refusals = [_refusal(blueprint, run) for run in runs]
            if all(refusals):
                return list(filter(None, refusals))
            name, program = self._trace(runs[0])
            soundness.check_program(program, runs[0].values)
        except InputError as error:
            return [error] * len(runs)
        except Exception as error:
            return [Findings({"program": "untraceable"}, **failure(error))] * len(runs)
        held = sum(leaf.size for leaf in jax.tree.leaves(program.state))
        active = max(blueprint.batch_size, 256) * program.activations
        needs = (4 * (3 * held + 4 * active), device_memory())
        return [
            refusal or Findings({"program": name, **host_digests(run)}, *needs, sites)
            for run, refusal in zip(runs, refusals, strict=True)
        ]

    def train(self, jobs: list[Job]) -> None:
        """Leave a record for each job, whatever goes wrong in its own code."""
        try:
            self._train(jobs)
        except (InputError, OSError):
            raise
        except Exception as error:
            if len(jobs) == 1:
                self._write(jobs[0], {"status": "failed", **failure(error)})
                return
        else:
            return
        # Either the pack is too large for the device, or one run took the others with it.
        self.train(jobs[: len(jobs) // 2])
        self.train(jobs[len(jobs) // 2 :])

    def time(self, jobs: list[Job]) -> tuple[float, float]:
        """Seconds to compile a pack, and then to train it, from timing a little of it."""
        engine = self._engine(jobs)
        return measure_pack([job.run for job in jobs], engine, engine.scans)

    def _train(self, jobs: list[Job]) -> None:
        began, engine = time.monotonic(), self._engine(jobs)
        runs = [job.run for job in jobs]
        checkpoints = Checkpoints(self._folder, [job.id for job in jobs], engine)
        like = self._program(jobs[0]).state
        position = checkpoints.restore(runs, like) or loop.start(runs, engine)
        loop.train(position, engine, self._pauser(jobs, checkpoints))
        outcomes = loop.score(position, engine, jobs[0].source.fingerprint)
        seconds = (time.monotonic() - began) / len(jobs)
        for job, outcome, monitor in zip(jobs, outcomes, position.monitors, strict=True):
            self._write(job, outcome | {"seconds": seconds}, monitor.kept)
        discard(self._folder, [job.id for job in jobs])

    def _pauser(self, jobs: list[Job], checkpoints: Checkpoints) -> Callable[[loop.Position], None]:
        steps = jobs[0].run.steps_per_epoch * jobs[0].run.epochs
        began = saved = told = time.monotonic()

        def pause(position: loop.Position) -> None:
            nonlocal saved, told
            now = time.monotonic()
            due = now - saved >= self._options.checkpoint_seconds
            # A long run saves its end too, so that a kill while it is scored repeats no step.
            due |= position.finished and now - began >= self._options.checkpoint_seconds
            stop, due = anywhere(signals.stop_requested.is_set(), due)
            if stop or due:
                checkpoints.save(position)
                saved = time.monotonic()
            if stop:
                raise signals.Interrupted
            if now - told >= 1 and is_leader():
                told = now
                Claims(self._folder).tell(jobs[0].id, position.step / steps)

        return pause

    def _write(self, job: Job, outcome: dict[str, Any], weights: Any = None) -> None:
        record = record_of(job, outcome, trained=True)
        earlier = self._folder.read_record(job.id)
        if record.status != "ok" and earlier and earlier.status == "ok":
            return  # it was trained again only for its weights
        # The record comes last: once it stands, the run is done.
        keeping.offer(self._folder, job, record, weights)
        if is_leader():
            self._folder.write_record(record)

    def _trace(self, run: Run) -> tuple[str, Program]:
        program = Program(run.blueprint, run.values)
        name = program_digest(program)
        self._programs[name] = program = self._programs.pop(name, program)
        if len(self._programs) > _KEPT_PROGRAMS:
            del self._programs[next(iter(self._programs))]
        return name, program

    def _program(self, job: Job) -> Program:
        """The program that the job's identity names, and never another."""
        wanted = job.findings.digests
        name = wanted["program"] if wanted["program"] in self._programs else self._trace(job.run)[0]
        if {"program": name, **host_digests(job.run)} != wanted:
            raise InputError(
                "The study's code changed while it ran, or it draws random numbers when it is "
                "imported or traced. Run the command again; finished runs are kept."
            )
        return self._programs[name]

    def _engine(self, jobs: list[Job]) -> PackEngine:
        size = len(jobs) + -len(jobs) % self._mesh[0]
        compiled = self._compiled(self._program(jobs[0]), size)
        return PackEngine(compiled, self._feeding(jobs[0].source), [j.run.values for j in jobs])

    def _compile(self, program: Program, size: int) -> Compiled:
        strategy = self._options.strategy
        # On CPU, XLA's convolutions are several times slower inside a loop.
        looped = strategy == "auto" and program.convolves and jax.default_backend() == "cpu"
        looped |= jax.debug_nans.value  # within a scan, JAX cannot say where a NaN arose
        return Compiled(program, size, not (looped or strategy == "steps"), self._devices)

    @functools.cached_property
    def _devices(self) -> Devices:
        return Devices(self._mesh)

    def _feeding(self, source: Source) -> Feed:
        if self._feed is None or self._feed[0] != source.file:
            self._feed = None  # frees the device before the next data set arrives
            large = source.file.stat().st_size > device_memory() / 4
            stream = large if self._options.stream is None else self._options.stream
            self._feed = source.file, Feed(source.file, self._devices.everywhere, stream)
        return self._feed[1]


def _refusal(blueprint: Blueprint, run: Run) -> InputError | None:
    try:
        soundness.check_methods(blueprint, run.regularizers, run.columns)
    except InputError as error:
        return error
    return None


def record_of(job: Job, outcome: dict[str, Any], trained: bool) -> Record:
    return Record(
        id=job.id,
        seed=job.run.seed,
        settings=job.settings,
        identity=job.identity,
        environment=environment(job.run.blueprint.network.precision, trained),
        **outcome,
    )


_worker: Worker | None = None


def call(setup: tuple[Any, ...], method: str, *arguments: Any) -> Any:
    """The entry point in a worker process, which serves one command."""
    global _worker
    _worker = _worker or Worker(*setup)
    return getattr(_worker, method)(*arguments)
