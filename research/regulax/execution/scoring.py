"""Scoring: the job that turns trained weights into a record's scores. Only it reads test data."""

import math
from collections.abc import Callable
from pathlib import Path

import numpy as np

from regulax.data import Part
from regulax.devices.engine import Engine
from regulax.devices.loop import member
from regulax.devices.mesh import Feed
from regulax.execution.jobs import Job, Shift
from regulax.regularizers.base import Weights
from regulax.store.record import OWN_PARTS, Packed, Scores
from regulax.training import calibration
from regulax.training.run import by_class
from regulax.training.tasks import Outcomes


def score(
    jobs: list[Job], engine: Engine, weights: Weights, feed_of: Callable[[Path], Feed]
) -> list[dict[str, Scores]]:
    """Each job's scores by part, for a pack's weights on the devices."""

    def evaluated(
        parts: list[dict[str, Part]], temperatures: list[float], feed: Feed | None = None
    ) -> list[dict[str, Outcomes]]:
        # The parts of a pack go by their places, since each run may have other examples.
        placed = [dict(enumerate(own.values())) for own in parts]
        chunks = engine.evaluate(weights, engine.chunks(placed, feed), temperatures, feed)
        return [
            {name: member(found[at], 0) for at, name in enumerate(own) if at in found}
            for own, found in zip(parts, engine.outcomes([chunks], placed), strict=True)
        ]

    scorers = [*map(Scorer, jobs, evaluated([own_parts(job) for job in jobs], [1.0] * len(jobs)))]
    temperatures = [scorer.temperature or 1.0 for scorer in scorers]
    for scorer, found in zip(
        scorers, evaluated([j.examples for j in jobs], temperatures), strict=True
    ):
        scorer.add(found)
    for keyed in zip(*(job.shifts.items() for job in jobs), strict=True):
        shifts = [shift for _, shift in keyed]
        for files in zip(*(shift.files.items() for shift in shifts), strict=True):
            parts = [{key: shift.part} for (key, _), shift in zip(files, shifts, strict=True)]
            found_by_run = evaluated(parts, temperatures, feed_of(files[0][1].path))
            for scorer, shift, found in zip(scorers, shifts, found_by_run, strict=True):
                scorer.add(found, shift)
        for scorer, (key, shift) in zip(scorers, keyed, strict=True):
            scorer.average(key, shift)
    return [scorer.scores for scorer in scorers]


def own_parts(job: Job) -> dict[str, Part]:
    return {"train": job.run.train, "validation": job.run.validation}


class Scorer:
    """Gathers one run's scores. Its own parts settle its decision rule and its temperature."""

    def __init__(self, job: Job, outcomes: dict[str, Outcomes]) -> None:
        self._job, parts = job, own_parts(job)
        self._lean = job.run.lean(outcomes, parts)
        held_out = outcomes.get("validation")
        self.temperature = calibration.fitted(held_out.results) if held_out else None
        self.scores: dict[str, Scores] = {}
        for name, own in job.run.decided(outcomes, parts).items():
            self._keep(name, parts[name], own, job.held_out)

    def add(self, outcomes: dict[str, Outcomes], shift: Shift | None = None) -> None:
        for key, own in outcomes.items():
            part = shift.part if shift else self._job.examples[key]
            decided = self._job.run.under(self._lean, own, part.labels)
            self._keep(key, part, decided, shift.examples if shift else key)
            if shift:  # nothing shows these of a further test set
                self.scores[key] = self.scores[key].but(
                    predictions={}, confusion=[], reliability=[]
                )

    def average(self, key: str, shift: Shift) -> None:
        """Add the mean of a set's variants. Each of those then keeps only the judged marks."""
        if not (each := [self.scores[own] for own in shift.averaged]):
            return
        first, count = each[0], each[0].count
        values = {name: float(np.mean([own.values[name] for own in each])) for name in first.values}
        means = {n: np.mean([own.marks[n].array(count) for own in each], 0) for n in first.marks}
        kinds = {n: "<f4" if own.dtype == "<f4" else "<f2" for n, own in first.marks.items()}
        marks = {name: Packed.of(mean.astype(kinds[name])) for name, mean in means.items()}
        biases = {n: float(np.mean([own.biases.get(n, 0) for own in each])) for n in first.biases}
        self.scores[key] = first.but(values=values, marks=marks, biases=biases, class_correct=[])
        judged = self._job.metric.key
        for own in shift.files:
            self.scores[own] = self.scores[own].but(marks={judged: self.scores[own].marks[judged]})

    def _keep(self, name: str, part: Part, outcomes: Outcomes, examples: str) -> None:
        temperature = None if name in OWN_PARTS else self.temperature
        found = scores(self._job, name, part, outcomes, temperature)
        about = {"offsets": self._job.run.offsets(self._lean), "temperature": temperature}
        self.scores[name] = found.but(examples=examples * (name != "train"), **about)


def scores(
    job: Job, name: str, part: Part, outcomes: Outcomes, temperature: float | None = None
) -> Scores:
    """A part's scores, summed on the host in float64 so that no batch or padding weighs in."""
    run, task, order = job.run, job.run.blueprint.task, by_class(part)
    metrics = {metric.name: metric for metric in run.metrics}
    values, marks, biases = {}, {}, dict[str, float]()
    for column, metric in (metrics | (calibration.SCALED if temperature else {})).items():
        results = outcomes.results[column]
        key = column if metric in task.metrics else job.metric.key
        values[key] = metric.value(results, part.labels) if outcomes.finite.all() else math.nan
        if metric.is_fraction and not -1e-6 <= values[key] <= 1 + 1e-6:
            values[key] = math.nan
        is_compared = name not in OWN_PARTS or column in task.tracked or key == job.metric.key
        if name != "train" and is_compared:
            each = metric.marks(results, part.labels)[order]
            if each.dtype != bool:
                each = each.clip(max=np.finfo(metric.stored_as).max).astype(metric.stored_as)
            marks[key] = Packed.of(each)
            biases |= {key: bias} if (bias := metric.noise_floor(results)) > 0 else {}
    fields = task.breakdown(outcomes, part.labels)
    if name == "train":
        fields |= {"confusion": [], "reliability": []}
    else:
        predictions = {key: Packed.of(array[order]) for key, array in outcomes.predictions.items()}
        fields |= {"examples": job.held_out, "predictions": predictions}
    return Scores(values=values, count=len(part), marks=marks, biases=biases, **fields)
