"""The start of a run, one step of it, and the model's pass. None knows a method by name."""

import dataclasses
import functools
from collections import Counter
from collections.abc import Callable, Container
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import optax
from flax.traverse_util import flatten_dict, unflatten_dict

from regulax.models.adapters import call_model, in_mode
from regulax.models.layers import stored, summed
from regulax.models.sites import Site, filled
from regulax.regularizers.base import Batch, Params, Pass, Weights
from regulax.regularizers.hooks import Hooks, stream
from regulax.training.accumulation import Gradients, accumulated, joined, sliced
from regulax.training.blueprint import Blueprint, RunValues

OWN_DROPOUT = "model/dropout"  # names the model's own, among the sources of noise


class State(NamedTuple):
    step: jax.Array
    params: Any
    batch_stats: Any
    optimizer: Any
    methods: dict[str, Any]  # each regularizer's own state, by the name of its stream
    own: dict[str, Any]  # the parameters of those that have some, by the same names
    own_optimizer: Any


class Log(NamedTuple):
    """One step's contribution to the history."""

    examples: jax.Array
    objective: jax.Array
    penalty: jax.Array
    gradient_norm: jax.Array
    scalars: dict[str, jax.Array]  # the methods' own, as "method/name"


def init(blueprint: Blueprint, values: RunValues) -> State:
    zero = jnp.zeros((), jnp.int32)
    hooks = blueprint.hooks(values, zero)
    params, batch_stats = init_model(blueprint, hooks)
    if start := (values.published or {}).get("trained"):
        params = _overlaid(params, start["params"])
        batch_stats = _overlaid(batch_stats, start.get("batch_stats", {}))
    states = {name: hook(params) for name, hook in hooks.each("init_state")}
    own = {name: hook(params) for name, hook in hooks.each("init_own")}
    optimizer, plain = _optimizers(blueprint, values, hooks)
    own_state = plain.init(own) if own else None
    state = State(zero, params, batch_stats, optimizer.init(params), states, own, own_state)
    # A Python number would be weakly typed, and the second step would compile again.
    return jax.tree.map(lambda leaf: jnp.asarray(leaf, jnp.result_type(leaf)), state)


