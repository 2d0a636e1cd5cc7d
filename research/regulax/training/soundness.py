"""Refusing a model, or a set of methods, that would not be computed as it was written."""

import dataclasses
import functools
from collections.abc import Callable, Sequence
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
import optax

from regulax.errors import InputError
from regulax.models.adapters import FLAGS, FromNNX
from regulax.regularizers.base import Regularizer, Task, Weights
from regulax.regularizers.dropout import Dropout
from regulax.training import step
from regulax.training.anatomy import following, is_among
from regulax.training.blueprint import Blueprint, RunValues
from regulax.training.program import Program

HOW_TO_TELL = f"Let it take its mode as an argument or a field named {', '.join(FLAGS)}."


def check_methods(
    blueprint: Blueprint, methods: Sequence[Regularizer], columns: tuple[str, ...]
) -> None:
    """Refuse a method that cannot act, before any tracing."""
    sites, layers = blueprint.anatomy.sites, blueprint.anatomy.layers
    shape, classes, batch_size = blueprint.input_shape, blueprint.task.classes, blueprint.slice_size
    for method in methods:
        method.check(Task(shape, classes, batch_size, sites, tuple(methods), columns, layers))
        mapped = [site.id for site in sites if site.mapped and method.acts_at(site)]
        if mapped and method.has("at_site"):
            raise InputError(
                f"The site {mapped[0]} lies under a scan or vmap, so {type(method).__name__} would "
                "give all its uses one draw. Write the loop in Python, or choose other sites."
            )


def check_program(program: Program, values: RunValues, jit: Callable[[Any], Any]) -> None:
    blueprint = program.blueprint
    if blueprint.anatomy.takes_ids:
        _check_ids(program)
    if sum(m.has("on_loss") + m.has("objective") for m in blueprint.methods) > 1:
        _check_losses(program)
    model = type(blueprint.model)
    parts = [model, *(type(m) for m in blueprint.methods if m.has("normalize"))]
    # It takes compiling, and regulax's own parts are tested.
    if model is FromNNX or not all(p.__module__.startswith("regulax.") for p in parts):
        _check_evaluation(blueprint, values, jit)
    if blueprint.anatomy.layers:
        _check_own_layers(blueprint, values)


def _check_ids(program: Program) -> None:
    blueprint = program.blueprint
    opening = f"{type(blueprint.model).__name__} reads its inputs as whole numbers, which"
    if blueprint.encoded:
        raise InputError(f"{opening} a table's encoded columns are not. Give it arrays.")
    if blueprint.standardize != "none" or blueprint.precision != "float32":
        raise InputError(
            f"{opening} standardizing or bfloat16 would ruin. "
            'Use rx.Training(standardize="none"), in float32.'
        )

    def trace(state: Any, values: Any, inputs: Any, labels: Any, indices: Any) -> None:
        hooks = step.hooks_at(blueprint, state, values, indices)
        batch = step.batch_of(blueprint, values, inputs, labels, None)
        names = [n for n, hook in hooks.each("on_batch") if hook(batch).inputs is not batch.inputs]
        names += [name for name, _ in hooks.each("at_site", site=blueprint.anatomy.sites[0])]
        if names:
            raise InputError(f"{opening} {names[0]} would change into others.")

    jax.eval_shape(trace, *program.step_arguments)


def _check_losses(program: Program) -> None:
    """Add an unknown to the losses that each method makes, and see whether it is minimized."""
    blueprint = program.blueprint
    tapped = set()

    def losses(probes: Any, state: Any, values: Any, inputs: Any, labels: Any, indices: Any) -> Any:
        def tap(name: str, hook: str, losses: jax.Array) -> jax.Array:
            tapped.add((name, hook))
            return losses + probes[name, hook]

        hooks = dataclasses.replace(step.hooks_at(blueprint, state, values, indices), tap=tap)
        batch = step.batch_of(blueprint, values, inputs, labels, None)
        forward = step.forward(blueprint, state, hooks)
        return hooks.objective(forward)(state.params, batch).losses

    keys = sorted((name, hook) for name in blueprint.names for hook in ("on_loss", "objective"))
    jaxpr = jax.make_jaxpr(losses)(dict.fromkeys(keys, 0.0), *program.step_arguments).jaxpr
    for key, probe in zip(keys, jaxpr.invars, strict=False):
        if key in tapped and not is_among(jaxpr.outvars[0], following(jaxpr, [probe])):
            others = " or ".join(sorted({name for name, _ in tapped} - {key[0]}))
            raise InputError(
                f"The loss of {key[0]} would be erased, since {others or 'another hook'} replaces "
                "it. Only one method may replace the loss: it uses on_loss, with a lower `order` "
                "than those that build on the losses that they are given."
            )


