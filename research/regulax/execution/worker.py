"""What a worker does: trace blueprints, train and score packs, and write their records."""

import contextlib
import dataclasses
import functools
import importlib.metadata
import itertools
import math
import os
import platform
import subprocess
import time
from collections.abc import Callable, Sequence
from typing import Any

import jax

from regulax.devices import forms, loop
from regulax.devices.engine import Engine
from regulax.devices.forms import Form
from regulax.errors import InputError
from regulax.execution import scoring, signals, yardsticks
from regulax.execution.hosts import agreed, anywhere, check_all_met, is_leader
from regulax.execution.identity import (
    VERSIONS,
    description,
    digest,
    program_digest,
    unchanged_source,
)
from regulax.execution.jobs import Job, Options, Trace
from regulax.execution.programs import Programs
from regulax.execution.sources import PACKAGE, failure
from regulax.platforms import jit, tactics
from regulax.store import checkpoints, memos, weights
from regulax.store.folder import Folder
from regulax.store.record import Environment, Record
from regulax.training import soundness
from regulax.training.monitor import Monitor, as_lists
from regulax.training.run import Run

# Gets a run's id with a row of its history, or with the fraction of its steps that it has taken.
Tell = Callable[[str, dict[str, float] | float], object]
_PACKAGES = ("regulax", "jax", "jaxlib", "flax", "optax", "numpy")


