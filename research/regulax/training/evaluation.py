"""Evaluation mode: the weights to score, their logits, and the study's measures."""

import dataclasses
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import jax
import jax.numpy as jnp
from flax.traverse_util import flatten_dict, unflatten_dict

from regulax.regularizers.base import Params, Weights
from regulax.regularizers.dropout import Dropout
from regulax.training.blueprint import Blueprint, RunValues
from regulax.training.step import OWN_DROPOUT, State, apply_model, batch_of, hooks_at

STATISTICS_BATCHES = 8


@dataclass(frozen=True)
class Trained:
    """What a measure sees.

    Attributes:
        params, batch_stats: The weights.
        inputs, labels: Up to 1,000 validation examples, or training ones if there are none. For a
            pretrained model, the inputs are what its frozen stem gives. A table's are encoded.
        predict: A function from inputs like those to class probabilities or, in a regression, to
            values.
        activations: A function from inputs like those to the values at each site.
    """

    params: Params
    batch_stats: Any
    inputs: jax.Array
    labels: jax.Array
    predict: Callable[[jax.Array], jax.Array]
    activations: Callable[[jax.Array], dict[str, jax.Array]]


@dataclass(frozen=True)
class Measure:
    """Something to record about each reported run, beside its scores.

    Attributes:
        function: A pure JAX function from a `Trained` to an array, or to a dict of arrays.
        every_epoch: Whether to take it at each row of the history, and not of the reported weights.
    """

    function: Callable[[Trained], Any]
    every_epoch: bool = False


def weights(
    blueprint: Blueprint,
    state: State,
    values: RunValues,
    inputs: jax.Array,
    labels: jax.Array,
    indices: jax.Array | None = None,
) -> Weights:
    """The weights to evaluate. `inputs` are training batches, for taking statistics anew."""
    hooks, flat = hooks_at(blueprint, state, values, None), flatten_dict(state.batch_stats)
    running = {path: leaf for path, leaf in flat.items() if path[-1] in ("mean", "var")}
    # With a count of 0, regulax's own layer has a momentum of 0.
    fresh = {path: 0 * leaf for path, leaf in flat.items() if path[-1] == "count"}

    def statistics(params: Params, noise: bool = True) -> Any:
        """Batch statistics that fit `params`, with or without noise and augmentation."""
        params = hooks.chain("on_weights", params)

        def of_batch(index: jax.Array) -> Any:
            now = hooks_at(blueprint, state, values, None if indices is None else indices[index])
            now = dataclasses.replace(now, key=jax.random.fold_in(now.key, index))
            x = batch_of(blueprint, values, inputs[index], labels[index], now if noise else None)[0]

            def after(before: Any) -> Any:
                given = Weights(params, unflatten_dict(flat | fresh | before))
                stats = apply_model(blueprint, given, x, now, training=True, noise=noise)[2]
                return {path: flatten_dict(stats)[path] for path in running}

            # A statistic becomes m x itself + (1 - m) x the batch's, and its derivative gives m.
            zeros, ones = (jax.tree.map(like, running) for like in (jnp.zeros_like, jnp.ones_like))
            shares, momenta = jax.jvp(after, (zeros,), (ones,))
            return {p: jnp.where(m < 1, shares[p] / (1 - m), flat[p]) for p, m in momenta.items()}

        each = jax.lax.map(of_batch, jnp.arange(len(inputs))) if flat else {}
        return unflatten_dict(flat | {path: leaf.mean(0) for path, leaf in each.items()})

    current = Weights(state.params, state.batch_stats)
    params, batch_stats = hooks.chain("for_evaluation", current, statistics=statistics)
    return Weights(hooks.chain("on_weights", params), batch_stats)


def logits(blueprint: Blueprint, weights: Weights, values: RunValues, stored: Any) -> jax.Array:
    inputs = blueprint.stem(values, blueprint.inputs(values, stored))
    return _logits(blueprint, weights, values, inputs)


def _logits(blueprint: Blueprint, weights: Weights, values: RunValues, inputs: Any) -> jax.Array:
    hooks = blueprint.hooks(values)

    def model(x: jax.Array, key: jax.Array | None = None, only: type | None = None) -> jax.Array:
        drawn = hooks if key is None else dataclasses.replace(hooks, key=key)
        sources = None
        if only is not None:
            sources = {name for name, method in hooks.methods.items() if isinstance(method, only)}
            if issubclass(Dropout, only):
                sources.add(OWN_DROPOUT)
        return apply_model(blueprint, weights, x, drawn, noise=key is not None, only=sources)[0]

    task = blueprint.task
    predict = hooks.around("predict", model, target_deviation=task.deviation(values.fitted))
    return task.restored(predict(inputs), values.fitted)


def measure(
    blueprint: Blueprint,
    every_epoch: bool,
    weights: Weights,
    values: RunValues,
    inputs: jax.Array,
    labels: jax.Array,
) -> dict[str, jax.Array]:
    model = Trained(
        params=weights.params,
        batch_stats=weights.batch_stats,
        inputs=batch_of(blueprint, values, inputs, labels, None).inputs,
        labels=labels,
        predict=lambda x: blueprint.task.predict(_logits(blueprint, weights, values, x)),
        activations=lambda x: apply_model(blueprint, weights, x, blueprint.hooks(values))[1],
    )
    due = {name: m for name, m in blueprint.measures.items() if m.every_epoch == every_epoch}
    taken = flatten_dict({name: m.function(model) for name, m in due.items()})
    return {"/".join(map(str, path)): jnp.asarray(v, jnp.float32) for path, v in taken.items()}
