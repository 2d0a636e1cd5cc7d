"""One run, with every value fixed."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from regulax.data import Part
from regulax.regularizers.base import Regularizer
from regulax.streams import host_stream
from regulax.training.blueprint import Blueprint
from regulax.training.state import Values

METRICS = ("loss", "accuracy", "balanced_accuracy")
COLUMNS = (
    *("epoch", "objective", "penalty", "gradient_norm"),
    *(f"{part}_{metric}" for part in ("train", "validation") for metric in METRICS),
)


@dataclass(frozen=True, eq=False)
class Batches(Part):
    indices: np.ndarray  # into the training part, for methods that keep state per example


@dataclass(frozen=True)
class Run:
    """A trial has no test part, so it cannot see test data."""

    blueprint: Blueprint
    values: Values
    regularizers: tuple[Regularizer, ...]
    order: str
    evaluate_every: int
    train_sample: int
    train: Part
    validation: Part
    test: Part | None
    validation_groups: np.ndarray
    metric: str  # the study's
    copied: Part | None = None  # test examples with a near copy in training, which are scored apart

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
        return -(-len(self.train.rows) // self.blueprint.batch_size)

    @property
    def columns(self) -> tuple[str, ...]:
        """Of the history."""
        empty = tuple(name for name, part in self.watched().items() if not len(part))
        return tuple(column for column in COLUMNS if not column.startswith(empty))

    @property
    def rhythm(self) -> tuple[Any, ...]:
        """Runs of one program can share a pack if this is equal too."""
        parts = (self.train, self.validation, self.test, self.copied)
        sizes = [None if part is None else len(part.rows) for part in parts]
        return (self.epochs, self.evaluate_every, self.train_sample, *sizes)

    def batches(self, epoch: int) -> Part:
        """An epoch's examples as (steps, batch). Its first ones also fill up the last batch."""
        count = len(self.train.rows)
        if self.order == "sorted":
            places = np.argsort(self.train.labels, kind="stable")
        else:
            step = epoch if self.order == "reshuffled" else 0
            places = host_stream(self.seed, "order", step).permutation(count)
        return pick(
            self.indexed, np.resize(places, (self.steps_per_epoch, self.blueprint.batch_size))
        )

    @property
    def indexed(self) -> Batches:
        return Batches(**vars(self.train), indices=np.arange(len(self.train), dtype=np.int32))

    def sample(self, part: Part, *shape: int) -> Part:
        """Examples of a part that stay the same throughout the run."""
        places = host_stream(self.seed, "sample").permutation(len(part.rows))
        return pick(part, np.resize(places, shape))

    def watched(self) -> dict[str, Part]:
        """What each row of the history scores."""
        count = min(self.train_sample, len(self.train.rows))
        return {"train": self.sample(self.train, count), "validation": self.validation}


def pick(part: Part, places: Any) -> Part:
    return type(part)(*(column[places] for column in vars(part).values()))
