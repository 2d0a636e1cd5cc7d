"""One run on the host: its examples, batch by batch, and its decision rule."""

import functools
from dataclasses import dataclass, field
from typing import Any

import jax.numpy as jnp
import numpy as np

from regulax.data import Part
from regulax.data.examples import Column
from regulax.regularizers.base import Regularizer
from regulax.streams import host_stream
from regulax.training.blueprint import Blueprint, RunValues
from regulax.training.decisions import LEANS, best_lean
from regulax.training.metrics import Counted, Metric
from regulax.training.optimization import Schedule
from regulax.training.tasks import Classification, Outcomes


def history_columns(metrics: Any = Classification.tracked) -> tuple[str, ...]:
    scores = (f"{part}_{metric}" for part in ("train", "validation") for metric in metrics)
    return "epoch", "objective", "penalty", "gradient_norm", *scores


def pick(part: Part, places: Any) -> Part:
    return type(part)(*(column[places] for column in vars(part).values()))


def by_class(part: Part) -> np.ndarray:
    """The order in which a record lists examples."""
    return np.lexsort((part.rows, part.labels))


@dataclass(frozen=True, eq=False)
class Batches(Part):
    indices: np.ndarray  # into the training part, for methods that keep state per example


@dataclass(frozen=True)
class Run:
    """All that training depends on. It has no test examples, so it cannot see them."""

    blueprint: Blueprint
    values: RunValues
    regularizers: tuple[Regularizer, ...]
    order: str
    evaluate_every: int
    train_sample: int
    train: Part
    validation: Part
    validation_groups: np.ndarray
    metric: Metric  # the study's
    # Over a cached stem, the chance of each view, by what is added to an example's row to get it.
    views: dict[int, float] = field(default_factory=dict)
    columns_fitted: tuple[Column, ...] = ()  # of a table: what `values.encoding` says, by name
    leans: bool = False  # whether rare classes are predicted more readily

    @functools.cached_property
    def stoppers(self) -> tuple[Regularizer, ...]:
        return tuple(method for method in self.regularizers if method.has("stopping"))

    @property
    def seed(self) -> int:
        return int(self.values.seed)

    @property
    def epochs(self) -> int:
        return int(self.values.epochs)

    @property
    def steps_per_epoch(self) -> int:
        return -(-len(self.train) // self.blueprint.batch_size)

    @property
    def metrics(self) -> tuple[Metric, ...]:
        """The task's metrics, and the study's if that is another."""
        usual = self.blueprint.task.metrics
        return usual if self.metric in usual else (*usual, self.metric)

    @property
    def tracked(self) -> list[Metric]:
        """The history's metrics. Only a stopping rule makes the study's a part of training."""
        named = {metric.name: metric for metric in self.metrics}
        judged = [self.metric.name] if self.stoppers else []
        return [named[name] for name in dict.fromkeys([*self.blueprint.task.tracked, *judged])]

    @property
    def columns(self) -> tuple[str, ...]:
        """The names of the history's columns."""
        sizes = {"train_": self.train_sample, "validation_": len(self.validation)}
        empty = tuple(part for part, size in sizes.items() if not size)
        columns = history_columns([metric.name for metric in self.tracked])
        return tuple(column for column in columns if not column.startswith(empty))

    @functools.cached_property
    def indexed(self) -> Batches:
        return Batches(**vars(self.train), indices=np.arange(len(self.train), dtype=np.int32))

    def batches(self, epoch: int) -> Part:
        """An epoch's examples as (steps, batch). Its first ones also fill up the last batch."""
        if self.order == "sorted":
            places = np.argsort(self.train.labels, kind="stable")
        else:
            step = epoch if self.order == "reshuffled" else 0
            places = host_stream(self.seed, "order", step).permutation(len(self.train))
        shape = self.steps_per_epoch, self.blueprint.batch_size
        batches = pick(self.indexed, np.resize(places, shape))
        if self.views:
            stream = host_stream(self.seed, "views", epoch)
            batches.rows[:] += stream.choice([*self.views], shape, p=[*self.views.values()])
        return batches

    def sample(self, part: Part, *shape: int) -> Part:
        """Examples of a part that stay the same throughout the run."""
        return pick(part, np.resize(host_stream(self.seed, "sample").permutation(len(part)), shape))

    def watched(self) -> dict[str, Part]:
        """What each row of the history scores."""
        count = min(self.train_sample, len(self.train))
        return {"train": self.sample(self.train, count), "validation": self.validation}

    def lean(self, outcomes: dict[str, Outcomes], parts: dict[str, Part], rows: Any = ...) -> int:
        """The place in `LEANS` that the validation examples choose."""
        if not (self.leans and "validation" in outcomes):
            return 0
        predicted = outcomes["validation"].predictions["predicted"][rows]
        labels = parts["validation"].labels[rows]
        return best_lean(self.metric, predicted, labels, self.blueprint.task.classes)

    def offsets(self, lean: int) -> list[float]:
        return (LEANS[lean] * self.values.fitted).tolist() if self.leans else []

    def under(self, lean: Any, outcomes: Outcomes, labels: np.ndarray) -> Outcomes:
        """With one prediction for each example, under that lean or under its own."""
        if not self.leans:
            return outcomes
        picked = {key: by[np.arange(len(by)), lean] for key, by in outcomes.predictions.items()}
        counted = (metric for metric in self.metrics if isinstance(metric, Counted))
        again = {own.name: own.of_predicted(picked["predicted"], labels) for own in counted}
        return Outcomes(outcomes.results | again, picked, outcomes.finite)

    def decided(self, outcomes: dict[str, Outcomes], parts: dict[str, Part]) -> dict[str, Outcomes]:
        """Each half of the validation examples is under the other's lean, and so not flattered."""
        if not self.leans:
            return outcomes
        lean = self.lean(outcomes, parts)
        leans = {name: np.full(len(parts[name]), lean) for name in outcomes}
        for one, other in zip(self.halves, self.halves[::-1], strict=True):
            leans["validation"][one] = self.lean(outcomes, parts, other)
        return {n: self.under(leans[n], own, parts[n].labels) for n, own in outcomes.items()}

    @functools.cached_property
    def halves(self) -> tuple[np.ndarray, ...]:
        """The validation examples as two sets of places. Whole groups are dealt class by class."""
        order = by_class(self.validation)
        groups = self.validation_groups[order]
        _, firsts, group = np.unique(groups, return_index=True, return_inverse=True)
        second = (firsts.argsort().argsort() % 2 == 1)[group]
        return (order[~second], order[second]) if second.any() else ()

    @property
    def schedule(self) -> Schedule:
        return self.blueprint.unpack(self.values)[0].schedule

    def warmup(self) -> int:
        """The epochs that have begun by the time that the learning rate stops rising."""
        schedule, steps = self.schedule, self.steps_per_epoch

        def factor(epoch: int) -> float:
            step, total_steps = jnp.asarray(epoch * steps), jnp.asarray(steps * self.epochs)
            return float(schedule.factor(step, jnp.asarray(epoch), total_steps))

        return next((e for e in range(self.epochs) if factor(e + 1) <= factor(e)), self.epochs)
