"""Evaluation mode: the weights to score, their logits, and the study's measures."""

import dataclasses
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import jax
import jax.numpy as jnp
from flax.traverse_util import flatten_dict

from regulax.errors import InputError
from regulax.regularizers.arguments import Batch, Params, Weights
from regulax.training.blueprint import Blueprint, scaled
from regulax.training.state import State, Values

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
    blueprint: Blueprint, state: State, values: Values, inputs: jax.Array, labels: jax.Array
) -> Weights:
    """The weights to evaluate. `inputs` are training batches, for taking statistics anew."""
    network = blueprint.network

    def statistics(params: Params, noise: bool = True) -> Any:
        """Batch statistics that fit `params`, with or without noise and augmentation."""
        names = flatten_dict(state.batch_stats)
        if any((*path[:-1], "count") not in names for path in names):
            raise InputError(
                "Statistics can be taken anew only for rx.BatchNorm: in your model, replace "
                "nn.BatchNorm by a preactivation site."
            )
        # With a count of 0, a layer's running statistics become those of the batch.
        empty = Weights(params, jax.tree.map(jnp.zeros_like, state.batch_stats))

        def of_batch(index: jax.Array) -> Any:
            hooks = blueprint.hooks(values, state.step, state.methods)
            hooks = dataclasses.replace(hooks, key=jax.random.fold_in(hooks.key, index))
            targets = jax.nn.one_hot(labels[index], network.classes)
            batch = Batch(scaled(inputs[index], values), targets)
            batch = hooks.chain("on_batch", batch) if noise else batch
            return network.apply(empty, batch.inputs, values, hooks, training=True, noise=noise)[2]

        each = jax.lax.map(of_batch, jnp.arange(len(inputs))) if names else {}
        return jax.tree.map(lambda leaf: leaf.mean(0), each)

    hooks = blueprint.hooks(values, state.step, state.methods)
    current = Weights(state.params, state.batch_stats)
    return hooks.chain("for_evaluation", current, statistics=statistics)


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

    def model(inputs: jax.Array, key: jax.Array | None = None) -> jax.Array:
        drawn = hooks if key is None else dataclasses.replace(hooks, key=key)
        return blueprint.network.apply(weights, inputs, values, drawn, noise=key is not None)[0]

    return hooks.around("predict", model)(x)
