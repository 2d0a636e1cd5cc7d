"""From arms and seeds to jobs, each with its identity."""

import dataclasses
import functools
import itertools
from collections.abc import Hashable, Sequence
from dataclasses import dataclass

import jax
import numpy as np

from regulax.config.forms import to_form
from regulax.data import Data, Part, copied_test
from regulax.errors import InputError
from regulax.execution.datasets import Datasets
from regulax.execution.identity import STEM_VERSION, digest, examples_digest, local_code_digest
from regulax.execution.jobs import Job, Trace
from regulax.execution.pool import Call, WorkerPool
from regulax.execution.stems import Cached, cached
from regulax.execution.worker import Worker
from regulax.models.pretrained import Pretrained
from regulax.store.folder import Folder
from regulax.store.manifest import MetricEntry
from regulax.study.study import Spec, Study
from regulax.training.blueprint import Blueprint, RunValues
from regulax.training.metrics import Metric
from regulax.training.run import Run
from regulax.training.stopping import replay

_MEASURED = 1000


@dataclass(frozen=True)
class Request:
    """A spec without ranges, and a seed. Only a reported run is refitted or tested."""

    label: str
    spec: Spec
    seed: int
    fold: int | None
    reported: bool
    metric: Metric
    metric_entry: MetricEntry


