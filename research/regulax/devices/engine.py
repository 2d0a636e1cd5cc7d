"""Compiling a program for a pack of runs, and calling it."""

import contextlib
import functools
import math
import operator
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from typing import Any

import jax
import numpy as np

from regulax.cache import cache_folder, sweep
from regulax.data import Part
from regulax.devices.mesh import Devices, Feed
from regulax.platforms import jit, stopwatch, tactics
from regulax.regularizers.base import Weights
from regulax.training.blueprint import RunValues
from regulax.training.program import Program
from regulax.training.run import Run
from regulax.training.step import Log, State
from regulax.training.tasks import Outcomes

_SCANNED_STEPS = 4096
_SCANNED_NUMBERS = 5 * 10**10  # weights and activations that one chunk goes through
_LOOPED_STEPS = 16  # few, so that a signal is answered soon
_STREAMED_BYTES = 64 * 2**20  # in one chunk
_LIGHT_ACTIVATIONS = 2**16  # for one example
_SCORED = 256  # examples at once
_CACHED_BYTES = 2 * 2**30


def use_cache() -> None:
    """Keep compiled programs between commands, unless the user has set up a cache of their own."""
    if jax.config.values["jax_compilation_cache_dir"]:
        return
    with contextlib.suppress(OSError):  # a read-only home costs only time
        sweep(folder := cache_folder("programs"))
        jax.config.update("jax_compilation_cache_dir", str(folder))
        jax.config.update("jax_compilation_cache_max_size", _CACHED_BYTES)
        jax.config.update("jax_persistent_cache_min_compile_time_secs", 0.05)


class Compiled:
    """A program's functions with a leading axis of runs, which read their examples by row."""

    def __init__(self, program: Program, size: int, strategy: str, devices: Devices) -> None:
        self.program, self.size, self.devices = program, size, devices
        is_heavy = program.convolves or program.activations > _LIGHT_ACTIVATIONS
        self.stepwise = is_heavy and tactics().steps_heavy_nets
        # Within a scan, JAX cannot say where a NaN arose.
        looped = jax.debug_nans.value or strategy == "steps"
        self.scan = not (looped or (strategy == "auto" and self.stepwise))

        def read(pool: jax.Array, rows: jax.Array) -> jax.Array:
            return pool.at[rows].get(mode="promise_in_bounds")

        def step(pool: jax.Array, state: State, values: RunValues, rows: Any, *rest: Any) -> Any:
            batch = map(devices.split_batch, (read(pool, rows), *rest))
            return program.step(state, values, *batch)

        def steps(pool: jax.Array, state: State, values: RunValues, *batches: Any) -> Any:
            return jax.lax.scan(lambda s, b: step(pool, s, values, *b), state, batches)

        def outcomes(pool: jax.Array, weights: Weights, values: Any, heat: Any, *batch: Any) -> Any:
            logits = program.logits(weights, values, devices.split_batch(read(pool, batch[0])))
            task = program.blueprint.task
            return task.outcomes(program.metrics, logits, batch[1], values.fitted, heat)

        def reading(function: Callable[..., Any]) -> Callable[..., Any]:
            def reads(pool: jax.Array, first: Any, values: RunValues, rows: Any, *rest: Any) -> Any:
                return function(first, values, read(pool, rows), *rest)

            return self._lift(reads)

        self.init = self._lift(lambda _, values: program.init(values))
        self.advance = self._lift(steps if self.scan else step, donate=(1,))
        self.ready: set[object] = set()  # the shapes that `advance` has been compiled for
        self.outcomes = self._lift(outcomes)
        self.weights = reading(program.weights)
        self.measure = {every: reading(function) for every, function in program.measure.items()}

    def _lift(self, function: Callable[..., Any], donate: tuple[int, ...] = ()) -> Any:
        """Compile a function of one run for the pack. All runs share its first argument."""

        def lifted(pool: Any, *packed: Any) -> Any:
            one = functools.partial(function, pool)
            if self.size > 1:
                axis = "runs" if self.devices.several else None
                return jax.vmap(one, spmd_axis_name=axis)(*packed)
            # Not vmap, which would turn convolutions into slower grouped ones.
            result = one(*jax.tree.map(lambda leaf: leaf[0], packed))
            return jax.tree.map(lambda leaf: leaf[None], result)

        donated = () if jax.debug_nans.value else donate
        return jit(lifted, donate_argnums=donated, out_shardings=self.devices.by_run)


