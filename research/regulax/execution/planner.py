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
from regulax.execution.pool import WorkerPool
from regulax.execution.shifts import Shifts, Sources
from regulax.execution.stems import Cached, cached
from regulax.execution.traces import Traces
from regulax.models.pretrained import Pretrained
from regulax.store.folder import Folder
from regulax.store.manifest import MetricEntry
from regulax.study.study import Spec, Study
from regulax.training.blueprint import Blueprint, RunValues
from regulax.training.metrics import AUC, R2, Metric
from regulax.training.run import Run
from regulax.training.stopping import replay
from regulax.wording import counted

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
    leans: bool
    shifts: Sources = ()


class StoppingIdentity:
    """The part of a run's identity that stands for its stopping rules.

    They run on the host, so no trace shows an edit to their code. A stored run therefore counts if
    the rules, asked again about its history, decide as they did. If not, they are a new edition.
    """

    def __init__(self, folder: Folder) -> None:
        self._folder = folder
        self._variants: dict[str, dict[tuple[int, ...], object]] = {}  # by how they are written

    def name(self, run: Run) -> str:
        """A name that also tells apart rules that are written alike and hold other code."""
        written = digest(to_form(run.stoppers))
        held = jax.tree.leaves([(type(rule), vars(rule)) for rule in run.stoppers])
        code = tuple(id(item) for item in held if not isinstance(item, int | float | str))
        variants = self._variants.setdefault(written, {})
        variants.setdefault(code, held)  # kept alive, so that no other object gets those ids
        return digest(written, [*variants].index(code))

    def added_to(self, identity: dict[str, str], run: Run, metric: MetricEntry) -> dict[str, str]:
        """The whole identity, with the first edition that no stored run contradicts."""
        name, watched = self.name(run), bool(run.stoppers and metric.version) and metric.key
        editions = (identity | {"stopping": digest(name, watched, n)} for n in itertools.count())
        return next(whole for whole in editions if self._decides_alike(run, digest(whole)))

    def _decides_alike(self, run: Run, stored: str) -> bool:
        record = self._folder.read_record(stored, again=False) if run.stoppers else None
        if record is None or record.status == "failed":
            return True
        if (seen := record.rulings) is None:
            return False
        try:
            return replay(run.stoppers, run.metric, record.history, seen) == seen.decisions
        except Exception:  # training will meet the same fault, and record it
            return False


