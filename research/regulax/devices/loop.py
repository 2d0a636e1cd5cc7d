"""The host's side of training a pack: queueing steps and evaluations, then telling the monitors."""

import functools
import time
import timeit
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from typing import Any, NamedTuple

import jax
import numpy as np

from regulax.data import Part
from regulax.devices.engine import Chunks, Engine
from regulax.platforms import stopwatch
from regulax.regularizers.base import Weights
from regulax.training.monitor import Monitor, monitors_of, totals_of
from regulax.training.run import Run, pick
from regulax.training.step import State

_TIMED_STEPS, _TIMED_EXAMPLES = (4, 64), 512  # steps from Python, and in a loop
_TIMED_EPOCHS = 3
_OVERRUN = 0.1  # the share of its epochs that a pack may train before it learns that it has stopped


class Stretch(NamedTuple):
    """Steps of one epoch. They are cut in the same places wherever a run is resumed."""

    step: int
    length: int
    epoch: int  # if it ends with a row of the history, and otherwise 0


@dataclass
class Position:
    """How far a pack has come.

    Runs that differ only in when they stop take the same steps. So there are layers of monitors,
    each with a monitor for every run of the engine, and with their chosen weights on the device.
    """

    step: int
    state: State
    layers: list[list[Monitor]]
    kept: list[Weights | None]

    @property
    def monitors(self) -> list[Monitor]:
        return [monitor for layer in self.layers for monitor in layer]

    @property
    def finished(self) -> bool:
        return all(monitor.notes.ended for monitor in self.monitors)

    def collect(self, engine: Engine) -> None:
        """Give each monitor its chosen weights, on the host."""
        for layer, kept in zip(self.layers, engine.fetch(self.kept), strict=True):
            for index, monitor in enumerate(layer):
                monitor.kept = member(kept, index) if monitor.notes.chosen_epoch else None


def start(runs: list[Run], engine: Engine) -> Position:
    layers = in_layers(monitors_of(runs), engine)
    return Position(0, engine.init(), layers, [None] * len(layers))


def resume(step: int, states: list[State], monitors: list[Monitor], engine: Engine) -> Position:
    def placed(layer: list[Monitor]) -> Weights | None:
        spare = next((monitor.kept for monitor in layer if monitor.kept), None)
        return spare and engine.place([monitor.kept or spare for monitor in layer])

    layers = in_layers(monitors, engine)
    return Position(
        step, engine.place(in_layers(states, engine)[0]), layers, [*map(placed, layers)]
    )


def in_layers(items: list[Any], engine: Engine) -> list[list[Any]]:
    width = len(engine.runs)
    return [items[first : first + width] for first in range(0, len(items), width)]


def train(
    position: Position, engine: Engine, pause: Callable[[Position], None], often: bool = False
) -> None:
    """Train until every run has ended. `pause` is called after each visit, or `often`."""
    runs, watched = engine.runs, [monitor.watched for monitor in position.layers[0]]
    may_stop = [bool(monitor.run.stoppers) for monitor in position.monitors]
    most_rows = engine.most_rows
    if all(may_stop):
        most_rows = max(1, min(most_rows, int(_OVERRUN * runs[0].epochs / runs[0].evaluate_every)))
    stretches = _stretches(runs[0], position.step, engine.capacity)
    visits = _visits(stretches, 0 if often else engine.capacity, most_rows)
    chunks, batches = engine.chunks(watched), _Batches(runs)

    def stage(visit: list[Stretch]) -> tuple[list[Stretch], Any]:
        return visit, engine.stage(batches.of(visit))

    for visit, staged in () if position.finished else _mapped(stage, visits, engine.reads_ahead):
        _visit(position, engine, visit, staged, chunks, any(may_stop))
        pause(position)
        if position.finished:
            return


class _Pace:
    """Times steps without their evaluations, which takes a wait before and after.

    A device that queues should seldom wait, so there the quickest of a few epochs stands for all.
    """

    def __init__(self, queues: bool) -> None:
        self._queues, self._timed = queues, list[tuple[float, int]]()

    def begin(self, step: int, earlier_work: Any) -> None:
        if self._goes_on:
            jax.block_until_ready(earlier_work)
            self._seconds, self._since = stopwatch(), step

    def end(self, step: int, work: Any) -> None:
        if self._goes_on:
            jax.block_until_ready(work)
            self._timed.append((self._seconds(), step - self._since))

    @property
    def step_seconds(self) -> float:
        timed = self._timed if self._queues else [np.sum(self._timed, 0).tolist()]
        return min(seconds / steps for seconds, steps in timed)

    @property
    def _goes_on(self) -> bool:
        return not self._queues or len(self._timed) < _TIMED_EPOCHS


