"""Evaluation mode: the weights to score, their logits, and the study's measures."""

import dataclasses
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import jax
import jax.numpy as jnp
from flax.traverse_util import flatten_dict, unflatten_dict

from regulax.regularizers.base import Params, Weights
from regulax.training.blueprint import Blueprint, scaled
from regulax.training.state import State, Values
from regulax.training.step import hooks_at

STATISTICS_BATCHES = 8


@dataclass(frozen=True)
class Trained:
    """What a measure sees. `inputs` and `labels` are validation examples, or else training ones."""

    params: Params
    batch_stats: Any
    inputs: jax.Array
    labels: jax.Array
    predict: Callable[[jax.Array], jax.Array]  # unstandardized inputs -> class probabilities
    activations: Callable[[jax.Array], dict[str, jax.Array]]  # the same -> values by site


def weights(
    blueprint: Blueprint,
    state: State,
    values: Values,
    inputs: jax.Array,
    labels: jax.Array,
    indices: jax.Array | None = None,
) -> Weights:
    """The weights to evaluate. `inputs` are training batches, for taking statistics anew."""
    network = blueprint.network
    hooks = blueprint.hooks(values, state.step, state.methods, state.own)

    def statistics(params: Params, noise: bool = True) -> Any:
        """Batch statistics that fit `params`, with or without noise and augmentation."""
        params = hooks.chain("on_weights", params)

        def of_batch(index: jax.Array) -> Any:
            now = hooks_at(blueprint, state, values, None if indices is None else indices[index])
            now = dataclasses.replace(now, key=jax.random.fold_in(now.key, index))
            batch = blueprint.batch(values, inputs[index], labels[index])
            x = (now.chain("on_batch", batch) if noise else batch).inputs

            def updated(stats: Any) -> Any:
                given = Weights(params, stats)
                return network.apply(given, x, values, now, training=True, noise=noise)[2]

            return _of_one_batch(updated, state.batch_stats)

        if not state.batch_stats:
            return {}
        each = flatten_dict(jax.lax.map(of_batch, jnp.arange(len(inputs))))
        found = {path: leaf.mean(0) for path, leaf in each.items()}
        return unflatten_dict(flatten_dict(state.batch_stats) | found)

    current = Weights(state.params, state.batch_stats)
    params, batch_stats = hooks.chain("for_evaluation", current, statistics=statistics)
    return Weights(hooks.chain("on_weights", params), batch_stats)


def _of_one_batch(updated: Callable[[Any], Any], stats: Any) -> Any:
    """A running statistic becomes m x itself + (1 - m) x the batch's. Its derivative gives m."""
    flat = flatten_dict(stats)
    running = {path: leaf for path, leaf in flat.items() if path[-1] in ("mean", "var")}
    # With a count of 0, regulax's own layer has m = 0.
    fresh = {path: 0 * leaf for path, leaf in flat.items() if path[-1] == "count"}

    def after(before: Any) -> Any:
        found = flatten_dict(updated(unflatten_dict(flat | fresh | before)))
        return {path: found[path] for path in running}

    zeros, ones = (jax.tree.map(like, running) for like in (jnp.zeros_like, jnp.ones_like))
    shares, momenta = jax.jvp(after, (zeros,), (ones,))
    found = {p: jnp.where(m < 1, shares[p] / (1 - m), running[p]) for p, m in momenta.items()}
    return unflatten_dict(found)


def logits(blueprint: Blueprint, weights: Weights, values: Values, inputs: jax.Array) -> jax.Array:
    return _logits(blueprint, weights, values, scaled(inputs, values))


def measure(
    blueprint: Blueprint,
    every_epoch: bool,
    weights: Weights,
    values: Values,
    inputs: jax.Array,
    labels: jax.Array,
) -> dict[str, jax.Array]:
    hooks = blueprint.hooks(values, 0, {})
    model = Trained(
        *weights,
        scaled(inputs, values),
        labels,
        predict=lambda x: jax.nn.softmax(_logits(blueprint, weights, values, x)),
        activations=lambda x: blueprint.network.apply(weights, x, values, hooks)[1],
    )
    due = {name: m for name, m in blueprint.measures.items() if m.every_epoch == every_epoch}
    found = flatten_dict({name: m.function(model) for name, m in due.items()})
    return {"/".join(map(str, path)): jnp.asarray(v, jnp.float32) for path, v in found.items()}


def _logits(blueprint: Blueprint, weights: Weights, values: Values, x: jax.Array) -> jax.Array:
    hooks = blueprint.hooks(values, 0, {})

    def model(
        inputs: jax.Array, key: jax.Array | None = None, only: type | None = None
    ) -> jax.Array:
        drawn = hooks if key is None else dataclasses.replace(hooks, key=key)
        noise = key is not None and (only or True)
        return blueprint.network.apply(weights, inputs, values, drawn, noise=noise)[0]

    return hooks.around("predict", model)(x)