def step(
    blueprint: Blueprint,
    state: State,
    values: RunValues,
    inputs: jax.Array,
    labels: jax.Array,
    indices: jax.Array | None = None,
) -> tuple[State, Log]:
    """One update on one batch. `indices` are the examples' places in the training split."""
    hooks = hooks_at(blueprint, state, values, indices)
    if blueprint.slices > 1:
        batch, compute = _in_slices(blueprint, state, values, inputs, labels, indices)
    else:
        batch = batch_of(blueprint, values, inputs, labels, hooks)
        compute = functools.partial(gradients_at, blueprint, state, hooks, batch)
    gradients, (output, penalty, own_gradients) = hooks.around("gradient", compute)(state.params)
    gradients = stored(gradients)  # or a penalty's would be found anew for each of its uses

    optimizer, plain = _optimizers(blueprint, values, hooks)
    updates, optimizer_state = optimizer.update(gradients, state.optimizer, state.params)
    params = hooks.chain("on_update", optax.apply_updates(state.params, updates))
    own, own_state = state.own, state.own_optimizer
    if own:
        updates, own_state = plain.update(own_gradients, own_state, own)
        own = optax.apply_updates(own, updates)

    seen = {"batch": batch, "output": output, "gradients": gradients}
    updaters = hooks.each("update_state", **seen)
    states = state.methods | {name: hook(state.methods[name], params) for name, hook in updaters}
    scalars = {
        f"{name}/{key}": jnp.asarray(value, jnp.float32).reshape(())
        for name, hook in hooks.each("to_log", **seen)
        for key, value in hook(params).items()
    }

    # An epoch's last batch is filled up with repeats, which the history does not count.
    size = len(labels)
    steps_per_epoch = -(-values.examples // size)
    left_in_epoch = values.examples - state.step % steps_per_epoch * size
    counted = jnp.minimum(size, left_in_epoch)
    objective = jnp.where(jnp.arange(size) < counted, output.losses, 0).sum() / counted + penalty
    norm = jnp.sqrt(summed(jnp.square, jax.tree.leaves(gradients)))
    new = State(state.step + 1, params, output.batch_stats, optimizer_state, states, own, own_state)
    return new, Log(counted, objective, penalty, norm, scalars)


def gradients_at(
    blueprint: Blueprint, state: State, hooks: Hooks, batch: Batch, params: Params
) -> Gradients:
    def loss(params: Params, own: Any) -> tuple[jax.Array, tuple[Pass, jax.Array]]:
        now = dataclasses.replace(hooks, own=own)
        output = now.objective(forward(blueprint, state, now))(params, batch)
        terms = [hook(params) for _, hook in now.each("penalty", batch=batch, output=output)]
        penalty = sum(terms, jnp.zeros(()))
        return output.losses.mean() + penalty, (output, penalty)

    (gradients, own), aux = jax.grad(loss, (0, 1), has_aux=True)(params, state.own)
    return gradients, (*aux, own)


def batch_of(
    blueprint: Blueprint, values: RunValues, inputs: jax.Array, labels: Any, hooks: Hooks | None
) -> Batch:
    """Stored examples as the trained model gets them: after any hooks, and any frozen stem."""
    batch = Batch(blueprint.inputs(values, inputs), blueprint.task.targets(labels, values.fitted))
    batch = hooks.chain("on_batch", batch) if hooks else batch
    return batch._replace(inputs=blueprint.stem(values, batch.inputs))


def hooks_at(blueprint: Blueprint, state: State, values: RunValues, indices: Any) -> Hooks:
    """The hooks of a step, with the methods' state and the extras that only a step has."""
    hooks = blueprint.hooks(values, state.step)
    hooks = dataclasses.replace(hooks, states=state.methods, own=state.own)

    def evaluate(inputs: jax.Array, params: Params = state.params) -> jax.Array:
        weights = Weights(hooks.chain("on_weights", params), state.batch_stats)
        return apply_model(blueprint, weights, inputs, hooks)[0]

    extras = {"indices": indices, "evaluate": evaluate}
    return dataclasses.replace(hooks, extras=hooks.extras | extras)


def forward(blueprint: Blueprint, state: State, hooks: Hooks) -> Callable[..., Pass]:
    def one_pass(params: Params, batch: Batch, draw: str = "") -> Pass:
        weights = Weights(hooks.chain("on_weights", params, draw=draw), state.batch_stats)
        logits, activations, batch_stats = apply_model(
            blueprint, weights, batch.inputs, hooks, training=True, noise=True, draw=draw
        )
        losses = blueprint.task.losses(logits, batch.targets, hooks.on_loss(logits, batch))
        return Pass(losses, logits, activations, batch_stats)

    return one_pass


def init_model(blueprint: Blueprint, hooks: Hooks) -> Weights:
    model, mode = in_mode(blueprint.model, False)
    with filled(lambda x, site: hooks.normalize(x, site, training=False)):
        example = jnp.zeros((1, *blueprint.anatomy.sites[0].shape))
        variables = model.init(stream(hooks.key, "init"), example, **mode)
    return Weights(variables["params"], variables.get("batch_stats", {}))


def apply_model(
    blueprint: Blueprint,
    weights: Weights,
    x: jax.Array,
    hooks: Hooks,
    *,
    training: bool = False,
    noise: bool = False,
    only: Container[str] | None = None,
    draw: str = "",
) -> tuple[jax.Array, dict[str, jax.Array], Any]:
    """The logits, the activations by site and the new batch statistics, of unstandardized inputs.

    `only` limits the noise to some sources: methods by their names, and `OWN_DROPOUT`.
    """
    activations: dict[str, jax.Array] = {}
    uses: Counter[str] = Counter()
    known = {site.id: site for site in blueprint.anatomy.sites}

    def fill(x: jax.Array, site: Site) -> jax.Array:
        # Only the whole model's trace shows where a site lies.
        site = dataclasses.replace(known.get(site.id, site), shape=site.shape)
        uses[site.id] += 1
        again = f"#{uses[site.id]}" if uses[site.id] > 1 else ""  # a module may be called twice
        activations[site.id + again] = x = hooks.normalize(x, site, training)
        for name, hook in hooks.each("at_site", draw + again, site) if noise else ():
            if only is None or name in only:
                x = hook(x, site).astype(x.dtype)
        return x

    params = jax.tree.map(lambda p: p.astype(blueprint.precision), weights.params)
    x = _standardized(x, blueprint.standardize, hooks).astype(blueprint.precision)
    x = fill(x, Site("input", "input", x.shape[1:]))

    model, key = blueprint.model, stream(hooks.key, f"model/{draw}")
    variables = {"params": params, "batch_stats": weights.batch_stats}
    dropping = noise and (only is None or OWN_DROPOUT in only)
    with filled(fill):
        outputs, batch_stats = call_model(model, variables, x, key, training, dropping)
    logits = blueprint.task.logits(outputs, x.shape[0], type(model).__name__)
    return logits, activations, batch_stats


def _in_slices(
    blueprint: Blueprint, state: State, values: RunValues, *examples: Any
) -> tuple[Batch, Callable[[Params], Gradients]]:
    """To the hooks that shape the loss, each slice is a batch with draws of its own."""

    def hooks_of(number: jax.Array, indices: Any) -> Hooks:
        hooks = hooks_at(blueprint, state, values, indices)
        return dataclasses.replace(hooks, key=jax.random.fold_in(hooks.key, number))

    inputs, labels, indices = sliced(examples, blueprint.slices)
    places = jnp.arange(blueprint.slices), indices
    batches = jax.lax.map(
        lambda one: batch_of(blueprint, values, one[1], one[2], hooks_of(*one[0])),
        (places, inputs, labels),
    )

    def compute(params: Params) -> Gradients:
        def of_slice(one: Any, batch_stats: Any) -> Gradients:
            now = state._replace(batch_stats=batch_stats)
            return gradients_at(blueprint, now, hooks_of(*one[0]), one[1], params)

        return accumulated(of_slice, (places, batches), state.batch_stats, (params, state.own))

    return joined(batches), compute


def _standardized(x: jax.Array, by: str, hooks: Hooks) -> jax.Array:
    if by == "example":
        axes = tuple(range(1, x.ndim))
        spread = jnp.maximum(x.std(axes, keepdims=True), x[0].size ** -0.5 / 255)
        return (x - x.mean(axes, keepdims=True)) / spread
    return (x - hooks.extras["mean"]) / hooks.extras["deviation"] if by == "dataset" else x


def _overlaid(fresh: Any, published: Any) -> Any:
    return unflatten_dict(flatten_dict(fresh) | flatten_dict(published))


def _optimizers(blueprint: Blueprint, values: RunValues, hooks: Hooks) -> tuple[Any, Any]:
    """One optimizer for the model's parameters, and one without decay for the methods' own."""
    plain = blueprint.unpack(values)[0].build(hooks.extras["learning_rate"])
    return optax.chain(plain, *(hook() for _, hook in hooks.each("transformation"))), plain
