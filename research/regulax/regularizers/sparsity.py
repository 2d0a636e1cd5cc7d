"""Penalties on activations."""

import jax
import jax.numpy as jnp

from regulax.config.base import hyper
from regulax.config.ranges import LogUniform
from regulax.models.sites import Site
from regulax.regularizers.base import Params, Pass
from regulax.regularizers.placement import SiteRegularizer


class KLSparsity(SiteRegularizer):
    """Pull each unit's mean activity toward `target`.

    Activity is 1 - exp(-|a|), which brings ReLUs into 0 to 1; for sigmoids, set `squash=False`.

    Formula: loss + strength x sum over units of KL(Bernoulli(target) || Bernoulli(mean activity))
    Paper: Ng 2011, Sparse autoencoder (CS294A lecture notes)
    """

    strength: float = hyper(1e-3, at_least=0, neutral=0.0, search=LogUniform(1e-5, 3e-2))
    target: float = hyper(0.1, above=0, below=1)
    squash: bool = True

    def penalty(self, params: Params, output: Pass, model_sites: tuple[Site, ...]) -> jax.Array:
        total, goal = jnp.zeros(()), self.target
        for site in filter(self.acts_at, model_sites):
            uses = [v for name, v in output.activations.items() if name.split("#")[0] == site.id]
            values = jnp.concatenate([own.reshape(-1, own.shape[-1]) for own in uses], dtype="f4")
            activity = -jnp.expm1(-jnp.abs(values)) if self.squash else values
            mean = jnp.clip(activity.mean(0), 1e-6, 1 - 1e-6)
            total += (
                goal * jnp.log(goal / mean) + (1 - goal) * jnp.log((1 - goal) / (1 - mean))
            ).sum()
        return self.strength * total
