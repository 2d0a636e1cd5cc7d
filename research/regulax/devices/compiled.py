"""A program's functions for a pack of runs, and compiling them before they are needed."""

import contextlib
import functools
from collections.abc import Callable
from concurrent.futures import Executor, Future
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp

from regulax.cache import cache_folder, sweep
from regulax.devices.mesh import Devices
from regulax.platforms import jit
from regulax.regularizers.base import Weights
from regulax.training.blueprint import RunValues
from regulax.training.program import Program

_VISIT_NUMBERS = 5 * 10**10  # weights and activations; signals wait for the end of a visit
_SCANNED_STEPS, _LOOPED_STEPS = 4096, 16  # in a visit
_FEWEST_SCANNED = 64
_LIGHT_ACTIVATIONS = 2**16  # for one example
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


class Need(NamedTuple):
    """A jitted function, and the shapes of the arguments that it will get."""

    function: Any
    arguments: tuple[Any, ...]

    def compile(self) -> Any:
        """JAX keeps the result, for when the function is called."""
        return self.function.lower(*self.arguments).compile()


class Compiled:
    """A program's functions with a leading axis of runs, which read their examples by row."""

    def __init__(self, program: Program, size: int, strategy: str, devices: Devices) -> None:
        self.program, self.size, self.devices = program, size, devices
        is_heavy = program.convolves or program.activations > _LIGHT_ACTIVATIONS
        self.stepwise = is_heavy and program.tactics.steps_heavy_nets
        affordable = max(1, _VISIT_NUMBERS // (size * program.work))
        # A slow step gains nothing from a loop, and within one JAX cannot say where a NaN arose.
        is_slow = strategy == "auto" and (self.stepwise or affordable < _FEWEST_SCANNED)
        self.scans = not (is_slow or strategy == "steps" or jax.debug_nans.value)
        self.most_steps = min(affordable, _SCANNED_STEPS if self.scans else _LOOPED_STEPS)
        self._begun: dict[Need, Future] = {}

        def read(pool: jax.Array, rows: jax.Array) -> jax.Array:
            return pool.at[rows].get(mode="promise_in_bounds")

        def steps(fixed: int | None, shared: Any, carried: Any, values: Any, *batches: Any) -> Any:
            """Take `count` steps from the `first` of the batches, and log each in its row."""
            pool, first, count = shared

            def step(number: Any, carried: Any) -> Any:
                rows, *rest = (column[first + number] for column in batches)
                batch = map(devices.split_batch, (read(pool, rows), *rest))
                state, log = program.step(carried[0], values, *batch)
                row = jnp.array(jax.tree.leaves(log), jnp.float32)
                return state, jax.lax.dynamic_update_index_in_dim(
                    carried[1], row, first + number, 0
                )

            if not self.scans:
                return step(0, carried)
            return jax.lax.fori_loop(0, fixed or count, step, carried)

        def outcomes(pool: jax.Array, weights: Weights, values: Any, heat: Any, *batch: Any) -> Any:
            logits = program.logits(weights, values, devices.split_batch(read(pool, batch[0])))
            task = program.blueprint.task
            return task.outcomes(program.metrics, logits, batch[1], values.fitted, heat)

        def reading(function: Callable[..., Any]) -> Callable[..., Any]:
            def reads(pool: jax.Array, first: Any, values: RunValues, rows: Any, *rest: Any) -> Any:
                return function(first, values, read(pool, rows), *rest)

            return self._lift(reads)

        self.init = self._lift(lambda _, values: program.init(values))
        self._steps = functools.cache(lambda n: self._lift(functools.partial(steps, n), (1,)))
        self.outcomes = self._lift(outcomes)
        self.weights = reading(program.weights)
        self.measure = {every: reading(function) for every, function in program.measure.items()}

    def steps(self, count: int) -> Any:
        """On a CPU, one loop serves all lengths. A GPU would ask the host after every step."""
        return self._steps(count if self.scans and self.program.tactics.queues else None)

    def begin(self, need: Need, threads: Executor) -> None:
        """Compile it on one of those threads, unless that has begun."""
        if (key := _key(need)) not in self._begun:
            self._begun[key] = threads.submit(_quietly, need)

    def finish(self, need: Need) -> None:
        """Compile it here, or wait for the thread that is at it."""
        begun = self._begun.get(key := _key(need))
        if begun is None or begun.cancel() or not begun.result():
            need.compile()
            self._begun[key] = Future()
            self._begun[key].set_result(True)

    def _lift(self, function: Callable[..., Any], donate: tuple[int, ...] = ()) -> Any:
        """Compile a function of one run for the pack. All runs share its first argument."""

        def lifted(shared: Any, *packed: Any) -> Any:
            one = functools.partial(function, shared)
            if self.size > 1:
                axis = "runs" if self.devices.several else None
                return jax.vmap(one, spmd_axis_name=axis)(*packed)
            # Not vmap, which would turn convolutions into slower grouped ones.
            result = one(*jax.tree.map(lambda leaf: leaf[0], packed))
            return jax.tree.map(lambda leaf: leaf[None], result)

        how = {"donate_argnums": () if jax.debug_nans.value else donate}
        return jit(lifted, self.devices.platform, out_shardings=self.devices.by_run, **how)


def _key(need: Need) -> Need:
    leaves, layout = jax.tree.flatten(need.arguments)
    return Need(need.function, (layout, *leaves))


def _quietly(need: Need) -> bool:
    """What fails here fails again when it is needed, for the runs that need it."""
    with contextlib.suppress(Exception):
        return bool(need.compile())
    return False
