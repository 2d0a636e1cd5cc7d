"""From arms and seeds to jobs, each with its identity."""

import dataclasses
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import chain
from typing import cast

from regulax.data import copied_test
from regulax.errors import InputError
from regulax.execution.crew import Crew
from regulax.execution.datasets import Datasets
from regulax.execution.identity import digest, run_digests
from regulax.execution.job import Findings, Job
from regulax.study.spec import Spec
from regulax.study.study import Study
from regulax.training.blueprint import Blueprint
from regulax.training.run import Run
from regulax.training.state import Values

_MEASURED = 1000


@dataclass(frozen=True)
class Request:
    """A spec without ranges, and a seed. Only a reported run is refitted or tested."""

    label: str
    spec: Spec
    seed: int
    fold: int | None
    reported: bool
    metric: str


class Planner:
    def __init__(self, study: Study, datasets: Datasets, crew: Crew, test: bool) -> None:
        self._study, self._datasets, self._crew, self._test = study, datasets, crew, test
        # Lists, because a user's model or method need not be hashable.
        self._blueprints: list[Blueprint] = []
        self._findings: dict[tuple[int, str], Findings | InputError] = {}

    def jobs(self, groups: Sequence[Sequence[Request]]) -> list[list[Job]]:
        """Raises `InputError` for a request that cannot be trained."""
        attempts = self.attempts(groups)
        for request, job in zip(chain(*groups), chain(*attempts), strict=True):
            if isinstance(job, InputError):
                raise InputError(f"Arm {request.label!r}: {job}")
        return cast(list[list[Job]], attempts)

    def attempts(self, groups: Sequence[Sequence[Request]]) -> list[list[Job | InputError]]:
        """All groups are traced together, so that every worker has some."""
        found = iter(self._attempts(list(chain(*groups))))
        return [[next(found) for _ in group] for group in groups]

    def _attempts(self, requests: Sequence[Request]) -> list[Job | InputError]:
        runs = [self._run(request) for request in requests]
        keys = [self._key(run) for run in runs]
        new: dict[int, dict[tuple[int, str], Run]] = {}
        for key, run in zip(keys, runs, strict=True):
            if key not in self._findings:
                new.setdefault(key[0], {}).setdefault(key, run)
        examined = self._crew.examine([list(group.values()) for group in new.values()])
        for group, findings in zip(new.values(), examined, strict=True):
            self._findings.update(zip(group, findings, strict=True))
        return [
            found
            if isinstance(found := self._findings[key], InputError)
            else self._job(q, run, found)
            for q, run, key in zip(requests, runs, keys, strict=True)
        ]

    def _job(self, request: Request, run: Run, findings: Findings) -> Job:
        source, settings = self._datasets.source(request.spec.data), request.spec.described()
        identity = findings.digests | run_digests(run, source)
        name = digest(sorted(identity.items()), findings.error and settings)
        return Job(name, request.label, run, source, identity, findings, settings)

    def _key(self, run: Run) -> tuple[int, str]:
        """Runs with the same key pass the same checks, and have the same code."""
        if run.blueprint not in self._blueprints:
            self._blueprints.append(run.blueprint)
        rules = [(id(type(rule)), rule) for rule in run.stoppers]
        return self._blueprints.index(run.blueprint), repr((rules, run.columns))

    def _run(self, request: Request) -> Run:
        spec, seed, training = request.spec, request.seed, request.spec.training
        dataset = self._datasets.load(spec.data)
        refit = request.reported and self._study.refit and self._test
        parts = self._datasets.split(spec.data, seed, request.fold, refit)
        facts = (len(dataset.classes), dataset.shape, dataset.inputs.dtype.name)
        blueprint, leaves = Blueprint.of(spec.model, training, spec.methods, *facts)
        measures = {**self._study.measure_map, **self._datasets.measures(spec.data)}
        if measures and request.reported:
            measured = min(_MEASURED, len(parts.validation) or len(parts.train))
            blueprint = dataclasses.replace(blueprint, measures=measures, measured=measured)
        if len(parts.train) < training.batch_size:
            blueprint = dataclasses.replace(blueprint, batch_size=len(parts.train))
        moments = self._datasets.moments(spec.data, seed, request.fold, refit)
        values = Values.of(seed, len(parts.train), training.epochs, dataset.scale, *moments, leaves)
        blueprint, values = blueprint.with_labels(values, parts.train.labels)
        # Nothing reads a trial's history but a stopping rule, and most runs are trials.
        watched = request.reported or any(method.has("stopping") for method in spec.methods)
        tested = request.reported and self._test and len(parts.test) > 0
        return Run(
            blueprint,
            values,
            spec.methods,
            training.order,
            training.evaluate_every if watched else training.epochs,
            training.train_sample,
            parts.train,
            parts.validation,
            parts.test if tested else None,
            dataset.groups_of(parts.validation.rows),
            request.metric,
            (copied_test(dataset, spec.data) or None) if tested else None,
        )
