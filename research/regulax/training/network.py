"""A model with its sites filled: from unstandardized inputs to logits."""

import contextlib
import dataclasses
from collections import Counter
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import flax.linen as nn
import jax
import jax.numpy as jnp

from regulax.errors import InputError
from regulax.models.adapters import FromNNX, in_mode
from regulax.models.sites import Site, filled
from regulax.regularizers.base import Weights
from regulax.regularizers.dropout import Dropout
from regulax.regularizers.hooks import Hooks, stream
from regulax.regularizers.normalization import Normalization
from regulax.training.state import Values


@dataclass(frozen=True)
class Network:
    model: nn.Module
    classes: int
    standardize: str
    precision: str

    def init(self, values: Values, hooks: Hooks, shape: tuple[int, ...]) -> Weights:
        model, mode = in_mode(self.model, False)
        with filled(lambda x, site: _normalized(x, site, hooks, training=False)):
            variables = model.init(stream(hooks.key, "init"), jnp.zeros((1, *shape)), **mode)
        return Weights(variables["params"], variables.get("batch_stats", {}))

    def apply(
        self,
        weights: Weights,
        inputs: jax.Array,
        values: Values,
        hooks: Hooks,
        *,
        training: bool = False,
        noise: bool | type = False,
        draw: str = "",
    ) -> tuple[jax.Array, dict[str, jax.Array], Any]:
        """Logits, activations by site, and the batch statistics after this batch.

        `noise` may be a class, for the noise of those methods alone.
        """
        activations: dict[str, jax.Array] = {}
        uses: Counter[str] = Counter()
        known = {site.id: site for site in hooks.extras["model_sites"]}

        def fill(x: jax.Array, site: Site) -> jax.Array:
            # Only the whole model's trace shows where a site lies.
            site = dataclasses.replace(known.get(site.id, site), shape=site.shape)
            uses[site.id] += 1
            again = f"#{uses[site.id]}" * (uses[site.id] > 1)  # in a module that is called twice
            activations[site.id + again] = x = _normalized(x, site, hooks, training)
            for name, hook in hooks.each("at_site", draw + again, site) if noise else ():
                if noise is True or isinstance(hooks.methods[name], noise):  # type: ignore[arg-type]
                    x = hook(x, site).astype(x.dtype)
            return x

        params = jax.tree.map(lambda p: p.astype(self.precision), weights.params)
        x = self._standardized(inputs, values).astype(self.precision)
        x = fill(x, Site("input", "input", x.shape[1:]))
        model, mode = in_mode(self.model, training)
        # The model's own dropout follows that of the sites, whatever its other layers do.
        dropping = noise is True or (noise is not False and issubclass(Dropout, noise))
        if isinstance(model, FromNNX):
            mode["dropping"] = dropping
        switch = nn.intercept_methods(_dropout(dropping)) if dropping != training else None
        with filled(fill), switch or contextlib.nullcontext():
            logits, changed = model.apply(
                {"params": params, "batch_stats": weights.batch_stats},
                x,
                rngs={"dropout": stream(hooks.key, f"model/{draw}")},
                mutable=["batch_stats"],
                **mode,
            )
        return self._per_class(logits, len(x)), activations, changed.get("batch_stats", {})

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
    """A normalization is part of the architecture, so other methods come after it."""
    found = hooks.each("normalize", site=site)
    for _, hook in sorted(found, key=lambda h: not isinstance(hooks.methods[h[0]], Normalization)):
        x = hook(x, site, training).astype(x.dtype)
    return x


def _dropout(on: bool) -> Callable[..., Any]:
    """An interceptor that switches every `nn.Dropout`."""

    def switched(call: Callable[..., Any], args: Any, kwargs: Any, context: Any) -> Any:
        if not (isinstance(context.module, nn.Dropout) and context.method_name == "__call__"):
            return call(*args, **kwargs)
        object.__setattr__(context.module, "deterministic", None)
        return call(*args[:1], **kwargs | {"deterministic": not on})

    return switched