class Engine:
    """Computes one pack. Lists, and the leading axis of arrays, follow its runs.

    Copies of its last run fill up what the mesh needs. It takes up to `chunk` steps at once.
    """

    def __init__(self, compiled: Compiled, feed: Feed, values: list[RunValues]) -> None:
        self._compiled, self._feed, self._count = compiled, feed, len(values)
        self._devices = compiled.devices
        self._values = self.place(values)
        blueprint = compiled.program.blueprint
        self.scans, self.shapes = compiled.scan, compiled.program.state
        self.chunk = _SCANNED_STEPS if compiled.scan else _LOOPED_STEPS
        # Signals wait for the end of a chunk, so that of a large net is short.
        held = compiled.program.held // 3  # the optimizer holds two more of each weight
        active = blueprint.batch_size * compiled.program.activations
        self.chunk = max(1, min(self.chunk, _SCANNED_NUMBERS // (compiled.size * (held + active))))
        if feed.streams:
            example = math.prod(blueprint.shape) * np.dtype(blueprint.dtype).itemsize
            fitting = _STREAMED_BYTES // (example * blueprint.batch_size * compiled.size)
            self.chunk = max(1, min(self.chunk, fitting))
        self._scored = max(blueprint.batch_size, 0 if compiled.stepwise else _SCORED)

    def init(self) -> State:
        return self._compiled.init(None, self._values)

    def stage(self, chunks: Iterable[list[Part]]) -> Iterator[Any]:
        def prepare(parts: list[Part]) -> list[tuple[Any, ...]]:
            columns = self._stack(parts)
            if self._compiled.scan:
                return [self._examples(*columns)]
            return [self._examples(*(c[:, i] for c in columns)) for i in range(len(parts[0]))]

        if not self._feed.streams:
            yield from map(prepare, chunks)
            return
        with ThreadPoolExecutor(1) as thread:  # it reads the next chunk while this one is used
            ahead = []
            for chunk in chunks:
                ahead.append(thread.submit(prepare, chunk))
                if len(ahead) > 1:
                    yield ahead.pop(0).result()
            yield from (last.result() for last in ahead)

    def advance(self, state: State, staged: Any) -> tuple[State, Log, float]:
        """Also the seconds that it took for each run, without compiling."""
        pool, *batches = staged[0]
        if (shapes := (pool.shape, batches[0].shape)) not in self._compiled.ready:
            self._compiled.advance.lower(pool, state, self._values, *batches).compile()
            self._compiled.ready.add(shapes)
        logs, seconds = [], stopwatch()
        for pool, *batches in staged:
            state, log = self._compiled.advance(pool, state, self._values, *batches)
            logs.append(log)
        log = jax.tree.map(lambda *each: np.column_stack(each), *self.fetch(logs))
        return state, log, seconds() / self._count

    def weights(self, state: State, batches: list[Part]) -> Weights:
        pool, *columns = self._examples(*self._stack(batches))
        return self._compiled.weights(pool, state, self._values, *columns)

    def evaluate(
        self,
        weights: Weights,
        parts: list[dict[Any, Part]],
        temperatures: list[float] | None = None,
        feed: Feed | None = None,
    ) -> dict[Any, Outcomes]:
        """The outcomes on each run's named parts, but for empty ones, found chunk by chunk.

        With a `feed`, the parts are rows of other data than the runs train on.
        """
        outcomes, feed = {}, feed or self._feed
        given = self._values, self.place([*np.array(temperatures or [1] * len(parts), "f4")])
        for name in filter(lambda name: len(parts[0][name]), parts[0]):
            count, chunks = len(parts[0][name]), []
            padding = (0, 0), (0, -count % self._scored)
            stacked = self._stack([named[name] for named in parts])
            columns = [np.pad(column, padding, "edge") for column in stacked]
            for first in range(0, count, self._scored):
                chunk = (column[:, first : first + self._scored] for column in columns)
                pool, *some = self._examples(*chunk, feed=feed)
                chunks.append(self._compiled.outcomes(pool, weights, *given, *some))
                if feed.streams:
                    # Otherwise the host would read ahead, and queue the whole split on the device.
                    jax.block_until_ready(chunks[-1])
            joined = jax.tree.map(lambda *each: np.concatenate(each, 1), *self.fetch(chunks))
            outcomes[name] = jax.tree.map(operator.itemgetter(np.s_[:, :count]), joined)
        return outcomes

    def measure(self, weights: Weights, runs: list[Run], every_epoch: bool) -> dict[str, Any]:
        blueprint = runs[0].blueprint
        if all(m.every_epoch != every_epoch for m in blueprint.measures.values()):
            return {}
        parts = [run.sample(run.validation or run.train, blueprint.measured) for run in runs]
        pool, *examples = self._examples(*self._stack(parts))
        measure = self._compiled.measure[every_epoch]
        return self.fetch(measure(pool, weights, self._values, *examples))

    def fetch(self, tree: Any) -> Any:
        return jax.tree.map(lambda leaf: leaf[: self._count], self._devices.fetch(tree))

    def place(self, trees: list[Any]) -> Any:
        return self._devices.per_run(jax.tree.map(lambda *each: np.stack(each), *self._full(trees)))

    def _full(self, items: list[Any]) -> list[Any]:
        return items + items[-1:] * (self._compiled.size - len(items))

    def _stack(self, parts: list[Part]) -> list[np.ndarray]:
        """The rows, the labels and whatever else the parts have."""
        columns = zip(*(vars(part).values() for part in self._full(parts)), strict=True)
        return [np.stack(column) for column in columns]

    def _examples(
        self, rows: np.ndarray, *labels: np.ndarray, feed: Feed | None = None
    ) -> tuple[Any, ...]:
        pool, rows = (feed or self._feed)(rows)
        indices = (rows, *labels)
        return pool, *(self._devices.per_run(indices) if self._devices.several else indices)
