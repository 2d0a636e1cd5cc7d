"""Dropout that learns its rates."""

import jax

from regulax.config.base import hyper
from regulax.config.ranges import LogUniform
from regulax.models.sites import Site
from regulax.regularizers.base import Params
from regulax.regularizers.placement import SiteRegularizer


class ConcreteDropout(SiteRegularizer):
    """Learn a dropout rate for each site, through a smooth mask and a reward for its entropy.

    The paper also penalizes the next layer's weights, divided by 1 - rate. That term is left out,
    since a site does not know which layer follows it.

    Formula: mask = 1 - sigmoid((logit p + logit u) / 0.1); loss - strength x 2 channels H(p) / N
    Paper: Gal, Hron and Kendall 2017, Concrete dropout
    """

    needs = "output sites with a suggested rate"
    strength: float = hyper(1.0, at_least=0, search=LogUniform(0.1, 10.0))
    start: float = hyper(0.1, above=0, below=1)

    def suits(self, site: Site) -> bool:
        return site.dropout is not None

    def init_own(self, params: Params, model_sites: tuple[Site, ...]) -> Params:
        logit = jax.scipy.special.logit(self.start)
        return {site.id: logit for site in model_sites if self.acts_at(site)}

    def at_site(self, x: jax.Array, site: Site, key: jax.Array, own: Params) -> jax.Array:
        dropped = jax.nn.sigmoid((own[site.id] + jax.random.logistic(key, x.shape)) / 0.1)
        return x * (1 - dropped) / jax.nn.sigmoid(-own[site.id])

    def penalty(
        self, params: Params, own: Params, model_sites: tuple[Site, ...], examples: jax.Array
    ) -> jax.Array:
        channels = {site.id: site.shape[-1] for site in model_sites}
        entropies = (
            channels[n] * (jax.nn.softplus(a) - a * jax.nn.sigmoid(a)) for n, a in own.items()
        )
        return -self.strength * 2 * sum(entropies) / examples

    def to_log(self, params: Params, own: Params) -> dict[str, jax.Array]:
        return {f"rate at {name}": jax.nn.sigmoid(logit) for name, logit in own.items()}
