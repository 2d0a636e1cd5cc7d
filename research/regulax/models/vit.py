"""A vision transformer."""

from typing import ClassVar

import flax.linen as nn
import jax
import jax.numpy as jnp
import numpy as np

from regulax.errors import InputError
from regulax.models.layers import Norm, conv, dense, norm_site
from regulax.models.sites import site


class ViT(nn.Module):
    """ViT-Tiny. At 224 pixels, `patch=16` and 1,000 classes: 5,717,416 parameters.

    Attributes:
        patch: A patch's side, in pixels. An image that the patches do not tile is padded.
        width: Features per token. The MLPs have four times as many.
        depth: The number of blocks.
        heads: Attention heads per block. It must divide `width`.
        classes: The number of outputs, which a study sets from the data.
    """

    default_normalization: ClassVar = "LayerNorm", {"epsilon": 1e-6}
    patch: int = 4
    width: int = 192
    depth: int = 12
    heads: int = 3
    classes: int = 0

    @nn.compact
    def __call__(self, x: jax.Array) -> jax.Array:
        if self.width % self.heads:
            raise InputError(f"A width of {self.width} does not divide into {self.heads} heads.")
        x = tokens(self, conv(x, self.width, self.patch, "patches", strides=self.patch))
        for number in range(1, self.depth + 1):
            x = Block(self.heads, 4 * self.width, name=f"block{number}")(x)
        return dense(site(x, "last", "preactivation")[:, 0], self.classes, "logits")


def tokens(owner: nn.Module, patches: jax.Array, grid: int | None = None) -> jax.Array:
    """A class token and the patches, with positions that may be learned for another `grid`."""
    count, rows, columns, width = patches.shape
    token = owner.param("token", nn.initializers.zeros, (width,))
    x = jnp.concatenate(
        [jnp.broadcast_to(token, (count, 1, width)), patches.reshape(count, -1, width)], 1
    )
    # Stored flat, so that methods on weights do not take it for a kernel.
    size = (1 + grid**2) * width if grid else x[0].size
    positions = owner.param("positions", nn.initializers.normal(0.02), (size,)).reshape(-1, width)
    if grid and (rows, columns) != (grid, grid):
        table = positions[1:].reshape(grid, grid, width)
        resizers = _bicubic(grid, rows), _bicubic(grid, columns)
        table = jnp.einsum("ra,cb,abw->rcw", *resizers, table, precision="highest")
        positions = jnp.concatenate([positions[:1], table.reshape(-1, width).astype(x.dtype)])
    return x + positions


def _bicubic(old: int, new: int) -> np.ndarray:
    """The matrix of PyTorch's resize. JAX's has another kernel, and antialiases."""
    centres = (np.arange(new)[:, None] + 0.5) * old / new - 0.5
    taps = np.floor(centres) + np.arange(-1, 3)
    t, a = abs(taps - centres), -0.75
    weights = np.where(t <= 1, ((a + 2) * t - a - 3) * t * t + 1, a * (((t - 5) * t + 8) * t - 4))
    return (weights[..., None] * np.eye(old)[taps.clip(0, old - 1).astype(int)]).sum(1, np.float32)


class Block(nn.Module):
    heads: int
    hidden: int
    gains: bool = False  # a learned factor on each channel of a branch, as in LayerScale
    norm: Norm = norm_site

    @nn.compact
    def __call__(self, x: jax.Array) -> jax.Array:
        width = x.shape[-1]
        y = self.norm(x, "attention")
        mixed = dense(y, 3 * width, "attention")
        query, key, value = jnp.split(mixed.reshape(*x.shape[:2], 3 * self.heads, -1), 3, axis=2)
        y = dense(nn.dot_product_attention(query, key, value).reshape(x.shape), width, "projection")
        x += self._branch(site(y, "projection", dropout=0.1), "attention")
        y = dense(self.norm(x, "mlp"), self.hidden, "dense1")
        y = dense(site(nn.gelu(y, approximate=False), "dense1", dropout=0.1), width, "dense2")
        return x + self._branch(site(y, "dense2", dropout=0.1), "mlp")

    def _branch(self, y: jax.Array, name: str) -> jax.Array:
        if self.gains:
            y *= self.param(f"{name}_gain", nn.initializers.ones, y.shape[-1:])
        return site(y, name, "branch")