def _check_own_layers(blueprint: Blueprint, values: RunValues) -> None:
    """A model's dropout must draw in training and when sampled, and its batch norm must learn."""
    layers = blueprint.anatomy.layers

    def outputs(seed: jax.Array, inputs: jax.Array, values: RunValues) -> Any:
        hooks = dataclasses.replace(blueprint.hooks(values), methods={})
        weights = step.init_model(blueprint, hooks)
        hooks = dataclasses.replace(hooks, key=jax.random.fold_in(hooks.key, seed))
        apply = functools.partial(step.apply_model, blueprint, weights, inputs, hooks)
        logits, _, stats = apply(training=True, noise=True)
        return logits, apply(noise=True, only={step.OWN_DROPOUT})[0], stats

    inputs = np.zeros((2, *blueprint.anatomy.sites[0].shape), "f4")
    jaxpr = jax.make_jaxpr(outputs)(0, inputs, values).jaxpr
    drawn, seen = (following(jaxpr, [source]) for source in jaxpr.invars[:2])
    trained, sampled, *stats = jaxpr.outvars
    name = "The model" if isinstance(blueprint.model, FromNNX) else type(blueprint.model).__name__
    learns = any(is_among(statistic, seen) for statistic in stats)
    working = {"dropout": is_among(trained, drawn), "batch_norm": learns}
    for layer in sorted(layers):
        if not working[layer]:
            raise InputError(
                f"{name}'s own {layer} stays in evaluation mode during training. {HOW_TO_TELL}"
            )
    samples = [m for m in blueprint.methods if m.has("predict") and Dropout in m.requires]
    if samples and "dropout" in layers and not is_among(sampled, drawn):
        raise InputError(
            f"{type(samples[0]).__name__} cannot switch on the model's own dropout in evaluation. "
            "Mark a site in its place, and add rx.Dropout()."
        )


def _check_evaluation(blueprint: Blueprint, values: RunValues, jit: Callable[[Any], Any]) -> None:
    """An example's logits may depend neither on a random key nor on the rest of its batch."""

    def first_logits(values: RunValues, inputs: jax.Array) -> jax.Array:
        hooks = blueprint.hooks(values)
        params, stats = step.init_model(blueprint, hooks)
        # A layer that starts at zero would hide all before it.
        noise = optax.tree.random_like(hooks.key, params, jax.random.normal)
        weights = Weights(optax.tree.add_scale(params, 0.02, noise), stats)

        def logits(batch: jax.Array, draw: jax.Array) -> jax.Array:
            drawn = dataclasses.replace(hooks, key=jax.random.fold_in(hooks.key, draw))
            return step.apply_model(blueprint, weights, batch, drawn)[0][:4]

        return jax.lax.map(lambda each: logits(*each), (inputs, jnp.array([0, 1, 0])))

    stream = np.random.default_rng(0)
    inputs = np.stack([stream.normal(size=(8, *blueprint.anatomy.sites[0].shape))] * 3)
    inputs[2, 4:] = 3 * inputs[2, 4:] + 2
    inputs = (inputs if blueprint.live else values.mean + values.deviation * inputs).astype("f4")
    inputs = inputs.clip(0, values.mean) if blueprint.anatomy.takes_ids else inputs
    plain, redrawn, regrouped = np.asarray(jit(first_logits)(values, inputs))
    name, tolerance = type(blueprint.model).__name__, 1e-4 * abs(plain).max()
    for other, fault in ((redrawn, "is random"), (regrouped, "depends on the rest of its batch")):
        if abs(other - plain).max() > tolerance:
            raise InputError(
                f"In evaluation, what {name} gives for an example {fault}. {HOW_TO_TELL} "
                "A method's normalize hook must heed `training` too."
            )
