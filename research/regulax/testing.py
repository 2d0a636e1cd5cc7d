"""The contract that every regularizer keeps: `rx.testing.check(MyMethod)`."""

import contextlib
import dataclasses
import functools
from typing import Any, NamedTuple

import flax.linen as nn
import jax
import jax.numpy as jnp
import numpy as np
from flax.traverse_util import flatten_dict

from regulax.devices.steps import Steps
from regulax.errors import InputError
from regulax.execution.identity import trace_digest
from regulax.models.sites import Site, site
from regulax.regularizers.base import Params, Pass, Regularizer
from regulax.training.metrics import Accuracy
from regulax.training.optimization import SGD, Training
from regulax.training.program import Program
from regulax.training.run import history_columns
from regulax.training.stopping import decider

_SHAPE, _BATCH, _STEPS = (6, 6, 3), 16, 8
_TRAINING = Training(SGD(0.1), epochs=1, batch_size=_BATCH)


# A GPU's default products are too coarse to tell a small fault from rounding.
@jax.default_matmul_precision("highest")
def check(
    method: Regularizer | type[Regularizer], model: Any = None, shape: tuple[int, ...] = _SHAPE
) -> None:
    """Train a tiny net with and without a method.

    Raises `AssertionError` unless the method

    - changes the result, and keeps it finite;
    - computes the same every time, so that its runs can be resumed and reused;
    - leaves the initial weights and the random draws of others as they are;
    - evaluates an example alike in any batch;
    - mixes targets in the shares in which it mixes examples;
    - equals the baseline at the neutral values that it declares.

    Args:
        method: An instance, or a class to try at its defaults.
        model: One of your own, in place of the tiny net.
        shape: Of one input of that model.
    """
    method = method() if isinstance(method, type) else method
    name, others = type(method).__name__, tuple(cls() for cls in method.requires)
    net = _Net() if model is None else model
    try:
        steps = _steps(net, (*others, method), shape)
    except InputError as error:
        raise AssertionError(str(error)) from error
    again = Program(steps.program.blueprint, steps.values)
    repeats = trace_digest(steps.program.calls()) == trace_digest(again.calls())
    _require(repeats, f"{name} computes something else each time: draw from the hook's `key`.")

    plain = _baseline(others) if model is None else _train(_steps(net, others, shape), shape)
    trained = _train(steps, shape)
    _require(np.isfinite(trained.logits).all(), f"{name} makes training diverge.")
    _require(_differ(plain.logits, trained.logits) or _stops(method), f"{name} changes nothing.")
    start = flatten_dict(trained.start)
    same_start = not any(_differ(start.get(p, w), w) for p, w in flatten_dict(plain.start).items())
    _require(same_start, f"{name} changes the initial weights of other layers.")
    alone = np.allclose(trained.logits[:4], trained.regrouped[:4], rtol=1e-4, atol=1e-4)
    _require(alone, f"With {name}, an example's evaluation depends on the rest of its batch.")
    if neutral := method.declared("neutral"):
        idle = _train(_steps(net, (*others, dataclasses.replace(method, **neutral)), shape), shape)
        _require(
            not _differ(plain.logits, idle.logits),
            f"{name} is not neutral at {neutral}: mend it, or declare no neutral value.",
        )
    if method.has("objective") or method.has("gradient") or method.has("on_batch"):
        # A method whose code names the layers of its own model cannot be probed.
        with contextlib.suppress(*(() if model is None else (InputError, KeyError))):
            anywhere = {"sites": None} if model is not None and hasattr(method, "sites") else {}
            _probe(dataclasses.replace(method, **anywhere), others)


class _Net(nn.Module):
    """Every kind of site. If `linear`, each logit is the mean input, plus one of `offsets`."""

    linear: bool = False
    classes: int = 0

    @nn.compact
    def __call__(self, x: jax.Array) -> jax.Array:
        def layer(kind: Any, name: str, x: jax.Array, *sizes: Any) -> jax.Array:
            y = kind(*sizes, kernel_init=nn.initializers.normal(0.4), name=name)(x)
            return 0 * y + x.mean(-1, keepdims=True) if self.linear else y

        first, second = (lambda x: x,) * 2 if self.linear else (nn.relu, nn.tanh)
        x = site(layer(nn.Conv, "conv1", x, 8, (1, 1)), "conv1", "preactivation")
        x = site(first(x), "conv1", dropout=0.25)
        x += site(layer(nn.Dense, "mix", x, 8), "mix", "branch")
        x = site(layer(nn.Dense, "dense1", x.reshape(len(x), -1) / 4, 8), "dense1", "preactivation")
        logits = layer(nn.Dense, "logits", site(second(x), "dense1"), self.classes)
        if not self.linear:
            return logits
        offsets = self.param("offsets", nn.initializers.zeros, (_BATCH**2,)).reshape(_BATCH, -1)
        # The witness writes its draw into the first of these sites, and reads it at the second.
        site(site(jnp.zeros((len(x), 1)), "drawn", dropout=None), "seen", dropout=None)
        return logits + jnp.resize(offsets, logits.shape)


