"""Resampling images under affine maps."""

from typing import Literal

import jax
import jax.numpy as jnp

Fill = Literal["nearest", "constant", "reflect", "wrap"]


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

    pixels = images.reshape(count, -1, channels)
    result = jnp.zeros_like(images)
    for row, row_share, row_inside in _neighbours(y, height, fill):
        for column, column_share, column_inside in _neighbours(x, width, fill):
            places = (row * width + column).reshape(count, -1, 1)
            read = jnp.take_along_axis(pixels, places, 1, mode="promise_in_bounds")
            read = read.reshape(images.shape)
            if fill == "constant":
                read = jnp.where((row_inside & column_inside)[..., None], read, value)
            result += (row_share * column_share)[..., None] * read
    return result


def _neighbours(position: jax.Array, size: int, fill: Fill) -> list[tuple[jax.Array, ...]]:
    """The pixels on either side: their indices, their weights, and whether they lie inside."""
    lower = jnp.floor(position)
    share = position - lower
    found: list[tuple[jax.Array, ...]] = []
    for index, weight in ((lower.astype(int), 1 - share), (lower.astype(int) + 1, share)):
        inside = (index >= 0) & (index < size)
        if fill == "wrap":
            index %= size
        elif fill == "reflect":
            index = jnp.minimum(index % (2 * size), (-1 - index) % (2 * size))
        found.append((jnp.clip(index, 0, size - 1), weight, inside))
    return found
