"""Augmentations that hide a part of an example, or blend two."""

import jax
import jax.numpy as jnp

from regulax.regularizers.arguments import Batch
from regulax.regularizers.base import Regularizer
from regulax.study.ranges import LogUniform, Uniform
from regulax.study.values import hyper


class Cutout(Regularizer):
    """Hide a square, whose side is `size` of the image's, under the mean colour.

    Formula: the square's centre is any pixel, so it may reach past the edge
    Paper: DeVries and Taylor 2017, Improved regularization of CNNs with cutout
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
    """

    order = 50
    alpha: float = hyper(1.0, at_least=0, neutral=0.0, search=LogUniform(0.1, 2.0))

    def on_batch(self, batch: Batch, key: jax.Array) -> Batch:
        share, other = _partners(key, batch, self.alpha)
        return jax.tree.map(lambda a, b: share * a + (1 - share) * b, batch, other)


class CutMix(Regularizer):
    """Paste a box from another image of the batch, and mix the targets by its area.

    Formula: the box has 1 - share of the area, before clipping; share ~ Beta(alpha, alpha)
    Paper: Yun, Han, Oh, Chun, Choe and Yoo 2019, CutMix
    """

    spelling = "cutmix"
    order = 50
    needs_images = True
    alpha: float = hyper(1.0, at_least=0, neutral=0.0, search=LogUniform(0.1, 2.0))

    def on_batch(self, batch: Batch, key: jax.Array) -> Batch:
        pairing, placing = jax.random.split(key)
        share, other = _partners(pairing, batch, self.alpha)
        pasted = _boxes(placing, batch.inputs.shape, jnp.sqrt(1 - share))
        area = pasted.mean((1, 2))
        targets = (1 - area) * batch.targets + area * other.targets
        return Batch(jnp.where(pasted, other.inputs, batch.inputs), targets)


def _partners(key: jax.Array, batch: Batch, alpha: float) -> tuple[jax.Array, Batch]:
    sharing, shuffling = jax.random.split(key)
    positive = jnp.maximum(alpha, 1e-6)
    share = jnp.where(alpha > 0, jax.random.beta(sharing, positive, positive), 1)
    order = jax.random.permutation(shuffling, len(batch.inputs))
    return share, Batch(batch.inputs[order], batch.targets[order])


def _boxes(key: jax.Array, shape: tuple[int, ...], size: float | jax.Array) -> jax.Array:
    """A mask (example, row, column, 1) with one box each."""
    count, height, width, _ = shape
    sides = jnp.array([[height], [width]])
    lengths = jnp.round(size * sides)
    starts = jax.random.randint(key, (2, count), 0, sides) - lengths // 2
    rows, columns = (
        jnp.arange(n) - starts[axis, :, None] for axis, n in enumerate((height, width))
    )
    inside = ((rows >= 0) & (rows < lengths[0]))[:, :, None]
    return (inside & ((columns >= 0) & (columns < lengths[1]))[:, None])[..., None]
