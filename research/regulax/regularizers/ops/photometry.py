"""Pillow's colour operations, on batches in 0 to 1 with an amount per example."""

import jax
import jax.numpy as jnp


def brightness(images: jax.Array, factor: jax.Array) -> jax.Array:
    return _blend(jnp.zeros(()), images, factor)


def contrast(images: jax.Array, factor: jax.Array) -> jax.Array:
    return _blend(_grey(images).mean((1, 2), keepdims=True), images, factor)


def saturation(images: jax.Array, factor: jax.Array) -> jax.Array:
    return _blend(_grey(images), images, factor)


def sharpness(images: jax.Array, factor: jax.Array) -> jax.Array:
    height, width = images.shape[1] - 2, images.shape[2] - 2
    around = sum(images[:, i : i + height, j : j + width] for i in range(3) for j in range(3))
    smooth = images.at[:, 1:-1, 1:-1].set((around + 4 * images[:, 1:-1, 1:-1]) / 13)
    return _blend(smooth, images, factor)


def posterize(images: jax.Array, bits: jax.Array) -> jax.Array:
    lost = 8 - _each(bits).astype(int)
    return (_levels(images) >> lost << lost) / 255


def solarize(images: jax.Array, threshold: jax.Array) -> jax.Array:
    return jnp.where(images >= _each(threshold), 1 - images, images)


def autocontrast(images: jax.Array) -> jax.Array:
    low, high = images.min((1, 2), keepdims=True), images.max((1, 2), keepdims=True)
    return jnp.where(high > low, (images - low) / jnp.maximum(high - low, 1e-12), images)


def equalize(images: jax.Array) -> jax.Array:
    def plane(levels: jax.Array) -> jax.Array:
        counts = jnp.bincount(levels.ravel(), length=256)
        width = (levels.size - counts[levels.max()]) // 255
        table = (jnp.cumsum(counts) - counts + width // 2) // jnp.maximum(width, 1)
        return jnp.where(width > 0, jnp.minimum(table, 255)[levels], levels)

    return jax.vmap(jax.vmap(plane, 2, 2))(_levels(images)) / 255


def _blend(plain: jax.Array, images: jax.Array, factor: jax.Array) -> jax.Array:
    return jnp.clip(images + (_each(factor) - 1) * (images - plain), 0, 1)


def _grey(images: jax.Array) -> jax.Array:
    if images.shape[-1] == 1:
        return images
    return (images * jnp.array([0.299, 0.587, 0.114])).sum(-1, keepdims=True)


def _levels(images: jax.Array) -> jax.Array:
    return jnp.round(jnp.clip(images, 0, 1) * 255).astype(int)


def _each(amount: jax.Array) -> jax.Array:
    return amount[:, None, None, None]
