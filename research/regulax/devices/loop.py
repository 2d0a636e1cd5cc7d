"""The host's side of training a pack: feeding it steps, and showing its monitors the results."""

import functools
import time
import timeit
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import Any

import jax
import numpy as np

from regulax.data import Part
from regulax.devices.engine import Engine
from regulax.regularizers.base import Weights
from regulax.training.evaluation import STATISTICS_BATCHES
from regulax.training.run import Monitor, Run, pick
from regulax.training.step import State

_TIMED_STEPS, _TIMED_EXAMPLES = 4, 512


@dataclass
class Position:
    """How far a pack has come."""

    step: int
    state: State
    monitors: list[Monitor]

    @property
    def finished(self) -> bool:
        return all(monitor.notes.ended for monitor in self.monitors)


def start(runs: list[Run], engine: Engine) -> Position:
    return Position(0, engine.init(), [Monitor(run) for run in runs])


def train(position: Position, engine: Engine, pause: Callable[[Position], None]) -> None:
    """Train until every run has ended. `pause` is called wherever a checkpoint may be taken."""
    runs = [monitor.run for monitor in position.monitors]
    first, per_epoch = runs[0], runs[0].steps_per_epoch

    def chunks(done: int) -> Iterator[list[Part]]:
        for epoch in range(done // per_epoch, first.epochs):
            batches = [run.batches(epoch) for run in runs]
            for step in range(max(0, done - epoch * per_epoch), per_epoch, engine.chunk):
                yield [pick(part, slice(step, step + engine.chunk)) for part in batches]

    for staged in () if position.finished else engine.stage(chunks(position.step)):
        position.state, log, seconds = engine.advance(position.state, staged)
        position.step += log.examples.shape[1]
        for index, monitor in enumerate(position.monitors):
            monitor.add(member(log, index))
            monitor.notes.seconds += 0 if monitor.notes.ended else seconds
        epoch, within = divmod(position.step, per_epoch)
        if not within and (epoch % first.evaluate_every == 0 or epoch == first.epochs):
            _evaluate(position, engine, epoch)
        pause(position)
        if position.finished:
            return


def _evaluate(position: Position, engine: Engine, epoch: int) -> None:
    runs = [monitor.run for monitor in position.monitors]
    blueprint = runs[0].blueprint
    weights = Weights(position.state.params, position.state.batch_stats)
    if blueprint.prepares_weights:
        shape = STATISTICS_BATCHES, blueprint.batch_size
        weights = engine.weights(position.state, [run.sample(run.indexed, *shape) for run in runs])
    outcomes = engine.evaluate(weights, [monitor.watched for monitor in position.monitors])
    measures = engine.measure(weights, runs, every_epoch=True)
    fetched = functools.cache(lambda: engine.fetch(weights))
    for index, monitor in enumerate(position.monitors):
        if not monitor.notes.ended:
            fetch = functools.partial(lambda index: member(fetched(), index), index)
            monitor.observe(epoch, member(outcomes, index), member(measures, index), fetch)


def member(tree: Any, index: int) -> Any:
    """One run's share of a pack's host arrays, as a copy that later steps cannot touch."""
    return jax.tree.map(lambda leaf: np.array(leaf[index]), tree)


def timed(runs: list[Run], engine: Engine, tested: int) -> tuple[float, float]:
    """Seconds to compile a pack, and to train and score it in full, from timing a little of it."""
    began, first = time.perf_counter(), runs[0]
    # A scan is compiled for its length, so that is what is timed.
    steps = min(first.steps_per_epoch, engine.chunk if engine.scans else _TIMED_STEPS)
    chunk = [pick(run.batches(0), slice(steps)) for run in runs]
    count, state = min(_TIMED_EXAMPLES, len(first.train)), engine.init()
    sample = [{"train": run.sample(run.train, count)} for run in runs]

    def advance() -> None:
        nonlocal state
        state = engine.advance(state, next(engine.stage([chunk])))[0]

    def score() -> None:
        engine.evaluate(Weights(state.params, state.batch_stats), sample)

    advance()
    score()
    warm = time.perf_counter() - began
    # The quicker of two, since anything else on the machine only adds time.
    advancing, scoring = (min(timeit.repeat(work, number=1, repeat=2)) for work in (advance, score))
    watched = sum(map(len, first.watched().values())) * -(-first.epochs // first.evaluate_every)
    scored = watched + len(first.train) + len(first.validation) + tested
    training = advancing / steps * first.steps_per_epoch * first.epochs
    return max(0.0, warm - advancing - scoring), training + scoring / count * scored
