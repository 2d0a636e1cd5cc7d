"""Dropout and its multiplicative relatives."""

import math
from collections.abc import Iterable, Sequence

import jax
import jax.numpy as jnp

from regulax.config.base import hyper
from regulax.config.ranges import LogUniform, Uniform
from regulax.errors import InputError
from regulax.models.sites import Site
from regulax.regularizers.placement import SiteRegularizer, placed


def drop(x: jax.Array, rate: float, key: jax.Array, shape: tuple[int, ...]) -> jax.Array:
    """Zero `x` with probability `rate` by a mask of that shape, and keep its mean."""
    # Random bits are most of dropout's cost on CPU, so each 32 serve two units.
    units = math.prod(shape[1:])
    bits = jax.lax.optimization_barrier(jax.random.bits(key, (shape[0], -(-units // 2)), "uint32"))
    bar = jnp.round(rate * 2**16).astype("uint32")
    kept = jnp.concatenate([bits >> 16 >= bar, bits & 0xFFFF >= bar], axis=1)[:, :units]
    return jnp.where(kept.reshape(shape), x * jnp.asarray(1 / (1 - rate), x.dtype), 0)


class Dropout(SiteRegularizer):
    """Drop units at random. `rate` is one rate, a rate per site, or None for the model's own.

    `strength` multiplies the variance of the noise, rate / (1 - rate), at every site. Tuning it
    keeps the model's proportions: one rate that suits dense layers would cripple convolutions.

    Formula: x * mask / (1 - rate), mask ~ Bernoulli(1 - rate), per example, unit and step
    Paper: Srivastava, Hinton, Krizhevsky, Sutskever and Salakhutdinov 2014, Dropout
    """

    needs = "output sites with a suggested rate"
    rate: float | dict[str, float] | None = hyper(None, at_least=0, below=1, neutral=0.0)
    strength: float = hyper(1.0, at_least=0, search=LogUniform(0.02, 2.0))

    def validate(self) -> None:
        if isinstance(self.rate, dict) and self.sites is not None:
            raise InputError(f"{self!r} names sites twice: a rate per site needs no sites=.")

    def suits(self, site: Site) -> bool:
        return site.dropout is not None

    def patterns(self) -> Iterable[str] | None:
        return self.rate if isinstance(self.rate, dict) else super().patterns()

    def rate_at(self, site: Site) -> float:
        rate = self._given_rate(site)
        return rate * self.strength / (1 + rate * (self.strength - 1))

    def in_words(self, sites: Sequence[Site]) -> str:
        rates = {site: f"rate {self.rate_at(site):.2g}" for site in sites if self.acts_at(site)}
        return f"{type(self).__name__} {placed(rates)}"

    def _given_rate(self, site: Site) -> float:
        if isinstance(self.rate, dict):
            found = [pattern for pattern in self.rate if self.matches(pattern, site)]
            if len(found) > 1:
                raise InputError(f"{site.id} gets two rates, from {found[0]!r} and {found[1]!r}.")
            return self.rate[found[0]]
        rate = site.dropout if self.rate is None else self.rate
        if rate is None:
            raise InputError(f"The model suggests no dropout rate for {site.id}: give rate=.")
        return rate

    def at_site(self, x: jax.Array, site: Site, key: jax.Array) -> jax.Array:
        return drop(x, self.rate_at(site), key, x.shape)


class GaussianDropout(Dropout):
    """Multiply units by Gaussian noise with the mean and variance of dropout's mask.

    Formula: x * N(1, rate / (1 - rate))
    Paper: Srivastava, Hinton, Krizhevsky, Sutskever and Salakhutdinov 2014, Dropout
    """

    def at_site(self, x: jax.Array, site: Site, key: jax.Array) -> jax.Array:
        rate = self.rate_at(site)
        return x * (1 + jnp.sqrt(rate / (1 - rate)) * jax.random.normal(key, x.shape))


class ChannelDropout(Dropout):
    """Drop whole feature maps, whose neighbouring pixels would stand in for a dropped one.

    Formula: x * mask / (1 - rate), with one draw per example and channel
    Paper: Tompson, Goroshin, Jain, LeCun and Bregler 2015, Efficient object localization
    """

    needs = "feature maps"
    rate: float | dict[str, float] | None = hyper(
        0.1, at_least=0, below=1, neutral=0.0, search=Uniform(0.02, 0.4)
    )
    strength: float = hyper(1.0, at_least=0)

    def suits(self, site: Site) -> bool:
        return super().suits(site) and len(site.shape) == 3

    def at_site(self, x: jax.Array, site: Site, key: jax.Array) -> jax.Array:
        return drop(x, self.rate_at(site), key, (len(x), *[1] * (x.ndim - 2), x.shape[-1]))
