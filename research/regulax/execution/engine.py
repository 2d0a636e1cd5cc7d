"""Compiling a program for a pack of runs, in the way that is fastest on the platform."""

import functools
import math
from collections.abc import Callable, Iterable, Iterator
from typing import Any

import jax
import numpy as np

from regulax.data import Part
from regulax.execution.feed import STREAMED_BYTES, Feed, prefetched
from regulax.execution.mesh import Devices
from regulax.regularizers.base import Weights
from regulax.training.program import Program, compiler_options
from regulax.training.state import Log, State, Values

_SCANNED_STEPS = 4096
_SCANNED_NUMBERS = 5 * 10**10  # weights and activations that one chunk goes through
_LOOPED_STEPS = 16  # few, so that a signal is answered soon


class Compiled:
    """A program's functions with a leading axis of runs, which read their examples by row."""

    def __init__(self, program: Program, size: int, scan: bool, devices: Devices) -> None:
        self.program, self.size, self.scan, self.devices = program, size, scan, devices

        def read(pool: jax.Array, rows: jax.Array) -> jax.Array:
            return pool.at[rows].get(mode="promise_in_bounds")

        def step(pool: jax.Array, state: State, values: Values, rows: Any, *rest: Any) -> Any:
            batch = map(devices.split_batch, (read(pool, rows), *rest))
            return program.step(state, values, *batch)

        def steps(pool: jax.Array, state: State, values: Values, *batches: Any) -> Any:
            return jax.lax.scan(lambda s, b: step(pool, s, values, *b), state, batches)

        def logits(pool: jax.Array, weights: Weights, values: Values, rows: Any) -> jax.Array:
            return program.logits(weights, values, devices.split_batch(read(pool, rows)))

        def reading(function: Callable[..., Any]) -> Callable[..., Any]:
            def reads(pool: jax.Array, first: Any, values: Values, rows: Any, *rest: Any) -> Any:
                return function(first, values, read(pool, rows), *rest)

            return self._lift(reads)

        self.init = self._lift(lambda _, values: program.init(values))
        self.advance = self._lift(steps if scan else step, donate=(1,))
        self.logits = self._lift(logits)
        self.weights = reading(program.weights)
        self.measure = {every: reading(function) for every, function in program.measure.items()}

    def _lift(self, function: Callable[..., Any], donate: tuple[int, ...] = ()) -> Any:
        """The first argument is shared by all runs."""

        def lifted(pool: Any, *packed: Any) -> Any:
            one = functools.partial(function, pool)
            if self.size > 1:
                return jax.vmap(one, spmd_axis_name="runs" if self.devices.several else None)(
                    *packed
                )
            # Not vmap, which would turn convolutions into slower grouped ones.
            result = one(*jax.tree.map(lambda leaf: leaf[0], packed))
            return jax.tree.map(lambda leaf: leaf[None], result)

        return jax.jit(
            lifted,
            donate_argnums=() if jax.debug_nans.value else donate,
            out_shardings=self.devices.by_run,
            compiler_options=compiler_options(),
        )


class PackEngine:
    """The `Engine` of one pack. Copies of its last run fill up what the mesh needs."""

    def __init__(self, compiled: Compiled, feed: Feed, values: list[Values]) -> None:
        self._compiled, self._feed, self._count = compiled, feed, len(values)
        self._devices = compiled.devices
        self._values = self.place(values)
        blueprint = compiled.program.blueprint
        self.scans = compiled.scan
        self.chunk = _SCANNED_STEPS if compiled.scan else _LOOPED_STEPS
        # Signals wait for the end of a chunk, so that of a large net is short.
        held = sum(leaf.size for leaf in jax.tree.leaves(compiled.program.state.params))
        active = blueprint.batch_size * compiled.program.activations
        self.chunk = max(1, min(self.chunk, _SCANNED_NUMBERS // (compiled.size * (held + active))))
        if feed.streams:
            example = math.prod(blueprint.shape) * np.dtype(blueprint.dtype).itemsize
            fitting = STREAMED_BYTES // (example * blueprint.batch_size * compiled.size)
            self.chunk = max(1, min(self.chunk, fitting))
        # On CPU, a convolution is fastest on batches that stay in the cache.
        small = compiled.program.convolves and jax.default_backend() == "cpu"
        self._scored = blueprint.batch_size if small else max(blueprint.batch_size, 256)

    def init(self) -> State:
        return self._compiled.init(None, self._values)

    def stage(self, chunks: Iterable[list[Part]]) -> Iterator[Any]:
        def prepare(parts: list[Part]) -> list[tuple[Any, ...]]:
            columns = self._stack(parts)
            if self._compiled.scan:
                return [self._examples(*columns)]
            return [self._examples(*(own[:, i] for own in columns)) for i in range(len(parts[0]))]

        return prefetched(prepare, chunks) if self._feed.streams else map(prepare, chunks)

    def advance(self, state: State, staged: Any) -> tuple[State, Log]:
        logs = []
        for pool, *batches in staged:
            state, log = self._compiled.advance(pool, state, self._values, *batches)
            logs.append(log)
        return state, jax.tree.map(lambda *each: np.column_stack(each), *self.fetch(logs))

    def weights(self, state: State, batches: list[Part]) -> Weights:
        pool, *columns = self._examples(*self._stack(batches))
        return self._compiled.weights(pool, state, self._values, *columns)

    def logits(self, weights: Weights, parts: list[Part]) -> np.ndarray:
        rows = self._stack(parts)[0]
        count, found = rows.shape[1], []
        rows = np.pad(rows, ((0, 0), (0, -count % self._scored)), mode="edge")
        for first in range(0, count, self._scored):
            pool, some = self._examples(rows[:, first : first + self._scored])
            found.append(self._compiled.logits(pool, weights, self._values, some))
            if self._feed.streams:
                # Otherwise the host would read ahead, and queue the whole split on the device.
                found[-1].block_until_ready()
        return np.concatenate(self.fetch(found), axis=1)[:, :count]

    def measure(self, every_epoch: bool, weights: Weights, parts: list[Part]) -> dict:
        pool, rows, labels = self._examples(*self._stack(parts))
        measure = self._compiled.measure[every_epoch]
        return self.fetch(measure(pool, weights, self._values, rows, labels))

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

    def _examples(self, rows: np.ndarray, *labels: np.ndarray) -> tuple[Any, ...]:
        pool, rows = self._feed(rows)
        indices = (rows, *labels)
        return pool, *(self._devices.per_run(indices) if self._devices.several else indices)
