"""Augmentations that hide a part of an example, or blend two."""

from typing import TypeVar

import jax
import jax.numpy as jnp

from regulax.config.base import hyper
from regulax.config.ranges import LogUniform, Uniform
from regulax.errors import InputError
from regulax.models.layers import stored
from regulax.models.sites import Site
from regulax.regularizers.base import Batch, Regularizer, Task
from regulax.regularizers.placement import SiteRegularizer

Rows = TypeVar("Rows", Batch, jax.Array)


class Cutout(Regularizer):
    """Hide a square of each image under the mean colour.

    Formula: the square's centre is any pixel, so it may reach past the edge
    Paper: DeVries and Taylor 2017, Improved regularization of CNNs with cutout

    Attributes:
        size: The square's height and width, as a fraction of the image's; 0 hides nothing.
    """

    order = 40
    needs_images = True
    size: float = hyper(0.5, at_least=0, at_most=1, neutral=0.0, search=Uniform(0.15, 0.6))

    def on_batch(self, batch: Batch, key: jax.Array, mean: jax.Array) -> Batch:
        hidden = _boxes(key, batch.inputs.shape, self.size)
        return batch._replace(inputs=jnp.where(hidden, mean, batch.inputs))


class Mixup(Regularizer):
    """Blend each example and its target with another of the batch.

    Formula: share x a + (1 - share) x b, with one share ~ Beta(alpha, alpha) per batch
    Paper: Zhang, Cisse, Dauphin and Lopez-Paz 2018, mixup

    Attributes:
        alpha: Near 0, shares are near 0 or 1; at 1, uniform; 0 mixes nothing.
    """

    order = 50
    alpha: float = hyper(1.0, at_least=0, neutral=0.0, search=LogUniform(0.1, 2.0))

    def on_batch(self, batch: Batch, key: jax.Array) -> Batch:
        share, other = _partners(key, batch, self.alpha)
        return jax.tree.map(lambda a, b: share * a + (1 - share) * b, batch, other)


class CutMix(Regularizer):
    """Paste a box from another image of the batch, and mix the targets by its area.

    Formula: one box a batch, of 1 - share of the area before clipping; share ~ Beta(alpha, alpha)
    Paper: Yun, Han, Oh, Chun, Choe and Yoo 2019, CutMix

    Attributes:
        alpha: Near 0, shares are near 0 or 1; at 1, uniform; 0 mixes nothing.
    """

    spelling = "cutmix"
    order = 50
    needs_images = True
    alpha: float = hyper(1.0, at_least=0, neutral=0.0, search=LogUniform(0.1, 2.0))

    def on_batch(self, batch: Batch, key: jax.Array) -> Batch:
        pairing, placing = jax.random.split(key)
        share, other = _partners(pairing, batch, self.alpha)
        pasted = _boxes(placing, (1, *batch.inputs.shape[1:]), jnp.sqrt(1 - share))
        area = pasted.mean((1, 2))
        targets = (1 - area) * batch.targets + area * other.targets
        return Batch(jnp.where(pasted, other.inputs, batch.inputs), targets)


class ManifoldMixup(SiteRegularizer):
    """Blend examples at a site that is drawn for each batch, and their targets alike.

    By default the site is the input, or an output that no shortcut goes around.

    Formula: share x h(a) + (1 - share) x h(b) at one layer h, with share ~ Beta(alpha, alpha)
    Paper: Verma et al. 2019, Manifold mixup

    Attributes:
        alpha: Near 0, shares are near 0 or 1; at 1, uniform; 0 mixes nothing.
    """

    order = 70  # after all that mix examples, whose targets it then blends
    alpha: float = hyper(2.0, at_least=0, neutral=0.0, search=LogUniform(0.1, 2.0))

    def suits(self, site: Site) -> bool:
        return site.kind == "input" or (site.kind == "output" and site.whole)

    def views(self) -> dict[tuple[str, ...], float] | None:
        return {} if type(self) is ManifoldMixup else None

    def on_batch(self, batch: Batch, shared_key: jax.Array) -> Batch:
        return batch._replace(targets=self._blended(batch.targets, shared_key))

    def at_site(
        self, x: jax.Array, site: Site, shared_key: jax.Array, model_sites: tuple[Site, ...]
    ) -> jax.Array:
        sites = list(filter(self.acts_at, model_sites))
        drawn = jax.random.randint(jax.random.fold_in(shared_key, 2), (), 0, len(sites))
        return jnp.where(drawn == sites.index(site), self._blended(x, shared_key), x)

    def check(self, task: Task) -> None:
        super().check(task)
        sites = list(filter(self.acts_at, task.sites))
        if unfit := [site.id for site in sites if site.uses > 1 or not site.whole]:
            raise InputError(
                f"ManifoldMixup cannot blend at {unfit[0]}, which is used twice or has a shortcut "
                "around it. Choose other sites."
            )
        if sites == [task.sites[0]] and self.sites is None:
            raise InputError("ManifoldMixup needs an output site with no shortcut around it.")

    def _blended(self, x: jax.Array, key: jax.Array) -> jax.Array:
        share, other = _partners(key, x, self.alpha)
        return share * x + (1 - share) * other


def _partners(key: jax.Array, rows: Rows, alpha: float) -> tuple[jax.Array, Rows]:
    sharing, shuffling = jax.random.split(key)
    positive = jnp.maximum(alpha, 1e-6)
    share = jnp.where(alpha > 0, jax.random.beta(sharing, positive, positive), 1)
    order = jax.random.permutation(shuffling, len(jax.tree.leaves(rows)[0]))
    return share, jax.tree.map(lambda own: own[order], rows)


def _boxes(key: jax.Array, shape: tuple[int, ...], size: float | jax.Array) -> jax.Array:
    """A mask (example, row, column, 1) with one box each."""
    count, height, width, _ = shape
    sides = jnp.array([[height], [width]])
    lengths = jnp.round(size * sides)
    starts = stored(jax.random.randint(key, (2, count), 0, sides)) - lengths // 2
    rows, columns = (
        jnp.arange(n) - starts[axis, :, None] for axis, n in enumerate((height, width))
    )
    inside = ((rows >= 0) & (rows < lengths[0]))[:, :, None]
    return (inside & ((columns >= 0) & (columns < lengths[1]))[:, None])[..., None]
