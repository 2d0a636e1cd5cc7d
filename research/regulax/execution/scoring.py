"""Scoring: the job that turns trained weights into a record's scores. Only it reads test data."""

import math

import numpy as np

from regulax.data import Part
from regulax.devices.engine import Engine
from regulax.devices.loop import member
from regulax.execution.jobs import Job
from regulax.regularizers.base import Weights
from regulax.store.record import Packed, Scores
from regulax.training.run import by_class
from regulax.training.tasks import Outcomes


def parts_of(job: Job) -> dict[str, Part]:
    return {"train": job.run.train, "validation": job.run.validation, **job.examples}


def score(jobs: list[Job], engine: Engine, weights: Weights) -> list[dict[str, Scores]]:
    """Each job's scores by part, for a pack's weights on the devices."""
    parts = [*map(parts_of, jobs)]
    # The test sets of a pack go by their places, since each run may have other examples.
    found = engine.evaluate(weights, [dict(enumerate(named.values())) for named in parts])
    return [
        all_scores(job, {n: member(found[at], index) for at, n in enumerate(named) if at in found})
        for index, (job, named) in enumerate(zip(jobs, parts, strict=True))
    ]


def all_scores(job: Job, outcomes: dict[str, Outcomes]) -> dict[str, Scores]:
    parts = parts_of(job)
    outcomes, offsets = job.run.decided(outcomes, parts)
    return {
        name: scores(job, name, parts[name], own).but(offsets=offsets)
        for name, own in outcomes.items()
    }


def scores(job: Job, name: str, part: Part, outcomes: Outcomes) -> Scores:
    """A part's scores, summed on the host in float64 so that no batch or padding weighs in."""
    run, task, order = job.run, job.run.blueprint.task, by_class(part)
    values, marks = {}, {}
    for metric in run.metrics:
        results, is_tasks = outcomes.results[metric.name], metric in task.metrics
        key = metric.name if is_tasks else job.metric.key
        values[key] = metric.value(results, part.labels) if outcomes.finite.all() else math.nan
        if metric.is_fraction and not -1e-6 <= values[key] <= 1 + 1e-6:
            values[key] = math.nan
        if name != "train" and (metric.name in task.tracked or not is_tasks):
            each = metric.marks(results, part.labels)[order]
            if each.dtype != bool:
                each = each.clip(max=np.finfo(metric.stored_as).max).astype(metric.stored_as)
            marks[key] = Packed.of(each)
    fields = task.breakdown(outcomes, part.labels)
    if name == "train":
        fields |= {"confusion": [], "reliability": []}
    else:
        predictions = {key: Packed.of(array[order]) for key, array in outcomes.predictions.items()}
        examples = name if name in job.examples else job.held_out
        fields |= {"examples": examples, "predictions": predictions}
    return Scores(values=values, count=len(part), marks=marks, **fields)
