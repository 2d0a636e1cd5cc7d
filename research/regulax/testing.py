"""The contract that every regularizer keeps: `rx.testing.check(MyMethod)`."""

import dataclasses
import functools
from typing import Any, NamedTuple

import flax.linen as nn
import jax
import jax.numpy as jnp
import numpy as np
from flax.traverse_util import flatten_dict

from regulax.execution.identity import program_digest
from regulax.regularizers.arguments import Params, Task, Weights
from regulax.regularizers.base import Regularizer
from regulax.sites import site
from regulax.study.optimizers import SGD
from regulax.study.training import Training
from regulax.training.blueprint import Blueprint
from regulax.training.evaluation import STATISTICS_BATCHES
from regulax.training.monitor import Stopping
from regulax.training.program import Program
from regulax.training.run import COLUMNS
from regulax.training.state import Values

_SHAPE, _CLASSES, _BATCH = (6, 6, 3), 3, 16
_TRAINING = Training(SGD(0.1), epochs=1, batch_size=_BATCH)
_EVALUATION_HOOKS = ("normalize", "for_evaluation", "predict")


def check(method: Regularizer | type[Regularizer]) -> None:
    """Train a tiny net with and without a method, and raise `AssertionError` unless the method

    - changes the result, and keeps it finite;
    - computes the same every time, so that its runs can be resumed and reused;
    - leaves the initial weights and the random streams of others as they are;
    - leaves evaluation as it is, unless it has a hook for that;
    - equals the baseline at the neutral values that it declares.
    """
    method = method() if isinstance(method, type) else method
    name, others = type(method).__name__, (_Witness(), *(cls() for cls in method.requires))
    blueprint, values = _plan((*others, method))
    method.check(Task(_SHAPE, _CLASSES, _BATCH, blueprint.sites, (*others, method), COLUMNS))
    program = Program(blueprint, values)
    repeats = program_digest(program) == program_digest(Program(blueprint, values))
    _require(repeats, f"{name} computes something else each time: draw from the hook's `key`.")

    plain, trained = _baseline(others), _train(program, values)
    _require(np.isfinite(trained.logits).all(), f"{name} makes training diverge.")
    _require(_differ(plain.logits, trained.logits) or _stops(method), f"{name} changes nothing.")
    start = flatten_dict(trained.start)
    same_start = not any(_differ(start[path], w) for path, w in flatten_dict(plain.start).items())
    _require(same_start, f"{name} changes the initial weights of other layers.")
    _require(plain.draws == trained.draws, f"{name} changes the random draws of another method.")
    if not any(map(method.has, _EVALUATION_HOOKS)):
        logits = program.logits(plain.weights, values, _examples()[0][0])
        _require(not _differ(plain.logits, logits), f"{name} changes evaluation.")
    if neutral := method.declared("neutral"):
        own, values = _plan((*others, dataclasses.replace(method, **neutral)))
        idle = _train(program if own == blueprint else Program(own, values), values)
        _require(
            not _differ(plain.logits, idle.logits),
            f"{name} is not neutral at {neutral}: mend it, or declare no neutral value.",
        )


class _Net(nn.Module):
    """Every kind of site."""

    classes: int = 0

    @nn.compact
    def __call__(self, x: jax.Array) -> jax.Array:
        init = nn.initializers.normal(0.4)
        x = site(nn.Conv(8, (1, 1), kernel_init=init, name="conv1")(x), "conv1", "preactivation")
        x = site(nn.relu(x), "conv1", dropout=0.25)
        x += site(nn.Dense(8, kernel_init=init, name="mix")(x), "mix", "branch")
        x = x.reshape(len(x), -1) / 4
        x = site(nn.Dense(8, kernel_init=init, name="dense1")(x), "dense1", "preactivation")
        return nn.Dense(self.classes, kernel_init=init, name="logits")(site(nn.tanh(x), "dense1"))


class _Witness(Regularizer):
    """Sums what its own stream gives."""

    def init_state(self, params: Params) -> jax.Array:
        return jnp.zeros(())

    def update_state(self, state: jax.Array, params: Params, key: jax.Array) -> jax.Array:
        return state + jax.random.uniform(key)


class _Outcome(NamedTuple):
    start: Params
    weights: Weights
    logits: Any
    draws: float


def _plan(methods: tuple[Regularizer, ...]) -> tuple[Blueprint, Values]:
    blueprint, leaves = Blueprint.of(_Net(), _TRAINING, methods, _CLASSES, _SHAPE, "float32")
    moments = np.full(3, 0.5), np.full(3, 0.3)
    return blueprint, Values.of(0, _BATCH * STATISTICS_BATCHES, 1, 1.0, *moments, leaves)


def _examples() -> tuple[np.ndarray, np.ndarray]:
    rng, count = np.random.default_rng(0), (STATISTICS_BATCHES, _BATCH)
    return rng.random((*count, *_SHAPE), np.float32), rng.integers(0, _CLASSES, count, np.int32)


def _train(program: Program, values: Values) -> _Outcome:
    inputs, labels = _examples()
    state = first = program.init(values)
    for batch in zip(inputs, labels, strict=True):
        state = program.step(state, values, *batch)[0]
    weights = Weights(state.params, state.batch_stats)
    if program.blueprint.uses("for_evaluation"):
        weights = program.weights(state, values, inputs, labels)
    draws = float(state.methods[_Witness.method_name()])
    return _Outcome(first.params, weights, program.logits(weights, values, inputs[0]), draws)


@functools.cache
def _baseline(methods: tuple[Regularizer, ...]) -> _Outcome:
    blueprint, values = _plan(methods)
    return _train(Program(blueprint, values), values)


def _stops(method: Any) -> bool:
    """Whether it ends a run that only gets worse, or else reports earlier weights of it."""
    if not method.has("stopping"):
        return False
    epochs, decide = range(1, 1001), Stopping([method])
    worse = {c: [1 / e if "accuracy" in c else float(e) for e in epochs] for c in COLUMNS}
    decisions = (decide({c: own[:epoch] for c, own in worse.items()}) for epoch in epochs)
    return any(stop or not keep for stop, keep in decisions)


def _differ(first: Any, second: Any) -> bool:
    return not np.allclose(first, second, rtol=0, atol=3e-6)


def _require(holds: Any, message: str) -> None:
    if not holds:
        raise AssertionError(message)
