"""A model with its sites filled: from unstandardized inputs to logits."""

import inspect
from dataclasses import dataclass
from typing import Any

import flax.linen as nn
import jax
import jax.numpy as jnp

from regulax.errors import InputError
from regulax.regularizers.arguments import Weights
from regulax.sites import Site, filled
from regulax.training.hooks import Hooks, stream
from regulax.training.state import Values


@dataclass(frozen=True)
class Network:
    model: nn.Module
    classes: int
    standardize: str
    precision: str

    def init(self, values: Values, hooks: Hooks, shape: tuple[int, ...]) -> Weights:
        inputs = jnp.zeros((1, *shape))
        with filled(lambda x, site: _normalized(x, site, hooks, training=False)):
            variables = self.model.init(stream(hooks.key, "init"), inputs, **self._mode(False))
        return Weights(variables["params"], variables.get("batch_stats", {}))

    def sites(self, shape: tuple[int, ...]) -> tuple[Site, ...]:
        """The input, then every site that the model marks."""
        found = [Site("input", "input", shape)]

        def note(x: jax.Array, site: Site) -> jax.Array:
            found.append(site)
            return x

        def trace() -> None:
            self.model.init(jax.random.key(0), jnp.zeros((1, *shape)), **self._mode(False))

        with filled(note):
            jax.eval_shape(trace)
        return tuple(found)

    def apply(
        self,
        weights: Weights,
        inputs: jax.Array,
        values: Values,
        hooks: Hooks,
        *,
        training: bool = False,
        noise: bool = False,
        draw: str = "",
    ) -> tuple[jax.Array, dict[str, jax.Array], Any]:
        """Logits, activations by site, and the batch statistics after this batch."""
        activations = {}

        def fill(x: jax.Array, site: Site) -> jax.Array:
            activations[site.id] = x = _normalized(x, site, hooks, training)
            for _, hook in hooks.each("at_site", draw, site) if noise else ():
                x = hook(x, site).astype(x.dtype)
            return x

        params = jax.tree.map(lambda p: p.astype(self.precision), weights.params)
        x = self._standardized(inputs, values).astype(self.precision)
        x = fill(x, Site("input", "input", x.shape[1:]))
        with filled(fill):
            logits, changed = self.model.apply(
                {"params": params, "batch_stats": weights.batch_stats},
                x,
                rngs={"dropout": stream(hooks.key, f"model/{draw}")},
                mutable=["batch_stats"],
                **self._mode(training),
            )
        return self._per_class(logits, len(x)), activations, changed.get("batch_stats", {})

    def _mode(self, training: bool) -> dict[str, Any]:
        """The flag that a user's own module takes, if it has layers that need one."""
        takes = inspect.signature(type(self.model).__call__).parameters
        flags = {"train": training, "training": training, "deterministic": not training}
        return {name: flag for name, flag in flags.items() if name in takes}

    def _standardized(self, inputs: jax.Array, values: Values) -> jax.Array:
        if self.standardize == "example":
            axes = tuple(range(1, inputs.ndim))
            spread = jnp.maximum(inputs.std(axes, keepdims=True), inputs[0].size ** -0.5 / 255)
            return (inputs - inputs.mean(axes, keepdims=True)) / spread
        return inputs if self.standardize == "none" else (inputs - values.mean) / values.deviation

    def _per_class(self, logits: jax.Array, count: int) -> jax.Array:
        if logits.shape == (count, 1) and self.classes == 2:
            # A sigmoid is a softmax whose other logit is 0.
            logits = jnp.pad(logits, ((0, 0), (1, 0)))
        if logits.shape != (count, self.classes):
            raise InputError(
                f"{type(self.model).__name__} gives outputs of shape {logits.shape[1:]}, but the "
                f"data has {self.classes} classes. Give it a field `classes` for the study to set."
            )
        return logits.astype(jnp.float32)


def _normalized(x: jax.Array, site: Site, hooks: Hooks, training: bool) -> jax.Array:
    for _, hook in hooks.each("normalize", site=site):
        x = hook(x, site, training).astype(x.dtype)
    return x
