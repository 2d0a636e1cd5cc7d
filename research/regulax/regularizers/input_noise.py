"""Additive noise."""

import jax

from regulax.config.base import hyper
from regulax.config.ranges import LogUniform
from regulax.models.sites import Site
from regulax.regularizers.placement import SiteRegularizer


class InputNoise(SiteRegularizer):
    """Add Gaussian noise to the standardized input. It suits feature vectors as well as images.

    Formula: x + deviation x N(0, 1)
    Paper: Bishop 1995, Training with noise is equivalent to Tikhonov regularization
    """

    kind = "input"
    deviation: float = hyper(0.1, at_least=0, neutral=0.0, search=LogUniform(0.02, 1.0))

    def at_site(self, x: jax.Array, site: Site, key: jax.Array) -> jax.Array:
        return x + self.deviation * jax.random.normal(key, x.shape)
