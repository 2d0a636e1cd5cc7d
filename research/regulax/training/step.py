"""The start of a run, and one step of it. Neither knows any regularizer by name."""

import jax
import jax.numpy as jnp
import optax

from regulax.regularizers.arguments import Batch, Params, Pass, Weights
from regulax.training.blueprint import Blueprint, scaled
from regulax.training.state import Log, State, Values


def init(blueprint: Blueprint, values: Values) -> State:
    zero = jnp.zeros((), jnp.int32)
    hooks = blueprint.hooks(values, zero, {})
    params, batch_stats = blueprint.network.init(values, hooks, blueprint.shape)
    states = {name: hook(params) for name, hook in hooks.each("init_state")}
    state = State(
        zero, params, batch_stats, blueprint.optimizer(values, hooks).init(params), states
    )
    # A Python number would be weakly typed, and the second step would compile again.
    return jax.tree.map(lambda leaf: jnp.asarray(leaf, jnp.result_type(leaf)), state)


def step(
    blueprint: Blueprint, state: State, values: Values, inputs: jax.Array, labels: jax.Array
) -> tuple[State, Log]:
    network = blueprint.network
    hooks = blueprint.hooks(values, state.step, state.methods)
    batch = Batch(scaled(inputs, values), jax.nn.one_hot(labels, network.classes))
    batch = hooks.chain("on_batch", batch)

    def forward(params: Params, batch: Batch, draw: str = "") -> Pass:
        weights = Weights(params, state.batch_stats)
        logits, activations, batch_stats = network.apply(
            weights, batch.inputs, values, hooks, training=True, noise=True, draw=draw
        )
        losses = optax.softmax_cross_entropy(logits, batch.targets)
        return Pass(losses, logits, activations, batch_stats)

    def loss(params: Params) -> tuple[jax.Array, tuple[Pass, jax.Array]]:
        output = hooks.objective(forward)(params, batch)
        terms = [hook(params) for _, hook in hooks.each("penalty", output=output)]
        penalty = sum(terms, jnp.zeros(()))
        return output.losses.mean() + penalty, (output, penalty)

    gradient = hooks.around("gradient", jax.grad(loss, has_aux=True))
    gradients, (output, penalty) = gradient(state.params)

    optimizer = blueprint.optimizer(values, hooks)
    updates, optimizer_state = optimizer.update(gradients, state.optimizer, state.params)
    params = hooks.chain("on_update", optax.apply_updates(state.params, updates))

    updaters = hooks.each("update_state", batch=batch, output=output, gradients=gradients)
    states = state.methods | {name: hook(state.methods[name], params) for name, hook in updaters}

    new = State(state.step + 1, params, output.batch_stats, optimizer_state, states)
    return new, _log(state.step, values, len(labels), output.losses, penalty, gradients)


def _log(
    step: jax.Array,
    values: Values,
    size: int,
    losses: jax.Array,
    penalty: jax.Array,
    gradients: Params,
) -> Log:
    """An epoch's last batch is filled up with repeats, which the history does not count."""
    fresh = jnp.minimum(size, values.examples - step % -(-values.examples // size) * size)
    loss = jnp.where(jnp.arange(size) < fresh, losses, 0).sum() / fresh
    # As dot products, no array of squares is written out.
    norm = jnp.sqrt(sum(jnp.vdot(leaf, leaf) for leaf in jax.tree.leaves(gradients)))
    return Log(fresh, loss + penalty, penalty, norm)
