"""Calling a compiled program for one pack. Only `fetch` and `outcomes` wait for the device."""

import functools
import math
from collections.abc import Sequence
from concurrent.futures import Executor
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

from regulax.data import Part
from regulax.devices.compiled import Compiled, Need
from regulax.devices.mesh import Feed, device_memory
from regulax.regularizers.base import Weights
from regulax.training.blueprint import RunValues
from regulax.training.evaluation import STATISTICS_BATCHES
from regulax.training.run import Run
from regulax.training.step import Log, State
from regulax.training.tasks import Outcomes

Parts = list[dict[Any, Part]]  # for each run, by name
Chunks = dict[Any, list[Any]]  # by the name of their part

_SCORED = 256, 8192  # examples at once
_SCORED_NUMBERS = 2**27
_WAITING_SHARE = 0.05  # of the device's memory, for what the host has not looked at yet

_copied = jax.jit(lambda tree: jax.tree.map(jnp.copy, tree))


@jax.jit
def _where(chosen: jax.Array, new: Any, old: Any) -> Any:
    return jax.tree.map(lambda *both: jax.vmap(jnp.where)(chosen, *both), new, old)


class Engine:
    """Computes one pack. Lists, and the leading axis of arrays, follow its runs.

    Copies of its last run fill up the compiled size. Between two visits of the host, it takes up to
    `capacity` steps, and evaluates up to `most_rows` times.
    """

    def __init__(
        self, compiled: Compiled, feed: Feed, runs: list[Run], values: list[RunValues]
    ) -> None:
        self._compiled, self._feed, self._devices = compiled, feed, compiled.devices
        self.runs, self._given = runs, values
        self.size, self.scans = compiled.size, compiled.scans
        self.program = program = compiled.program
        first, tactics, batch = runs[0], program.tactics, program.blueprint.batch_size
        self.reads_ahead = feed.streams or tactics.queues

        rows = tactics.staged_rows
        rows = min(rows, tactics.staged_bytes // feed.example_bytes) if feed.streams else rows
        self.capacity = max(1, min(compiled.most_steps, rows // (batch * compiled.size)))
        self._scored = max(program.blueprint.slice_size, 0 if compiled.stepwise else _SCORED[0])
        if tactics.queues:
            self.capacity = min(self.capacity, first.steps_per_epoch * first.epochs)
            fitting = min(_SCORED_NUMBERS // (compiled.size * program.activations), _SCORED[1])
            while self._scored < min(len(first.validation), fitting // 2):
                self._scored *= 2
        watched = len(first.validation) + first.train_sample
        numbers = compiled.size * (program.held + watched * (program.blueprint.task.outputs + 8))
        self.most_rows = max(1, int(_WAITING_SHARE * device_memory() / (4 * numbers)))

    def needs(self) -> list[Need]:
        """What training and scoring this pack will compile. The steps come first."""
        compiled, program, first = self._compiled, self.program, self.runs[0]
        shaped, blueprint = self._devices.shaped, program.blueprint
        state, values = shaped((program.state, program.values), compiled.size)
        weights = Weights(state.params, state.batch_stats)

        def examples(*shape: int) -> tuple[Any, ...]:
            pool = shaped(self._feed.pool(compiled.size * math.prod(shape)))
            kinds = "int32", blueprint.task.label_type, "int32"
            return pool, *shaped([jax.ShapeDtypeStruct(shape, k) for k in kinds], compiled.size)

        pool, *batches = examples(self.capacity, blueprint.batch_size)
        carried = state, shaped(jax.ShapeDtypeStruct(self._log_shape, "f4"), compiled.size)
        stepping = (pool, *[jax.ShapeDtypeStruct((), "int32")] * 2), carried, values, *batches
        counts = {min(first.steps_per_epoch, self.capacity), first.steps_per_epoch % self.capacity}
        needs = [Need(steps, stepping) for steps in {*map(compiled.steps, counts - {0})}]
        needs.append(Need(compiled.init, (None, values)))
        pool, *batch = examples(self._scored)[:3]
        for heat in (None, shaped(np.float32(1), compiled.size)):
            needs.append(Need(compiled.outcomes, (pool, weights, values, heat, *batch)))
        if blueprint.prepares_weights:
            pool, *batches = examples(STATISTICS_BATCHES, blueprint.slice_size)
            needs.append(Need(compiled.weights, (pool, state, values, *batches)))
        return needs

    def compile_ahead(self, threads: Executor) -> None:
        for need in self.needs():
            self._compiled.begin(need, threads)

    def wait_until_compiled(self) -> None:
        for need in self.needs():
            self._compiled.finish(need)

    def init(self) -> State:
        return self._compiled.init(None, self._values)

    def stage(self, batches: list[Part]) -> tuple[Any, ...]:
        """Send a visit's batches to the device. The last thing returned is room for their log."""
        log = np.zeros((self.size, *self._log_shape), np.float32)
        return *self._examples(batches, self.capacity), self._devices.per_run(log)

    def advance(self, state: State, staged: Any, first: int, count: int) -> tuple[State, Any]:
        """Take some of the staged steps. Both arguments are used up, and returned anew."""
        (pool, *batches, log), steps = staged, self._compiled.steps(count)
        for step in (first,) if self.scans else range(first, first + count):
            shared = pool, np.int32(step), np.int32(count)
            state, log = steps(shared, (state, log), self._values, *batches)
        return state, (pool, *batches, log)

    def log(self, staged: Any) -> Log:
        columns = np.moveaxis(self.fetch(staged[-1]), -1, 0)
        return jax.tree.unflatten(jax.tree.structure(self.program.log), columns)

    def weights(self, state: State, lasting: bool) -> Weights:
        """Those to evaluate. Unless they are `lasting`, the next step overwrites them."""
        weights, blueprint = Weights(state.params, state.batch_stats), self.program.blueprint
        if blueprint.prepares_weights:
            pool, *columns = self._statistics_batches
            weights = self._compiled.weights(pool, state, self._values, *columns)
        return _copied(weights) if lasting else weights

    def replaced(self, old: Weights | None, new: Weights, chosen: list[bool]) -> Weights:
        """The new weights for the chosen runs, and the old ones for the others."""
        return new if old is None or all(chosen) else _where(self.place(chosen), new, old)

    def chunks(self, parts: Parts, feed: Feed | None = None) -> Chunks:
        """The parts that are not empty, as pieces to evaluate. A `feed` has other data."""

        def pieces(own: list[Part]) -> list[Any]:
            count = -(-max(map(len, own)) // self._scored)
            columns = (np.split(c, count, 1) for c in self._stack(own, count * self._scored))
            both = [*zip(*columns, strict=True)]
            is_far = self._devices.several or self.program.tactics.queues
            return (
                self._devices.per_run(both) if is_far and not (feed or self._feed).streams else both
            )

        return {name: pieces([own[name] for own in parts]) for name in parts[0] if parts[0][name]}

    def evaluate(
        self,
        weights: Weights,
        chunks: Chunks,
        temperatures: list[float] | None = None,
        feed: Feed | None = None,
    ) -> Chunks:
        """The outcomes of each chunk, on the device. Calibration needs `temperatures`."""
        feed = feed or self._feed
        given = weights, self._values, temperatures and self.place([*np.array(temperatures, "f4")])

        def of_chunk(rows: Any, labels: Any) -> Outcomes:
            pool, rows = feed(rows)
            if not feed.streams:
                return self._compiled.outcomes(pool, *given, rows, labels)
            # The host would otherwise read ahead, and queue the whole split on the device.
            batch = self._devices.per_run((rows, labels))
            return jax.block_until_ready(self._compiled.outcomes(pool, *given, *batch))

        return {name: [of_chunk(*chunk) for chunk in own] for name, own in chunks.items()}

    def outcomes(self, evaluated: list[Chunks], parts: Parts) -> list[dict[Any, Outcomes]]:
        """For each run and part, on the host, with a leading axis for the evaluations."""
        found: list[dict[Any, Outcomes]] = [{} for _ in parts]
        fetched = self._devices.fetch(evaluated)
        for name in fetched[0] if fetched else ():
            chunks = (chunk for each in fetched for chunk in each[name])
            leaves, layout = jax.tree.flatten(jax.tree.map(lambda *c: np.hstack(c), *chunks))
            leaves = [leaf.reshape(len(leaf), len(fetched), -1, *leaf.shape[2:]) for leaf in leaves]
            for index, own in enumerate(parts):
                found[index][name] = jax.tree.unflatten(
                    layout, [leaf[index, :, : len(own[name])] for leaf in leaves]
                )
        return found

    def measure(self, weights: Weights, every_epoch: bool) -> dict[str, jax.Array]:
        if all(m.every_epoch != every_epoch for m in self.program.blueprint.measures.values()):
            return {}
        pool, *examples = self._measured
        return self._compiled.measure[every_epoch](pool, weights, self._values, *examples)

    def fetch(self, tree: Any) -> Any:
        return jax.tree.map(lambda leaf: leaf[: len(self.runs)], self._devices.fetch(tree))

    def place(self, trees: Sequence[Any]) -> Any:
        return self._devices.per_run(jax.tree.map(lambda *each: np.stack(each), *self._full(trees)))

    @functools.cached_property
    def _values(self) -> RunValues:
        return self.place([self.program.blueprint.completed(values) for values in self._given])

    @functools.cached_property
    def _statistics_batches(self) -> tuple[Any, ...]:
        shape = STATISTICS_BATCHES, self.program.blueprint.slice_size
        return self._examples([run.sample(run.indexed, *shape) for run in self.runs], shape[0])

    @functools.cached_property
    def _measured(self) -> tuple[Any, ...]:
        count = self.program.blueprint.measured
        parts = [run.sample(run.validation or run.train, count) for run in self.runs]
        return self._examples(parts, count)

    @property
    def _log_shape(self) -> tuple[int, int]:
        return self.capacity, len(jax.tree.leaves(self.program.log))

    def _full(self, items: Sequence[Any]) -> list[Any]:
        return [*items, *[items[-1]] * (self.size - len(items))]

    def _stack(self, parts: list[Part], length: int) -> list[np.ndarray]:
        """The rows, the labels and whatever else the parts have, filled up to that length."""
        kinds = "int32", self.program.blueprint.task.label_type, "int32"
        shape = self.size, length, *parts[0].rows.shape[1:]
        stacked = [np.empty(shape, kind) for kind in kinds[: len(vars(parts[0]))]]
        for index, part in enumerate(self._full(parts)):
            for whole, column in zip(stacked, vars(part).values(), strict=True):
                whole[index, : len(column)], whole[index, len(column) :] = column, column[-1]
        return stacked

    def _examples(self, parts: list[Part], length: int) -> tuple[Any, ...]:
        rows, *labels = self._stack(parts, length)
        pool, rows = self._feed(rows)
        return pool, *self._devices.per_run((rows, *labels))
