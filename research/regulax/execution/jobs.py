"""What the planner hands to workers, and the options that say how they are to work."""

from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any, Literal, NamedTuple, Self

from regulax.config import forms
from regulax.config.base import Config, hyper
from regulax.data import Part
from regulax.devices.forms import Form
from regulax.errors import InputError
from regulax.models.sites import Site
from regulax.store.manifest import MetricEntry
from regulax.store.record import Record
from regulax.training.blueprint import Blueprint, RunValues
from regulax.training.run import Run


class Options(Config):
    """The keyword arguments of `rx.run`, which explains them."""

    workers: int | None = hyper(None, at_least=0, at_most=1024)
    threads: int = hyper(1, at_least=1, at_most=1024)
    strategy: Literal["auto", "steps", "scan", "pack"] = "auto"
    pack_size: int | None = hyper(None, at_least=1)
    mesh: tuple[int, int] | None = hyper(None, at_least=1)
    stream: bool | None = None
    checkpoint_seconds: float = hyper(300.0, at_least=0)
    keep: Literal["best", "all", "none"] = "best"
    shard: tuple[int, int] | None = hyper(None, at_least=0)
    distributed: bool = False
    test: bool = True
    values: str | None = None
    progress: bool = True
    tensorboard: bool = False

    def validate(self) -> None:
        if self.shard and self.shard[0] >= self.shard[1]:
            raise InputError("A shard is I/N, with I from 0 to N - 1.")
        if self.mesh and self.mesh[0] > 1 and self.strategy in ("steps", "scan"):
            raise InputError("A mesh with several devices for runs needs the strategy 'pack'.")
        if self.distributed and (self.shard or self.workers):
            raise InputError("A distributed study has a process per host: drop shards and workers.")


@dataclass(frozen=True)
class DataFile:
    """A data set as workers find it."""

    fingerprint: str
    path: Path
    about: dict[str, Any]  # class names and preprocessing, stored beside weights
    stem: Any = None  # what `stems.outputs` made this file for, if it holds no images


@dataclass(frozen=True, eq=False)
class Shift:
    """A further test set: the same examples in one form, or under several corruptions."""

    files: dict[str, DataFile]  # by the key of its scores
    part: Part
    examples: str  # the digest of the examples, whatever their form
    averaged: tuple[str, ...]  # the keys whose mean is the set's own score


@dataclass(frozen=True)
class Trace:
    """What tracing a blueprint showed."""

    digests: dict[str, str]
    calls_back: bool = False  # into Python, which no trace sees
    source: str = ""  # the digest of regulax's files, if it runs no other code
    sites: tuple[Site, ...] = ()
    flops: tuple[int, int] = (0, 0)  # of a step, and of predicting one example
    failure: dict[str, str] = field(default_factory=dict)  # if so, its runs fail without training


class Shared(NamedTuple):
    """A program for several arms, in which a run has the others' methods at neutral values."""

    name: str
    blueprint: Blueprint
    values: RunValues


@dataclass(frozen=True)
class Job:
    """A run to train, and what to score it by and on. Only the training is part of `id`."""

    id: str
    label: str  # for messages: the arm
    steps: str  # the digest of all but its stopping rules
    run: Run
    data: DataFile
    identity: dict[str, str]
    trace: Trace
    settings: dict[str, forms.Form]
    metric: MetricEntry
    held_out: str  # the digest of the validation examples
    tests: dict[str, str]  # the same for each test set, by name
    examples: dict[str, Part]  # by those digests, with the test sets of all that share the run
    shifts: dict[str, Shift] = field(default_factory=dict)  # the same for those in other files
    is_watched: bool = False  # whether it tells of each epoch
    # The runs that it competes with: if one has saved better weights, it saves none. None: never.
    rivals: tuple[str, ...] | None = None
    form: Form | None = None  # these two say how it is computed; without one, its pack does
    shared: Shared | None = None

    def but(self, **changes: Any) -> Self:
        return replace(self, **changes)

    @property
    def program(self) -> str:
        return self.shared.name if self.shared else self.identity["program"]

    @property
    def model(self) -> str:
        """What a step's speed mostly follows from. Methods are left out."""
        blueprint = self.run.blueprint
        shapes = blueprint.shape, blueprint.input_shape, blueprint.batch_size, blueprint.task
        return f"{self.settings['model']} {shapes} {blueprint.precision} {blueprint.slices}"

    def is_served_by(self, record: Record) -> bool:
        """Whether the record has each score and mark that is wanted. An exported one may not."""
        if record.lacks(self.metric.key, keys := [*self.examples, *self.shifts]):
            return False
        tested = (record.scores[part] for part in keys if part in record.scores)
        can_choose = not record.selection or {"loss", self.metric.key} <= {*record.selection.marks}
        return can_choose and all(self.metric.key in scores.marks for scores in tested)

    @property
    def rhythm(self) -> tuple[Any, ...]:
        """What jobs must have in common to share a pack, besides the program."""
        run = self.run
        tested: tuple[Any, ...] = tuple(map(bool, self.examples.values()))
        tested += tuple(
            (bool(s.part), *(f.path for f in s.files.values())) for s in self.shifts.values()
        )
        schedule = run.epochs, run.steps_per_epoch, run.evaluate_every, run.train_sample
        return self.data.path, schedule, bool(run.validation), run.leans, tested
