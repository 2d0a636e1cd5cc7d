"""Noise that suits one kind of site: the input, feature maps or residual branches."""

import jax
import jax.numpy as jnp

from regulax.config.base import hyper
from regulax.config.ranges import LogUniform, Uniform
from regulax.errors import InputError
from regulax.models.sites import Site
from regulax.regularizers.dropout import drop
from regulax.regularizers.placement import SiteRegularizer


class InputNoise(SiteRegularizer):
    """Add Gaussian noise to the standardized input. It suits feature vectors as well as images.

    Formula: x + deviation x N(0, 1)
    Paper: Bishop 1995, Training with noise is equivalent to Tikhonov regularization

    Attributes:
        deviation: The noise's standard deviation, in the units of the site; 0 adds none.
    """

    kind = "input"
    deviation: float = hyper(0.1, at_least=0, neutral=0.0, search=LogUniform(0.02, 1.0))

    def at_site(self, x: jax.Array, site: Site, key: jax.Array) -> jax.Array:
        return x + self.deviation * jax.random.normal(key, x.shape)


class DropBlock(SiteRegularizer):
    """Drop squares from each feature map.

    Formula: squares start with probability rate x h x w / (size^2 (h - size + 1)(w - size + 1))
    Paper: Ghiasi, Lin and Le 2018, DropBlock

    Attributes:
        rate: About the share of a map that is dropped; overlapping squares make it less.
        size: A square's side, in pixels of the map. Only maps with longer sides can take it.
    """

    spelling = "dropblock"
    needs = "feature maps larger than its blocks"
    rate: float = hyper(0.1, at_least=0, below=1, neutral=0.0, search=Uniform(0.02, 0.3))
    size: int = hyper(3, at_least=1)

    def suits(self, site: Site) -> bool:
        return site.dropout is not None and self._fits(site)

    def at_site(self, x: jax.Array, site: Site, key: jax.Array) -> jax.Array:
        if not self._fits(site):
            raise InputError(f"DropBlock needs {self.needs}, and {site.id} has shape {site.shape}.")
        count, height, width, channels = x.shape
        rows, columns = height - self.size + 1, width - self.size + 1
        chance = self.rate * height * width / (self.size**2 * rows * columns)
        corners = jax.random.uniform(key, (count, rows, columns, channels)) < chance
        window, margin = (1, self.size, self.size, 1), (self.size - 1, self.size - 1)
        padding = ((0, 0), margin, margin, (0, 0))
        kept = 1 - jax.lax.reduce_window(1.0 * corners, 0.0, jax.lax.max, window, (1,) * 4, padding)
        return x * kept / jnp.maximum(kept.mean(), 1e-6)

    def _fits(self, site: Site) -> bool:
        return len(site.shape) == 3 and min(site.shape[:2]) > self.size


class StochasticDepth(SiteRegularizer):
    """Skip residual branches at random, per example, and the deeper ones more often.

    Formula: branch l of L is dropped at rate x l / L (or at `rate`), and survivors are scaled up
    Paper: Huang, Sun, Liu, Sedra and Weinberger 2016, Deep networks with stochastic depth

    Attributes:
        rate: The chance that the deepest branch is skipped; 0 skips none.
        rising: Whether the chance grows with depth. If not, every branch has `rate`.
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