class Planner:
    def __init__(
        self, study: Study, datasets: Datasets, pool: WorkerPool, folder: Folder, test: bool
    ) -> None:
        self._study, self._datasets, self._pool = study, datasets, pool
        self._folder, self._test = folder, test
        self._blueprints: list[Blueprint] = []  # a user's model or method need not be hashable
        self._traces: dict[Hashable, Trace | InputError] = {}
        self._rules: dict[str, dict[Hashable, object]] = {}
        self._local_code = functools.cache(local_code_digest)

    def jobs(self, groups: Sequence[Sequence[Request]], strict: bool = True) -> list[list[Job]]:
        """A request that cannot be trained raises `InputError` or, unless `strict`, gets no job."""
        stems = [[self._stem(request) for request in group] for group in groups]
        runs = [[*map(self._run, *own)] for own in zip(groups, stems, strict=True)]
        keys = [[self._key(run) for run in group] for group in runs]
        # All are traced together, so that every worker has some.
        new: dict[int, dict[Hashable, Run]] = {}
        for key, run in zip(itertools.chain(*keys), itertools.chain(*runs), strict=True):
            if key not in self._traces:
                new.setdefault(key[0], {}).setdefault(key, run)
        examined = self._pool.map([Call(Worker.examine, [*own.values()]) for own in new.values()])
        for own, traces in zip(new.values(), examined, strict=True):
            self._traces.update(zip(own, traces, strict=True))

        found: list[list[Job]] = [[] for _ in groups]
        for jobs, *columns in zip(found, groups, stems, runs, keys, strict=True):
            for request, stem, run, key in zip(*columns, strict=True):
                if isinstance(trace := self._traces[key], Trace):
                    jobs.append(self._job(request, stem, run, trace, key[1]))
                elif strict:
                    raise InputError(f"Arm {request.label!r}: {trace}")
        return found

    def _place(self, request: Request) -> tuple[Data, int, int | None, bool]:
        refit = request.reported and self._study.refit and self._test
        return request.spec.data, request.seed, request.fold, refit

    def _stem(self, request: Request) -> Cached | None:
        """The cached outputs that it can train on, if its model has a frozen stem."""
        spec, dataset = request.spec, self._datasets.load(request.spec.data)
        if not isinstance(spec.model, Pretrained):
            return None
        (model := self._datasets.pinned(spec.model)).output_shape(dataset.shape)  # a check
        rows = self._datasets.split(*self._place(request)).train.rows
        return cached(dataset, model, spec.methods, rows)

    def _run(self, request: Request, stem: Cached | None) -> Run:
        spec, seed, training = request.spec, request.seed, request.spec.training
        dataset, task = self._datasets.load(spec.data), self._datasets.task(spec.data)
        parts, methods = self._datasets.split(*self._place(request)), spec.methods
        if stem:
            methods = tuple(method for method in methods if not method.views())
            stored = stem.model.output_shape(dataset.shape), "float32"
            blueprint, leaves = Blueprint.of(stem.model, training, methods, task, *stored, True)
            scaling = 1.0, np.zeros(1), np.ones(1)
        else:
            stored = dataset.shape, dataset.inputs.dtype.name
            blueprint, leaves = Blueprint.of(spec.model, training, methods, task, *stored)
            scaling = dataset.scale, *self._datasets.moments(*self._place(request))
        measures = {**self._study.measure_map, **self._datasets.measures(spec.data)}
        if measures and request.reported:
            measured = min(_MEASURED, len(parts.validation or parts.train))
            blueprint = dataclasses.replace(blueprint, measures=measures, measured=measured)
        if len(parts.train) < training.batch_size:
            blueprint = dataclasses.replace(blueprint, batch_size=len(parts.train))
        sizes = len(parts.train), training.epochs
        values = RunValues.of(seed, *sizes, *scaling, leaves)
        # Nothing reads a trial's history but a stopping rule, and most runs are trials.
        watched = request.reported or any(method.has("stopping") for method in spec.methods)
        return Run(
            *blueprint.with_labels(values, parts.train.labels),
            methods,
            training.order,
            training.evaluate_every if watched else training.epochs,
            training.train_sample,
            parts.train,
            parts.validation,
            dataset.groups_of(parts.validation.rows),
            request.metric,
            stem.offsets(spec.methods, len(dataset.labels)) if stem else {},
        )

    def _key(self, run: Run) -> tuple[int, str, tuple[str, ...]]:
        """Runs with the same key pass the same checks, and have the same code and rules."""
        if run.blueprint not in self._blueprints:
            self._blueprints.append(run.blueprint)
        # Rules of one study may be written alike, and still differ in a class or a function.
        written = digest(to_form(run.stoppers))
        held = jax.tree.leaves([(type(rule), vars(rule)) for rule in run.stoppers])
        code = tuple(id(item) for item in held if not isinstance(item, int | float | str))
        (alike := self._rules.setdefault(written, {})).setdefault(code, held)
        rules = digest(written, [*alike].index(code))
        return self._blueprints.index(run.blueprint), rules, run.columns

    def _job(
        self, request: Request, stem: Cached | None, run: Run, trace: Trace, rules: str
    ) -> Job:
        data, settings = self._datasets.file(request.spec.data, stem), request.spec.as_forms()
        examples_of = functools.partial(examples_digest, self._datasets.load(request.spec.data))
        held_out = examples_of(run.validation)
        views = stem and stem.views, [*run.views.values()]
        on_host = run.order, run.evaluate_every, run.train_sample, views
        identity = trace.digests | {
            "data": digest(data.about, examples_of(run.train), held_out),
            "values": digest(on_host, *jax.tree.leaves(run.values)),
        }
        if isinstance(model := run.blueprint.model, Pretrained):
            identity["pretrained"] = digest(to_form(model.architecture), model.cut, STEM_VERSION)
        if trace.calls_back or trace.failure:
            unseen = trace.calls_back and (self._local_code(), request.label)
            identity["program"] = digest(identity["program"], settings, unseen)
        # A stored run counts if the rules, as they are now, decide as they did. Else try the next.
        metric = request.metric_entry
        for edition in itertools.count():
            watched = bool(run.stoppers and metric.version) and metric.key
            identity["stopping"] = digest(rules, watched, edition)
            if not run.stoppers or self._decides_alike(run, digest(identity)):
                break
        tests = self._tests(request)
        keys = {name: examples_of(part) for name, part in tests.items()}
        examples = {keys[name]: part for name, part in tests.items()}
        about = identity, trace, settings, metric
        return Job(digest(identity), request.label, run, data, *about, held_out, keys, examples)

    def _decides_alike(self, run: Run, stored: str) -> bool:
        record = self._folder.read_record(stored)
        if record is None or record.status == "failed":
            return True
        try:
            seen = record.rulings
            return bool(
                seen and replay(run.stoppers, run.metric, record.history, seen) == seen.decisions
            )
        except Exception:  # training will meet the same fault, and record it
            return False

    def _tests(self, request: Request) -> dict[str, Part]:
        data = request.spec.data
        if not (request.reported and self._test):
            return {}
        tests = {"test": self._datasets.split(data, request.seed, request.fold, False).test}
        if copied := copied_test(self._datasets.load(data), data):
            both = zip(vars(tests["test"]).values(), vars(copied).values(), strict=True)
            tests["with_copies"] = Part(*map(np.concatenate, both))
        return tests if tests["test"] else {}