class Planner:
    def __init__(
        self, study: Study, datasets: Datasets, pool: WorkerPool, folder: Folder, test: bool
    ) -> None:
        self._study, self._datasets, self.tracer = study, datasets, Traces(folder, pool)
        self._stopping, self._test = StoppingIdentity(folder), test
        self._blueprints: list[Blueprint] = []  # a user's model or method need not be hashable
        self._traces: dict[Hashable, Trace | InputError] = {}
        self.shifts = Shifts(datasets)
        self._local_code = functools.cache(local_code_digest)

    def jobs(self, groups: Sequence[Sequence[Request]], strict: bool = True) -> list[list[Job]]:
        """Each group's jobs. What cannot be trained raises or, unless `strict`, gets no job."""
        planned = []
        new: dict[Hashable, dict[Hashable, Run]] = {}  # by program
        stems = [[self._stem(request) for request in group] for group in groups]
        for number, group in enumerate(groups):
            for request, stem in zip(group, stems[number], strict=True):
                key = self._key(run := self._run(request, stem))
                planned.append((number, request, stem, run, key))
                if key not in self._traces:
                    new.setdefault((key[0], run.leans), {}).setdefault(key, run)
        examined = self.tracer.of([[*runs.values()] for runs in new.values()])
        for keys, traces in zip(new.values(), examined, strict=True):
            self._traces.update(zip(keys, traces, strict=True))

        jobs: list[list[Job]] = [[] for _ in groups]
        for number, request, stem, run, key in planned:
            if isinstance(trace := self._traces[key], Trace):
                jobs[number].append(self._job(request, stem, run, trace))
            elif strict:
                raise InputError(f"Arm {request.label!r}: {trace}")
        return jobs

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
            shape, dtype = stem.model.output_shape(dataset.shape), "float32"
            scale, mean, deviation = 1.0, np.zeros(1), np.ones(1)
        else:
            shape, dtype = dataset.shape, dataset.inputs.dtype.name
            scale, (mean, deviation) = dataset.scale, self._datasets.moments(*self._place(request))
        model = stem.model if stem else spec.model
        blueprint, leaves = Blueprint.of(model, training, methods, task, shape, dtype, bool(stem))
        measures = {**self._study.measure_map, **self._datasets.measures(spec.data)}
        if measures and request.reported:
            measured = min(_MEASURED, len(parts.validation or parts.train))
            blueprint = dataclasses.replace(blueprint, measures=measures, measured=measured)
        if (examples := len(parts.train)) < training.batch_size:
            # No slice grows, and the last is filled up like any last batch.
            slices = -(-examples * training.accumulate // training.batch_size)
            size = -(-examples // slices) * slices
            blueprint = dataclasses.replace(blueprint, batch_size=size, slices=slices)
        values = RunValues.of(seed, examples, training.epochs, scale, mean, deviation, leaves)
        tested = [parts.test] * (request.reported and self._test)
        _check_defined(request.metric, [parts.validation, *tested])
        values = values._replace(fitted=task.fit(parts.train.labels, request.leans))
        blueprint, values = blueprint.with_labels(values, parts.train.labels)
        columns, encoding = (
            self._datasets.encoded(*self._place(request)) if dataset.columns else ((), None)
        )
        if encoding:
            blueprint, values = blueprint.with_encoding(values, encoding)
        # Nothing reads a trial's history but a stopping rule, and most runs are trials.
        watched = request.reported or any(method.has("stopping") for method in spec.methods)
        return Run(
            blueprint=blueprint,
            values=values,
            regularizers=methods,
            order=training.order,
            evaluate_every=training.evaluate_every if watched else training.epochs,
            train_sample=training.train_sample,
            train=parts.train,
            validation=parts.validation,
            validation_groups=dataset.groups_of(parts.validation.rows),
            metric=request.metric,
            views=stem.offsets(spec.methods, len(dataset.labels)) if stem else {},
            columns_fitted=columns,
            leans=request.leans,
        )

    def _key(self, run: Run) -> tuple[int, str, tuple[str, ...], bool]:
        """Runs with the same key pass the same checks, and have the same code and rules."""
        if run.blueprint not in self._blueprints:
            self._blueprints.append(run.blueprint)
        number = self._blueprints.index(run.blueprint)
        return number, self._stopping.name(run), run.columns, run.leans

    def _job(self, request: Request, stem: Cached | None, run: Run, trace: Trace) -> Job:
        dataset, settings = self._datasets.load(request.spec.data), request.spec.as_forms()
        data = self._datasets.file(dataset, request.spec.data.name, stem)
        examples_of = functools.partial(examples_digest, dataset)
        held_out = examples_of(run.validation)
        views = stem and stem.views, [*run.views.values()]
        on_host = run.order, run.evaluate_every, run.train_sample, views
        rule = run.leans and request.metric_entry.key
        names = [[own.name, own.place, own.categories] for own in run.columns_fitted]
        identity = trace.digests | {
            "data": digest(data.about, names, examples_of(run.train), held_out),
            "values": digest(on_host, rule, *jax.tree.leaves(run.values)),
        }
        if isinstance(model := run.blueprint.model, Pretrained):
            identity["pretrained"] = digest(to_form(model.architecture), model.cut)
            identity["stem"] = STEM_VERSION
        if trace.calls_back or trace.failure:
            unseen = trace.calls_back and (self._local_code(), request.label)
            identity["program"] = digest(identity["program"], settings, unseen)
        steps = digest(identity)
        identity = self._stopping.added_to(identity, run, request.metric_entry)
        tests = self._tests(request)
        keys = {name: examples_of(part) for name, part in tests.items()}
        sources = request.shifts if tests else ()
        others, shifts = self.shifts.for_job(sources, request.spec.data, request.fold, stem)
        return Job(
            id=digest(identity),
            label=request.label,
            steps=steps,
            run=run,
            data=data,
            identity=identity,
            trace=trace,
            settings=settings,
            metric=request.metric_entry,
            held_out=held_out,
            tests=keys | others,
            shifts=shifts,
            examples={keys[name]: part for name, part in tests.items()},
        )

    def _tests(self, request: Request) -> dict[str, Part]:
        data = request.spec.data
        if not (request.reported and self._test):
            return {}
        tests = {"test": self._datasets.split(data, request.seed, request.fold, False).test}
        if copied := copied_test(self._datasets.load(data), data):
            both = zip(vars(tests["test"]).values(), vars(copied).values(), strict=True)
            tests["with_copies"] = Part(*map(np.concatenate, both))
        return tests if tests["test"] else {}


def _check_defined(metric: Metric, parts: list[Part]) -> None:
    for part in filter(len, parts) if isinstance(metric, AUC | R2) else ():
        if not np.ptp(part.labels):
            raise InputError(
                f"A replicate is scored on {counted(len(part), 'example')} with one and the same "
                f"target, where {metric.title} is undefined. Choose another --metric, or"
                " fewer folds."
            )
