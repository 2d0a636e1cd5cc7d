"""Stochastic depth."""

import jax

from regulax.config.base import hyper
from regulax.config.ranges import Uniform
from regulax.models.sites import Site
from regulax.regularizers.dropout import drop
from regulax.regularizers.placement import SiteRegularizer


class StochasticDepth(SiteRegularizer):
    """Skip residual branches at random, per example, and the deeper ones more often.

    Formula: branch l of L is dropped at rate x l / L (or at `rate`), and survivors are scaled up
    Paper: Huang, Sun, Liu, Sedra and Weinberger 2016, Deep networks with stochastic depth
    """

    kind = "branch"
    needs = "residual branches"
    rate: float = hyper(0.2, at_least=0, below=1, neutral=0.0, search=Uniform(0.05, 0.5))
    rising: bool = True

    def at_site(
        self, x: jax.Array, site: Site, key: jax.Array, model_sites: tuple[Site, ...]
    ) -> jax.Array:
        branches = list(filter(self.acts_at, model_sites))
        depth = (branches.index(site) + 1) / len(branches) if self.rising else 1
        return drop(x, self.rate * depth, key, (len(x), *[1] * (x.ndim - 1)))