class _Witness(Regularizer):
    """Keeps what a step's pass gave, and the noise that it drew for that pass."""

    order = 10**6

    def acts_at(self, site: Site) -> bool:
        return site.name == "drawn"

    def at_site(self, x: jax.Array, site: Site, key: jax.Array) -> jax.Array:
        return jnp.full_like(x, jax.random.uniform(key))

    def init_state(self, params: Params) -> Any:
        return jnp.zeros(()), jnp.zeros(_BATCH), jnp.zeros((_BATCH, _BATCH))

    def update_state(self, state: Any, params: Params, output: Pass, gradients: Params) -> Any:
        # The logits are equal, so the gradient is (1 / classes - target) / examples.
        targets = 1 / _BATCH - _BATCH * gradients["offsets"].reshape(_BATCH, -1)
        return output.activations["seen:output"][0, 0], output.logits[:_BATCH, 0], targets


class _Outcome(NamedTuple):
    start: Params
    logits: Any
    regrouped: Any  # with other examples after the first four


def _examples(shape: tuple[int, ...]) -> tuple[np.ndarray, np.ndarray]:
    rng, count = np.random.default_rng(0), _STEPS * _BATCH
    return rng.random((count, *shape), np.float32), rng.choice(3, count, p=(0.5, 0.3, 0.2))


def _steps(model: Any, methods: tuple[Regularizer, ...], shape: tuple[int, ...]) -> Steps:
    return Steps(model, methods, *_examples(shape), _TRAINING)


def _train(steps: Steps, shape: tuple[int, ...]) -> _Outcome:
    state = first = steps.init()
    for indices in np.arange(_STEPS * _BATCH).reshape(_STEPS, -1):
        state = steps.step(state, indices)[0]
    weights, x = steps.weights(state), _examples(shape)[0]
    batches = x[:_BATCH], np.r_[x[:4], x[4 - _BATCH :] / 4]
    return _Outcome(first.params, *(steps.logits(weights, batch) for batch in batches))


@functools.cache
def _baseline(methods: tuple[Regularizer, ...]) -> _Outcome:
    return _train(_steps(_Net(), methods, _SHAPE), _SHAPE)


def _probe(method: Regularizer, others: tuple[Regularizer, ...]) -> None:
    """Each example has a class of its own, and one at a time is lit, to see where it goes."""
    name, training = type(method).__name__, dataclasses.replace(_TRAINING, standardize="none")
    x = np.r_[np.zeros((_BATCH, *_SHAPE)), np.ones((_BATCH, *_SHAPE))]
    y, places = np.tile(np.arange(_BATCH), 2), np.arange(_BATCH)
    plain, steps = (
        Steps(_Net(linear=True), (*others, *own, _Witness()), x, y, training)
        for own in ((), (method,))
    )

    def witnessed(steps: Steps, step: int, lit: int) -> Any:
        state = steps.init()._replace(step=jnp.int32(step))
        return steps.step(state, places + _BATCH * (places == lit))[0].methods[
            _Witness.method_name()
        ]

    for step in range(_STEPS):
        (draw, dark, targets), expected = witnessed(steps, step, -1), witnessed(plain, step, -1)[0]
        _require(draw == expected, f"{name} changes the random draws of another method.")
        shares = np.transpose([witnessed(steps, step, lit)[1] - dark for lit in range(_BATCH)])
        targets = targets - targets.min(1, keepdims=True)  # without any smoothing
        rows = (shares.sum(1) > 1e-6) & (targets.sum(1) > 1e-6)
        shares, targets = (own[rows] / own[rows].sum(1, keepdims=True) for own in (shares, targets))
        # Mixing only the inputs, or only the targets, is a method of its own.
        both = all(
            (own[~np.eye(_BATCH, dtype=bool)[rows]] > 0.01).any() for own in (shares, targets)
        )
        _require(
            not both or np.allclose(shares, targets, atol=0.05),
            f"{name} mixes targets otherwise than examples: draw both from `shared_key`.",
        )


def _stops(method: Any) -> bool:
    """Whether it ends a run that only gets worse, or else reports earlier weights of it."""
    if not method.has("stopping"):
        return False
    epochs, decide = range(1, 1001), decider([method], Accuracy(), 0)
    worse = {c: [1 / e if "accuracy" in c else float(e) for e in epochs] for c in history_columns()}
    decisions = (decide({c: own[:epoch] for c, own in worse.items()}) for epoch in epochs)
    return any(stop or not keep for stop, keep in decisions)


def _differ(first: Any, second: Any) -> bool:
    return not np.allclose(first, second, rtol=0, atol=3e-6)


def _require(holds: Any, message: str) -> None:
    if not holds:
        raise AssertionError(message)
