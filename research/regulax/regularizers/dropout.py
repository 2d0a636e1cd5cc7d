"""Dropout: with other masks, with learned rates, and left on in evaluation."""

import math
from collections.abc import Callable, Iterable, Sequence

import jax
import jax.numpy as jnp

from regulax.config.base import hyper
from regulax.config.ranges import LogUniform, Uniform
from regulax.errors import InputError
from regulax.models.sites import Site
from regulax.regularizers.base import Params, Regularizer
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
    """Drop units at random.

    Tuning keeps the model's proportions: a rate that suits dense layers would cripple convolutions.

    Formula: x * mask / (1 - rate), mask ~ Bernoulli(1 - rate), per example, unit and step
    Paper: Srivastava, Hinton, Krizhevsky, Sutskever and Salakhutdinov 2014, Dropout

    Attributes:
        rate: The chance of a drop, or a dict of them by site name or pattern. None is the model's.
        strength: A factor on the noise's variance, rate / (1 - rate), at every site; 0 is no noise.
    """

    needs = "output sites with a suggested rate"
    rate: float | dict[str, float] | None = hyper(None, at_least=0, below=1, neutral=0.0)
    strength: float = hyper(1.0, at_least=0, neutral=0.0, search=LogUniform(0.02, 2.0))

    def validate(self) -> None:
        if isinstance(self.rate, dict) and self.sites is not None:
            raise InputError(f"{self!r} names sites twice: a rate per site needs no sites=.")

    def suits(self, site: Site) -> bool:
        return site.dropout is not None

    def patterns(self) -> Iterable[str] | None:
        return self.rate if isinstance(self.rate, dict) else super().patterns()

    def rate_at(self, site: Site) -> float:
        rate = site.dropout if self.rate is None else self.rate
        if isinstance(rate, dict):
            found = [pattern for pattern in rate if self.matches(pattern, site)]
            if len(found) > 1:
                raise InputError(f"{site.id} gets two rates, from {found[0]!r} and {found[1]!r}.")
            rate = rate[found[0]]
        if rate is None:
            raise InputError(f"The model suggests no dropout rate for {site.id}: give rate=.")
        return rate * self.strength / (1 + rate * (self.strength - 1))

    def in_words(self, sites: Sequence[Site]) -> str:
        rates = {site: f"rate {self.rate_at(site):.2g}" for site in sites if self.acts_at(site)}
        return f"{type(self).__name__} {placed(rates)}"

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

    Attributes:
        rate, strength: As for `Dropout`, but the rate is a whole map's, and is the one tuned.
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


class ConcreteDropout(SiteRegularizer):
    """Learn a dropout rate for each site, through a smooth mask and a reward for its entropy.

    The paper also penalizes the next layer's weights, divided by 1 - rate. That term is left out,
    since a site does not know which layer follows it.

    Formula: mask = 1 - sigmoid((logit p + logit u) / 0.1); loss - strength x 2 channels H(p) / N
    Paper: Gal, Hron and Kendall 2017, Concrete dropout

    Attributes:
        strength: The weight of the reward, which pulls rates to 0.5. At 0 they are still learned.
        start: Every site's rate before training.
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


class MCDropout(Regularizer):
    """Predict by averaging sampled networks instead of switching dropout off.

    All examples meet the same networks, so a prediction does not depend on its batch. A model's own
    dropout layers are sampled too, and the noise of other methods stays off.

    Formula: the mean over `samples` masks of softmax(logits), or of a regression's outputs
    Paper: Gal and Ghahramani 2016, Dropout as a Bayesian approximation

    Attributes:
        samples: How many networks are averaged. Each costs a pass in every evaluation.
    """

    requires = (Dropout,)
    samples: int = hyper(20, at_least=1, at_most=10_000)

    def predict(
        self, model: Callable[..., jax.Array], inputs: jax.Array, key: jax.Array, classes: int
    ) -> jax.Array:
        def sampled(key: jax.Array) -> jax.Array:
            logits = jax.vmap(lambda x: model(x[None], key, only=Dropout)[0])(inputs)
            return jax.nn.log_softmax(logits) if classes else logits

        each = jax.lax.map(sampled, jax.random.split(key, self.samples))
        return jax.nn.logsumexp(each, axis=0) - jnp.log(self.samples) if classes else each.mean(0)