class Worker:
    """Serves the calls of a pool, and keeps programs and data between them."""

    def __init__(
        self, folder: Folder, options: Options, mesh: tuple[int, int], tell: Tell = lambda *_: None
    ) -> None:
        self._folder, self._options, self._mesh, self._tell = folder, options, mesh, tell
        self.programs = Programs(options, mesh)
        self._forms: dict[str, list[Form]] = {}

    def examine(self, runs: list[Run]) -> Sequence[Trace | InputError]:
        """Digest the code of one blueprint's runs, and refuse methods that cannot act."""
        refusals: dict[int, InputError] = {}
        try:
            sites = runs[0].blueprint.anatomy.sites
            for index, run in enumerate(runs):
                try:
                    soundness.check_methods(runs[0].blueprint, run.regularizers, run.columns)
                except InputError as error:
                    refusals[index] = error
            if len(refusals) == len(runs):
                return [*refusals.values()]
            program, name, calls_back = program_digest(runs[0])
            soundness.check_program(program, runs[0].values, jit)
        except InputError as error:
            return [error] * len(runs)
        except Exception as error:
            return [Trace({"program": "untraceable"}, failure=failure(error))] * len(runs)
        self.programs.keep(name, program)
        is_own = description(runs[0].blueprint, runs[0].metrics) is not None
        source = unchanged_source() if is_own else ""
        trace = Trace({"program": name, **VERSIONS}, calls_back, source, sites, program.flops)
        return [refusals.get(index, trace) for index in range(len(runs))]

    def forms(self, jobs: list[Job]) -> list[Form]:
        """How to pack runs like this one. What was timed once is stored, and then stands."""
        (job,), options = jobs, self._options
        if options.pack_size:
            return [Form(options.pack_size)]
        if options.strategy == "pack" or not tactics().queues:
            return [Form(forms.most_runs(self.programs.of(job), self._mesh))]
        device = jax.local_devices()[0].device_kind
        name = f"forms-{digest(job.model, device, self._mesh, jax.__version__)}"
        folders = self._folder, *map(Folder, filter(None, [options.values]))
        stored = (memos.read(folder, name, list[Form]) for folder in folders)
        if not (found := agreed(next(filter(None, stored), self._forms.get(name)))):
            candidates = forms.candidates(self.programs.of(job), self._mesh)
            engine_for = functools.partial(self.programs.engine, jobs)
            found = agreed(forms.fastest(candidates, engine_for, self.programs.threads))
        if is_leader():
            memos.write(self._folder, name, found)
        return self._forms.setdefault(name, found)

    def do(self, work: list[Callable[[], Any]]) -> Any:
        return work[0]()

    def prepare(self, jobs: list[Job]) -> None:
        """Begin to compile for a pack, and return at once."""
        with contextlib.suppress(Exception):  # training will meet the same fault, and record it
            if threads := self.programs.threads:
                self._engine(jobs).compile_ahead(threads)

    def time(self, jobs: list[Job]) -> tuple[float, float]:
        tested = sum(map(len, jobs[0].examples.values()))
        return loop.timed(self._engine(jobs), tested)

    def score(self, jobs: list[Job]) -> None:
        """Add to the records of trained runs, from their stored weights."""
        engine = self._engine(jobs)
        for layer in loop.in_layers(jobs, engine):
            stored = engine.place([weights.load(self._folder.weights(job.id))[0] for job in layer])
            found = scoring.score(self._unscored(layer), engine, stored, self.programs.feed_of)
            for job, scores in zip(layer, found, strict=True):
                if is_leader() and (record := self._folder.read_record(job.id)):
                    self._folder.write_record(record.scored(scores))

    def _unscored(self, jobs: list[Job]) -> list[Job]:
        """Without the further test sets that every record has, so the pack stays in step."""

        def lacks(job: Job, record: Record | None, key: str) -> bool:
            one = dataclasses.replace(job, examples={}, shifts={key: job.shifts[key]})
            return not (record and one.is_served_by(record))

        records = [self._folder.read_record(job.id) for job in jobs]
        by_place = zip(*(job.shifts for job in jobs), strict=True)
        wanted = agreed([any(map(lacks, jobs, records, keys)) for keys in by_place])
        kept = (dict(itertools.compress(job.shifts.items(), wanted)) for job in jobs)
        return [dataclasses.replace(job, shifts=own) for job, own in zip(jobs, kept, strict=True)]

    def fit_yardsticks(self, jobs: list[Job]) -> None:
        for job in jobs if is_leader() else ():
            began = time.monotonic()
            try:
                outcome: dict[str, Any] = {"status": "ok", "scores": yardsticks.scores(job)}
            except (ValueError, MemoryError) as error:  # the nets' table stands without it
                outcome = {"status": "failed", **failure(error)}
            outcome["seconds"] = time.monotonic() - began
            self._folder.write_record(_record_of(job, outcome))

    def train(self, jobs: list[Job]) -> None:
        """Leave a record for each job, whatever goes wrong in its own code."""
        try:
            return self._train(jobs)
        except Exception as error:
            # In a shared program, it may be another arm's method that is refused.
            if isinstance(error, OSError if jobs[0].shared else InputError | OSError):
                raise
            check_all_met(error)
            if len(jobs) == 1 and not (jobs[0].form or jobs[0].shared):
                return record_loss(self._folder, jobs[0], {"status": "failed", **failure(error)})
        # Either the pack is too large for the device, or one run took the others with it.
        jobs = [job.but(form=None, shared=job.shared if len(jobs) > 1 else None) for job in jobs]
        for half in filter(None, (jobs[: len(jobs) // 2], jobs[len(jobs) // 2 :])):
            self.train(half)
        return None

    def _train(self, jobs: list[Job]) -> None:
        engine, runs, ids = self._engine(jobs), [j.run for j in jobs], [job.id for job in jobs]
        engine.wait_until_compiled()
        began = saved = told = time.monotonic()
        rows = dict.fromkeys(ids, 0)  # of each history, that have been told

        def pause(position: loop.Position) -> None:
            nonlocal saved, told
            now = time.monotonic()
            for job, monitor in zip(jobs, position.monitors, strict=True):
                history = monitor.notes.history
                while job.is_watched and rows[job.id] < len(history["epoch"]):
                    self._tell(job.id, {name: own[rows[job.id]] for name, own in history.items()})
                    rows[job.id] += 1
            # A long run saves its end too, so that a kill while it is scored repeats no step.
            due = now - (began if position.finished else saved) >= self._options.checkpoint_seconds
            stop, due = anywhere(signals.stop_requested.is_set(), due)
            if stop or due:
                self._save(ids, position, engine)
                saved = time.monotonic()
            if stop:
                raise signals.Interrupted
            if now - told >= 1:
                told, steps = now, runs[0].steps_per_epoch * runs[0].epochs
                self._tell(ids[0], position.step / steps)

        earlier = self._folder.read_few(ids) if is_leader() else []
        position = self._restore(jobs, engine)
        is_riding = len(jobs) > len(engine.runs)
        if is_riding and not position and agreed(ids[0] in checkpoints.saved_steps(self._folder)):
            for job in jobs:  # so that one bad checkpoint does not cost the others theirs
                self.train([job])
            return
        position = position or loop.start(runs, engine)
        loop.train(position, engine, pause, not self._options.checkpoint_seconds)
        position.collect(engine)
        found: list[tuple[dict[str, Any], Any]] = []
        for layer, kept in zip(loop.in_layers(jobs, engine), position.kept, strict=True):
            scores, measures = [dict[str, Any]() for _ in layer], {}
            if kept:
                scores = scoring.score(layer, engine, kept, self.programs.feed_of)
                measures = engine.fetch(engine.measure(kept, every_epoch=False))
            found += ((own, loop.member(measures, index)) for index, own in enumerate(scores))
        seconds = (time.monotonic() - began) / len(jobs)
        if is_leader():
            records = zip(earlier, self._folder.read_few(ids), strict=True)
            ended = zip(jobs, position.monitors, found, records, strict=True)
            for job, monitor, own, (before, now) in ended:
                # If another command took the run over, choices may already rest on its record.
                is_done = now and now != before and now.status == "ok" and job.is_served_by(now)
                if not is_done:
                    self._record(job, monitor, *own, seconds, now)
            checkpoints.discard(self._folder, ids)

    def _record(
        self,
        job: Job,
        monitor: Monitor,
        scores: dict[str, Any],
        measures: Any,
        seconds: float,
        earlier: Record | None,
    ) -> None:
        folder, notes = self._folder, monitor.notes
        epochs = int(notes.history["epoch"][-1])
        fields: dict[str, Any] = {"history": notes.history, "rulings": notes.rulings}
        fields |= {"epochs_trained": epochs, "seconds": seconds}
        # In a shared program, every arm takes the time of all arms' methods.
        fields["training_seconds"] = None if job.shared else notes.seconds
        step, prediction = job.trace.flops
        fields |= {"flops": step * job.run.steps_per_epoch * epochs, "prediction_flops": prediction}
        losses = [scores[part].loss for part in ("train", "validation") if part in scores]
        if monitor.kept is None or notes.ended == "diverged" or not all(map(math.isfinite, losses)):
            lost = {"status": "diverged", "error": f"not finite by epoch {epochs}"}
            return record_loss(folder, job, fields | lost)
        if monitor.crossed and monitor.crossed.finite.all():
            scores["crossed"] = scoring.scores(job, "crossed", job.run.validation, monitor.crossed)
        measures = notes.measures | {name: as_lists(array) for name, array in measures.items()}
        fields |= {"chosen_epoch": notes.chosen_epoch, "measures": measures, "scores": scores}
        record = _record_of(job, fields | {"status": "ok"})
        if earlier and earlier.train and earlier.train.loss == scores["train"].loss:
            record = record.scored(earlier.scores)  # it came to the same weights again

        # Weights that are there already must be those of the record, and so are always replaced.
        holders = folder.with_weights({*(job.rivals or ()), job.id})
        merits = map(job.metric.merit, filter(None, map(folder.read_record, holders)))
        is_best = job.rivals is not None and all(job.metric.merit(record) > best for best in merits)
        if is_best or job.id in holders:
            about = job.data.about | {"offsets": scores["train"].offsets}
            weights.save(folder.weights(job.id), monitor.kept, job.run, about)
        folder.write_record(record)  # it comes last: once it stands, the run is done
        return None

    def _save(self, ids: list[str], position: loop.Position, engine: Engine) -> None:
        states = engine.fetch(position.state)
        position.collect(engine)
        if is_leader():
            paths = [self._folder.checkpoint(run, position.step) for run in ids]
            own = [loop.member(states, index % len(engine.runs)) for index in range(len(ids))]
            checkpoints.save(paths, own, position.monitors)
            checkpoints.discard(self._folder, ids, before=position.step)

    def _restore(self, jobs: list[Job], engine: Engine) -> loop.Position | None:
        """The latest step that all runs have saved. A damaged one is skipped."""
        saved, like = checkpoints.saved_steps(self._folder), engine.program.state
        steps = [set(saved.get(job.id, ())) for job in jobs]
        for step in agreed(sorted(set.intersection(*steps), reverse=True)):
            loaded = []
            with contextlib.suppress(InputError):
                for job in jobs:
                    loaded.append(
                        checkpoints.load(self._folder.checkpoint(job.id, step), job.run, like)
                    )
            if not anywhere(len(loaded) < len(jobs))[0]:
                states, monitors = map(list, zip(*loaded, strict=True))
                return loop.resume(step, states, monitors, engine)
        return None

    def _engine(self, jobs: list[Job]) -> Engine:
        is_one_run = not jobs[0].form and all(job.steps == jobs[0].steps for job in jobs)
        return self.programs.engine(jobs[:1] if is_one_run else jobs)


def record_loss(folder: Folder, job: Job, outcome: dict[str, Any], trained: bool = True) -> None:
    """Record a run that failed or diverged, unless it has ended well before."""
    earlier = folder.read_record(job.id)
    if earlier is None or earlier.status != "ok":
        if is_leader():
            folder.write_record(_record_of(job, outcome, trained))
    elif not job.is_served_by(earlier):
        raise InputError(
            f"Arm {job.label!r} was trained again to be scored, and {outcome['status']}: "
            f"{outcome['error']}. Its record is kept."
        )


def _record_of(job: Job, outcome: dict[str, Any], trained: bool = True) -> Record:
    device = jax.local_devices()[0] if trained else None
    on_accelerator = device and device.platform != "cpu"
    threads = os.environ.get("PJRT_NPROC") if device and not on_accelerator else None
    environment = Environment(
        device=f"{device.device_kind} ({platform.machine()})" if device else "none",
        precision=job.run.blueprint.precision,
        products=(jax.default_matmul_precision.value or "default") if on_accelerator else None,
        threads=int(threads) if threads else None,
        form=str(job.form) + ", with other arms" * bool(job.shared) if job.form else None,
        **_installation(),
    )
    about = {"settings": job.settings, "identity": job.identity, "environment": environment}
    return Record.model_validate({"id": job.id, "seed": job.run.seed} | about | outcome)


@functools.cache
def _installation() -> dict[str, Any]:
    """Versions, and the commit of the checkout that regulax runs from, if it does."""
    versions = {name: importlib.metadata.version(name) for name in _PACKAGES}
    command = ["git", "-C", str(PACKAGE), "describe", "--always", "--dirty", "--exclude=*"]
    commit = None
    if (PACKAGE.parents[1] / ".git").exists():
        with contextlib.suppress(OSError):
            commit = subprocess.run(command, capture_output=True, text=True).stdout.strip() or None
    return {"versions": {"python": platform.python_version(), **versions}, "commit": commit}
