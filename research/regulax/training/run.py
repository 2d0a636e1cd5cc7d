"""One run on the host: its examples, batch by batch, and the monitor that watches it."""

import functools
import math
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any, Literal

import jax
import jax.numpy as jnp
import numpy as np

from regulax.data import Part
from regulax.data.examples import Column
from regulax.regularizers.base import Regularizer, Weights
from regulax.streams import host_stream
from regulax.training.blueprint import Blueprint, RunValues
from regulax.training.decisions import LEANS, best_lean
from regulax.training.metrics import Counted, Metric
from regulax.training.step import Log
from regulax.training.stopping import History, Rulings, decider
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

    @property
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

    @property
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

    def warmup(self) -> int:
        """The epochs that have begun by the time that the learning rate stops rising."""
        schedule, steps = self.blueprint.unpack(self.values)[0].schedule, self.steps_per_epoch

        def factor(epoch: int) -> float:
            step, total_steps = jnp.asarray(epoch * steps), jnp.asarray(steps * self.epochs)
            return float(schedule.factor(step, jnp.asarray(epoch), total_steps))

        return next((e for e in range(self.epochs) if factor(e + 1) <= factor(e)), self.epochs)


@dataclass
class Totals:
    """Sums over the steps since the history's last row."""

    examples: float = 0.0
    objective: float = 0.0  # these two weigh each step by its examples
    penalty: float = 0.0
    steps: float = 0.0
    gradient_norm: float = 0.0
    scalars: dict[str, float] = field(default_factory=dict)


@dataclass
class Notes:
    """All that a monitor has written down about its run, as a checkpoint stores it."""

    history: History
    rulings: Rulings | None  # if the run has stopping rules
    totals: Totals = field(default_factory=Totals)
    measures: dict[str, list[Any]] = field(default_factory=dict)
    chosen_epoch: int = 0
    seconds: float = 0.0  # in steps, without compiling them
    ended: Literal["ok", "diverged"] | None = None


class Monitor:
    """Keeps a run's history, and decides when it ends and which weights it reports.

    The best of many validation scores flatters a run. So a stopping rule is also applied to each
    half of the validation data. A checkpoint needs only `notes`, `kept` and `crossed`.
    """

    def __init__(self, run: Run) -> None:
        self.run, self.watched = run, run.watched()
        self.kept: Weights | None = None
        self.crossed: Outcomes | None = None  # of each half, at the epoch that the other chose
        self.notes = Notes({name: [] for name in run.columns}, None)
        if run.stoppers:
            self._halves, warmup = run.halves, run.warmup()
            self._deciders = [decider(run.stoppers, run.metric, warmup) for _ in (0, *self._halves)]
            halves: list[History] = [{} for _ in self._halves]
            self.notes.rulings = Rulings(warmup, halves, [[] for _ in self._deciders])

    def add(self, log: Log) -> None:
        totals = self.notes.totals
        examples, objective, penalty, norm = np.array(log[:4], np.float64)
        totals.examples += float(examples.sum())
        totals.objective += float((examples * objective).sum())
        totals.penalty += float((examples * penalty).sum())
        totals.steps += len(norm)
        totals.gradient_norm += float(norm.sum())
        for name, values in log.scalars.items():
            totals.scalars[name] = totals.scalars.get(name, 0.0) + float(values.sum(dtype=float))

    def observe(
        self,
        epoch: int,
        outcomes: dict[str, Outcomes],
        measures: dict[str, np.ndarray],
        weights: Callable[[], Weights],
    ) -> None:
        """Add a row to the history, and decide."""
        notes, totals = self.notes, self.notes.totals
        notes.totals = Totals()
        row = {name: getattr(totals, name) / totals.examples for name in ("objective", "penalty")}
        row |= {"epoch": epoch, "gradient_norm": totals.gradient_norm / totals.steps}
        row |= {name: total / totals.steps for name, total in totals.scalars.items()}
        outcomes = self.run.decided(outcomes, self.watched)
        for part, scored in outcomes.items():
            row |= self._scores(part, scored)
        for name, value in row.items():
            notes.history.setdefault(name, []).append(value)
        for name, array in measures.items():
            notes.measures.setdefault(name, []).append(as_lists(array))
        if not math.isfinite(row["objective"]):
            notes.ended = "diverged"
            return

        stop = keep = False
        if notes.rulings:
            stop, keep = self._deciders[0](notes.history)
            notes.rulings.decisions[0].append((stop, keep))
            if self._halves:
                self._cross(outcomes["validation"], notes.rulings)
        if stop or epoch == self.run.epochs:
            notes.ended = "ok"
        if keep or (notes.ended and self.kept is None):
            self.kept, notes.chosen_epoch = weights(), epoch

    def _scores(self, part: str, outcomes: Outcomes, rows: Any = slice(None)) -> dict[str, float]:
        labels = self.watched[part].labels[rows]
        return {
            f"{part}_{metric.name}": metric.value(outcomes.results[metric.name][rows], labels)
            for metric in self.run.tracked
        }

    def _cross(self, outcomes: Outcomes, rulings: Rulings) -> None:
        self.crossed = self.crossed or jax.tree.map(np.copy, outcomes)
        for side, columns in enumerate(rulings.halves):
            decisions, other = rulings.decisions[1 + side], self._halves[1 - side]
            if decisions and decisions[-1][0]:
                continue
            for name, value in self._scores("validation", outcomes, self._halves[side]).items():
                columns.setdefault(name, []).append(value)
            decisions.append(self._deciders[1 + side](self.notes.history | columns))
            if decisions[-1][1] or not any(keep for _, keep in decisions):
                for old, new in zip(*map(jax.tree.leaves, (self.crossed, outcomes)), strict=True):
                    old[other] = new[other]


def as_lists(measure: np.ndarray) -> Any:
    """A measure as nested lists, with the 6 digits that are worth storing."""
    return np.vectorize(lambda v: float(f"{v:.6g}"), otypes=[float])(measure).tolist()
