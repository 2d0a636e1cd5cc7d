"""The start of a run, and one step of it. Neither knows any regularizer by name."""

import dataclasses
from collections.abc import Callable
from typing import Any

import jax
import jax.numpy as jnp
import optax

from regulax.regularizers.base import Batch, Params, Pass, Weights
from regulax.regularizers.hooks import Hooks
from regulax.training.blueprint import Blueprint
from regulax.training.state import Log, State, Values


def init(blueprint: Blueprint, values: Values) -> State:
    zero = jnp.zeros((), jnp.int32)
    hooks = blueprint.hooks(values, zero, {})
    params, batch_stats = blueprint.network.init(values, hooks, blueprint.shape)
    states = {name: hook(params) for name, hook in hooks.each("init_state")}
    own = {name: hook(params) for name, hook in hooks.each("init_own")}
    optimizer = blueprint.optimizer(values, hooks).init(params)
    own_optimizer = blueprint.plain_optimizer(values, hooks).init(own) if own else None
    state = State(zero, params, batch_stats, optimizer, states, own, own_optimizer)
    # A Python number would be weakly typed, and the second step would compile again.
    return jax.tree.map(lambda leaf: jnp.asarray(leaf, jnp.result_type(leaf)), state)


def step(
    blueprint: Blueprint,
    state: State,
    values: Values,
    inputs: jax.Array,
    labels: jax.Array,
    indices: jax.Array | None = None,
) -> tuple[State, Log]:
    """`indices` are the examples' places in the training split."""
    hooks = hooks_at(blueprint, state, values, indices)
    batch = hooks.chain("on_batch", blueprint.batch(values, inputs, labels))

    def loss(params: Params, own: Any) -> tuple[jax.Array, tuple[Pass, jax.Array]]:
        now = dataclasses.replace(hooks, own=own)
        output = now.objective(forward(blueprint, state, values, now))(params, batch)
        terms = [hook(params) for _, hook in now.each("penalty", batch=batch, output=output)]
        penalty = sum(terms, jnp.zeros(()))
        return output.losses.mean() + penalty, (output, penalty)

    def compute(params: Params) -> tuple[Params, Any]:
        (gradients, own), aux = jax.grad(loss, (0, 1), has_aux=True)(params, state.own)
        return gradients, (*aux, own)

    gradients, (output, penalty, own_gradients) = hooks.around("gradient", compute)(state.params)

    optimizer = blueprint.optimizer(values, hooks)
    params, optimizer_state = _updated(optimizer, gradients, state.optimizer, state.params)
    params = hooks.chain("on_update", params)
    own, own_optimizer = state.own, state.own_optimizer
    if own:
        optimizer = blueprint.plain_optimizer(values, hooks)
        own, own_optimizer = _updated(optimizer, own_gradients, own_optimizer, own)

    seen = {"batch": batch, "output": output, "gradients": gradients}
    updaters = hooks.each("update_state", **seen)
    states = state.methods | {name: hook(state.methods[name], params) for name, hook in updaters}
    scalars = {
        f"{name}/{key}": jnp.asarray(value, jnp.float32).reshape(())
        for name, hook in hooks.each("to_log", **seen)
        for key, value in hook(params).items()
    }

    stats = output.batch_stats
    new = State(state.step + 1, params, stats, optimizer_state, states, own, own_optimizer)
    return new, _log(state.step, values, len(labels), output.losses, penalty, gradients, scalars)


def hooks_at(blueprint: Blueprint, state: State, values: Values, indices: Any) -> Hooks:
    """With the extras that only a step has."""
    hooks = blueprint.hooks(values, state.step, state.methods, state.own)

    def evaluate(inputs: jax.Array, params: Params = state.params) -> jax.Array:
        weights = Weights(hooks.chain("on_weights", params), state.batch_stats)
        return blueprint.network.apply(weights, inputs, values, hooks)[0]

    extras = {"indices": indices, "evaluate": evaluate}
    return dataclasses.replace(hooks, extras=hooks.extras | extras)


def forward(
    blueprint: Blueprint, state: State, values: Values, hooks: Hooks
) -> Callable[..., Pass]:
    def one_pass(params: Params, batch: Batch, draw: str = "") -> Pass:
        weights = Weights(hooks.chain("on_weights", params, draw=draw), state.batch_stats)
        logits, activations, batch_stats = blueprint.network.apply(
            weights, batch.inputs, values, hooks, training=True, noise=True, draw=draw
        )
        return Pass(hooks.losses(logits, batch), logits, activations, batch_stats)

    return one_pass


def _updated(optimizer: Any, gradients: Params, state: Any, params: Params) -> tuple[Params, Any]:
    updates, state = optimizer.update(gradients, state, params)
    return optax.apply_updates(params, updates), state


def _log(
    step: jax.Array,
    values: Values,
    size: int,
    losses: jax.Array,
    penalty: jax.Array,
    gradients: Params,
    scalars: dict[str, jax.Array],
) -> Log:
    """An epoch's last batch is filled up with repeats, which the history does not count."""
    fresh = jnp.minimum(size, values.examples - step % -(-values.examples // size) * size)
    loss = jnp.where(jnp.arange(size) < fresh, losses, 0).sum() / fresh
    # As dot products, no array of squares is written out.
    norm = jnp.sqrt(sum(jnp.vdot(leaf, leaf) for leaf in jax.tree.leaves(gradients)))
    return Log(fresh, loss + penalty, penalty, norm, scalars)
