"""The host's side of training: a pack of runs, from the first step to their scores."""

import functools
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from typing import Any, Protocol

import jax
import numpy as np

from regulax.data import Part
from regulax.regularizers.base import Weights
from regulax.training.evaluation import STATISTICS_BATCHES
from regulax.training.monitor import Monitor, listed
from regulax.training.run import Run, pick
from regulax.training.scores import choosing, scores, summary
from regulax.training.state import Log, State


class Engine(Protocol):
    """Computes a pack on devices. Lists, and the leading axis of arrays, follow its runs."""

    chunk: int  # the most steps that it takes at once

    def init(self) -> State: ...
    def stage(self, chunks: Iterable[list[Part]]) -> Iterator[Any]: ...
    def advance(self, state: State, staged: Any) -> tuple[State, Log]: ...
    def weights(self, state: State, batches: list[Part]) -> Weights: ...
    def logits(self, weights: Weights, parts: list[Part]) -> np.ndarray: ...
    def measure(self, every_epoch: bool, weights: Weights, parts: list[Part]) -> dict: ...
    def fetch(self, tree: Any) -> Any: ...
    def place(self, trees: list[Any]) -> Any: ...


@dataclass
class Position:
    """How far a pack has come: all that a checkpoint holds."""

    step: int
    state: State
    monitors: list[Monitor]

    @property
    def finished(self) -> bool:
        return all(monitor.ended for monitor in self.monitors)


def start(runs: list[Run], engine: Engine) -> Position:
    return Position(0, engine.init(), [Monitor(run) for run in runs])


def train(position: Position, engine: Engine, pause: Callable[[Position], None]) -> None:
    """Train until every run has ended. `pause` is called wherever a checkpoint may be taken."""
    if position.finished:
        return
    runs = [monitor.run for monitor in position.monitors]
    first = runs[0]
    for staged in engine.stage(_chunks(runs, position.step, engine.chunk)):
        position.state, log = engine.advance(position.state, staged)
        position.step += log.examples.shape[1]
        for index, monitor in enumerate(position.monitors):
            monitor.add(member(log, index))
        epoch, within = divmod(position.step, first.steps_per_epoch)
        if not within and (epoch % first.evaluate_every == 0 or epoch == first.epochs):
            _evaluate(position, engine, epoch)
        pause(position)
        if position.finished:
            return


def score(position: Position, engine: Engine, fingerprint: str) -> list[dict[str, Any]]:
    """The fields of each run's record. This is the only place that reads test data."""
    monitors = position.monitors
    runs = [monitor.run for monitor in monitors]
    spare = next((monitor.kept for monitor in monitors if monitor.kept), None)
    logits, measures = {}, {}
    if spare is not None:
        weights = engine.place([monitor.kept or spare for monitor in monitors])
        names = ("train", "validation", "test", "copied")
        logits = _logits(engine, weights, [{n: getattr(run, n) for n in names} for run in runs])
        measures = _measures(engine, weights, runs, every_epoch=False)
    return [
        _outcome(monitor, member(logits, index), member(measures, index), fingerprint)
        for index, monitor in enumerate(monitors)
    ]


def member(tree: Any, index: int) -> Any:
    """One run's share of a pack's host arrays, as a copy that later steps cannot touch."""
    return jax.tree.map(lambda leaf: np.array(leaf[index]), tree)


def _chunks(runs: list[Run], step: int, size: int) -> Iterator[list[Part]]:
    per_epoch = runs[0].steps_per_epoch
    first_epoch, offset = divmod(step, per_epoch)
    for epoch in range(first_epoch, runs[0].epochs):
        batches = [run.batches(epoch) for run in runs]
        for first in range(offset if epoch == first_epoch else 0, per_epoch, size):
            yield [pick(part, slice(first, first + size)) for part in batches]


def _evaluate(position: Position, engine: Engine, epoch: int) -> None:
    runs = [monitor.run for monitor in position.monitors]
    blueprint = runs[0].blueprint
    weights = Weights(position.state.params, position.state.batch_stats)
    if blueprint.prepares_weights:
        batches = [
            run.sample(run.indexed, STATISTICS_BATCHES, blueprint.batch_size) for run in runs
        ]
        weights = engine.weights(position.state, batches)
    logits = _logits(engine, weights, [monitor.watched for monitor in position.monitors])
    measures = _measures(engine, weights, runs, every_epoch=True)
    fetched = functools.cache(lambda: engine.fetch(weights))

    def weights_of(index: int) -> Weights:
        return member(fetched(), index)

    for index, monitor in enumerate(position.monitors):
        if not monitor.ended:
            own = functools.partial(weights_of, index)
            monitor.observe(epoch, member(logits, index), member(measures, index), own)


def _logits(engine: Engine, weights: Weights, parts: list[dict[str, Part]]) -> dict[str, Any]:
    present = [name for name, part in parts[0].items() if part is not None and len(part.rows)]
    return {name: engine.logits(weights, [own[name] for own in parts]) for name in present}


def _measures(engine: Engine, weights: Weights, runs: list[Run], every_epoch: bool) -> dict:
    blueprint = runs[0].blueprint
    if all(measure.every_epoch != every_epoch for measure in blueprint.measures.values()):
        return {}
    sources = [run.validation if len(run.validation.rows) else run.train for run in runs]
    parts = [run.sample(p, blueprint.measured) for run, p in zip(runs, sources, strict=True)]
    return engine.measure(every_epoch, weights, parts)


def _outcome(
    monitor: Monitor, logits: dict[str, np.ndarray], measures: dict[str, Any], fingerprint: str
) -> dict[str, Any]:
    run, epochs = monitor.run, int(monitor.history["epoch"][-1])
    fields: dict[str, Any] = {"history": monitor.history, "epochs_trained": epochs}
    if monitor.ended == "diverged" or not all(np.isfinite(v).all() for v in logits.values()):
        return fields | {"status": "diverged", "error": f"not finite by epoch {epochs}"}
    fields |= {
        "status": "ok",
        "chosen_epoch": monitor.notes["chosen_epoch"],
        "measures": monitor.notes["measures"] | {n: listed(v) for n, v in measures.items()},
        "train": scores(logits["train"], run.train),
    }
    if "validation" in logits:
        crossed = monitor.crossed
        fair = (
            crossed if crossed is not None and np.isfinite(crossed).all() else logits["validation"]
        )
        # Without test data, validation is what the table shows, so it must not flatter.
        shown = fair if run.test is None else logits["validation"]
        fields["validation"] = scores(shown, run.validation, fingerprint)
        fields["selection"] = summary(fair, run.validation.labels)
        fields["choosing"] = choosing(fair, run.validation)
    if run.test is not None:
        fields["test"] = scores(logits["test"], run.test, fingerprint)
    if run.copied is not None:
        fields["copied"] = scores(logits["copied"], run.copied)
    return fields
