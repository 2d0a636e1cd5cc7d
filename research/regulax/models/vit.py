"""A vision transformer."""

from typing import ClassVar

import flax.linen as nn
import jax
import jax.numpy as jnp

from regulax.errors import InputError
from regulax.models.layers import conv, dense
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
        x = conv(x, self.width, self.patch, "patches", strides=self.patch)
        x = x.reshape(x.shape[0], -1, self.width)
        token = self.param("token", nn.initializers.zeros, (self.width,))
        x = jnp.concatenate([jnp.broadcast_to(token, x[:, :1].shape), x], axis=1)
        # Stored flat, so that methods on weights do not take it for a kernel.
        positions = self.param("positions", nn.initializers.normal(0.02), (x[0].size,))
        x += positions.reshape(x.shape[1:])
        for number in range(1, self.depth + 1):
            x = _Block(self.heads, name=f"block{number}")(x)
        return dense(site(x, "last", "preactivation")[:, 0], self.classes, "logits")


class _Block(nn.Module):
    heads: int

    @nn.compact
    def __call__(self, x: jax.Array) -> jax.Array:
        width = x.shape[-1]
        y = site(x, "attention", "preactivation")
        mixed = dense(y, 3 * width, "attention")
        query, key, value = jnp.split(mixed.reshape(*x.shape[:2], 3 * self.heads, -1), 3, axis=2)
        y = dense(nn.dot_product_attention(query, key, value).reshape(x.shape), width, "projection")
        x += site(site(y, "projection", dropout=0.1), "attention", "branch")
        y = dense(site(x, "mlp", "preactivation"), 4 * width, "dense1")
        y = dense(site(nn.gelu(y, approximate=False), "dense1", dropout=0.1), width, "dense2")
        return x + site(site(y, "dense2", dropout=0.1), "mlp", "branch")
