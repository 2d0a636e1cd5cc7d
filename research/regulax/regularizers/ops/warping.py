"""Resampling images: under affine maps, and from boxes."""

from typing import Literal

import jax
import jax.numpy as jnp

Fill = Literal["nearest", "constant", "reflect", "wrap"]
Size = tuple[int, ...]  # height, width


def warp(
    images: jax.Array, matrices: jax.Array, shifts: jax.Array, fill: Fill, value: float = 0.0
) -> jax.Array:
    """Pixel p, as (row, column) from the centre, is read bilinearly at matrix @ p + shift."""
    count, height, width, channels = images.shape
    centre = jnp.array([height - 1, width - 1]) / 2
    rows = (jnp.arange(height) - centre[0])[:, None]
    columns = jnp.arange(width) - centre[1]
    m, offset = matrices[..., None, None], (centre + shifts)[..., None, None]
    # Written out, because a matrix product has reduced precision on accelerators.
    y = m[:, 0, 0] * rows + m[:, 0, 1] * columns + offset[:, 0]
    x = m[:, 1, 0] * rows + m[:, 1, 1] * columns + offset[:, 1]

    (row, down), (column, right) = _cell(y, height, fill), _cell(x, width, fill)
    margins = ((0, 0), (1, 1), (1, 1), (0, 0))
    if fill == "constant":
        padded = jnp.pad(images, margins, constant_values=value)
    else:
        padded = jnp.pad(images, margins, "wrap" if fill == "wrap" else "edge")
    # A gather costs the same for 4 numbers as for 1, so a cell's corners are read together.
    corners = [padded[:, i : i + height + 1, j : j + width + 1] for i in (0, 1) for j in (0, 1)]
    cells = jnp.concatenate(corners, -1).reshape(count, -1, 4 * channels)
    places = (row * (width + 1) + column).reshape(count, -1, 1)
    read = jnp.take_along_axis(cells, places, 1, mode="promise_in_bounds")
    a, b, c, d = jnp.split(read.reshape(count, height, width, -1), 4, -1)
    return (a * (1 - right) + b * right) * (1 - down) + (c * (1 - right) + d * right) * down


def resized(images: jax.Array, starts: jax.Array, sides: jax.Array, size: Size) -> jax.Array:
    """A box of each image, in whole (rows, columns), brought to that size as Pillow does it."""

    def weights(axis: int) -> jax.Array:
        """(image, new pixel, old pixel): a triangle, widened where shrinking would alias."""
        start, side = starts[:, axis, None, None], sides[:, axis, None, None]
        old, step = jnp.arange(images.shape[1 + axis]) + 0.5 - start, side / size[axis]
        new = (jnp.arange(size[axis])[:, None] + 0.5) * step
        near = jnp.maximum(1 - abs(old - new) / jnp.maximum(step, 1), 0) * (old > 0) * (old < side)
        return near / near.sum(-1, keepdims=True)

    # By default, a matrix product has reduced precision on accelerators.
    return jnp.einsum("nih,nhwc,njw->nijc", weights(0), images, weights(1), precision="highest")


def _cell(position: jax.Array, size: int, fill: Fill) -> tuple[jax.Array, jax.Array]:
    """The pixel before a position, in an image with a margin of 1, and the share of the next."""
    if fill == "wrap":
        position %= size
    elif fill == "reflect":
        position = size - 0.5 - jnp.abs((position + 0.5) % (2 * size) - size)
    lower = jnp.clip(jnp.floor(position), -1, size - 1)
    return jnp.clip(lower.astype(int) + 1, 0, size), jnp.clip(position - lower, 0, 1)[..., None]