def _visit(
    position: Position,
    engine: Engine,
    visit: list[Stretch],
    staged: Any,
    chunks: Chunks,
    may_stop: bool,
) -> None:
    """Queue the stretches and their evaluations, and only then look at what came of them."""
    firsts = [stretch.step - visit[0].step for stretch in visit]
    snapshots, evaluated, measured = [], [], []
    pace = _Pace(engine.program.tactics.queues)
    pace.begin(0, (position.state, staged))
    for first, stretch in zip(firsts, visit, strict=True):
        position.state, staged = engine.advance(position.state, staged, first, stretch.length)
        if stretch.epoch or stretch is visit[-1]:
            pace.end(first + stretch.length, staged[-1])
        if stretch.epoch:
            lasting = may_stop or stretch.epoch == engine.runs[0].epochs
            weights = engine.weights(position.state, lasting)
            evaluated.append(engine.evaluate(weights, chunks))
            measured.append(engine.measure(weights, every_epoch=True))
            snapshots.append(weights if lasting else None)
            pace.begin(first + stretch.length, (evaluated[-1], measured[-1], weights))
    position.step = visit[-1].step + visit[-1].length

    totals = totals_of(engine.log(staged), [*firsts, position.step - visit[0].step])
    outcomes = engine.outcomes(evaluated, [monitor.watched for monitor in position.layers[0]])
    measures = jax.tree.map(lambda *each: np.stack(each, 1), *engine.fetch(measured or [{}]))
    epochs, share = [stretch.epoch for stretch in visit], pace.step_seconds / engine.size
    stretches = [[*zip(own, epochs, strict=True)] for own in totals]
    for number, layer in enumerate(position.layers):
        chosen = [
            monitor.observe(stretches[index], outcomes[index], member(measures, index), share)
            for index, monitor in enumerate(layer)
        ]
        for row in sorted({row for row in chosen if row is not None}):
            now = [own == row for own in chosen]
            position.kept[number] = engine.replaced(position.kept[number], snapshots[row], now)  # type: ignore[arg-type]


def _stretches(run: Run, done: int, most: int) -> Iterator[Stretch]:
    per_epoch = run.steps_per_epoch
    while done < per_epoch * run.epochs:
        epoch, within = divmod(done, per_epoch)
        count, epoch = min(most - within % most, per_epoch - within), epoch + 1
        is_due = epoch % run.evaluate_every == 0 or epoch == run.epochs
        yield Stretch(done, count, epoch if is_due and within + count == per_epoch else 0)
        done += count


def _visits(stretches: Iterable[Stretch], steps: int, rows: int) -> Iterator[list[Stretch]]:
    visit: list[Stretch] = []
    due = 0
    for stretch in stretches:
        if visit and (stretch.step + stretch.length - visit[0].step > steps or due == rows):
            yield visit
            visit, due = [], 0
        visit.append(stretch)
        due += bool(stretch.epoch)
    yield from filter(None, [visit])


class _Batches:
    """Each run's batches in a visit. Runs with one seed and one split share the work."""

    def __init__(self, runs: list[Run]) -> None:
        self._per_epoch = runs[0].steps_per_epoch
        self._keys = [(run.seed, run.order, id(run.train), *run.views.items()) for run in runs]
        by_key = zip(self._keys, runs, strict=True)
        self._epochs = {key: functools.lru_cache(1)(run.batches) for key, run in by_key}

    def of(self, visit: list[Stretch]) -> list[Part]:
        places = [(*divmod(stretch.step, self._per_epoch), stretch.length) for stretch in visit]

        def joined(batches: Callable[[int], Part]) -> Part:
            parts = [pick(batches(epoch), slice(at, at + count)) for epoch, at, count in places]
            columns = zip(*(vars(part).values() for part in parts), strict=True)
            return type(parts[0])(*map(np.concatenate, columns))

        found = {key: joined(batches) for key, batches in self._epochs.items()}
        return [found[key] for key in self._keys]


def _mapped(function: Callable[[Any], Any], items: Iterable[Any], ahead: bool) -> Iterator[Any]:
    if not ahead:
        yield from map(function, items)
        return
    with ThreadPoolExecutor(1) as thread:  # it prepares the next item while this one is used
        waiting = []
        for item in items:
            waiting.append(thread.submit(function, item))
            if len(waiting) > 1:
                yield waiting.pop(0).result()
        yield from (last.result() for last in waiting)


def member(tree: Any, index: int) -> Any:
    """One run's share of a pack's host arrays, as a copy that later steps cannot touch."""
    return jax.tree.map(lambda leaf: np.array(leaf[index]), tree)


def step_seconds(engine: Engine) -> float:
    """Of the whole pack, from timing a few steps."""
    count = min(engine.runs[0].steps_per_epoch, engine.capacity)
    if not (engine.scans and engine.program.tactics.queues):  # that loop has one length
        count = min(count, _TIMED_STEPS[engine.scans])
    carried = engine.init(), engine.stage(_Batches(engine.runs).of([Stretch(0, count, 0)]))

    def advance() -> None:
        nonlocal carried
        carried = jax.block_until_ready(engine.advance(*carried, 0, count))

    return _quickest(advance) / count


def timed(engine: Engine, tested: int) -> tuple[float, float]:
    """Seconds to compile a pack, and to train and score it in full, from timing a little of it."""
    first, began = engine.runs[0], time.perf_counter()
    engine.wait_until_compiled()
    compiling, count = time.perf_counter() - began, min(_TIMED_EXAMPLES, len(first.train))
    training = step_seconds(engine) * first.steps_per_epoch * first.epochs
    sample, state = [{"train": run.sample(run.train, count)} for run in engine.runs], engine.init()
    weights, chunks = Weights(state.params, state.batch_stats), engine.chunks(sample)
    scoring = _quickest(lambda: engine.outcomes([engine.evaluate(weights, chunks)], sample))
    watched = sum(map(len, first.watched().values())) * -(-first.epochs // first.evaluate_every)
    scored = watched + len(first.train) + len(first.validation) + tested
    return compiling, training + scoring / count * scored


def _quickest(work: Callable[[], Any]) -> float:
    """Anything else on the machine only adds time, and so does a first call."""
    return min(timeit.repeat(work, number=1, repeat=3))
