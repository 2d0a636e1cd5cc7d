"""Other forms of some layers, which compute the same. Most suit XLA's CPU back end."""

import functools
import math
from collections.abc import Callable
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

Padding = tuple[tuple[int, int], ...]
_FEW_TAPS = 48  # weights of one output channel


def stored(x: jax.Array) -> jax.Array:
    """Keeps a value, and its gradient, in memory. XLA would compute it anew for every use."""
    return jax.lax.optimization_barrier(x)


def plain(x: jax.Array, kernel: jax.Array, strides: Any = (1, 1), padding: Any = "VALID") -> Any:
    axes = "NHWC", "HWIO", "NHWC"
    return jax.lax.conv_general_dilated(x, kernel, strides, padding, dimension_numbers=axes)


def by_patches(x: jax.Array, kernel: jax.Array, stride: int = 1) -> jax.Array:
    """A convolution as one matrix product, which a pack on an accelerator may prefer."""
    for axis in (2, 1):
        reach = x.shape[axis] - len(kernel) + 1
        taps = [jax.lax.slice_in_dim(x, n, n + reach, stride, axis) for n in range(len(kernel))]
        x = jnp.concatenate(taps, -1)
    return x @ kernel.reshape(-1, kernel.shape[-1])


def convolve(x: jax.Array, kernel: jax.Array, strides: tuple[int, int], padding: Padding) -> Any:
    if math.prod(kernel.shape[:3]) <= _FEW_TAPS and len(kernel) > 1 and strides == (1, 1):
        return _on_few_channels(stored(jnp.pad(x, ((0, 0), *padding, (0, 0)))), kernel)
    return stored(plain(stored(x), kernel, strides, padding))


@jax.custom_jvp
def _on_few_channels(x: jax.Array, kernel: jax.Array) -> jax.Array:
    """A sum of shifted images is up to ten times as fast here, but its gradient is not."""
    height, width = (side - len(kernel) + 1 for side in x.shape[1:3])
    exact, weights = x.astype(jnp.float32), kernel.astype(jnp.float32)
    terms = (
        exact[:, row : row + height, column : column + width, channel, None]
        * weights[row, column, channel]
        for row, column, channel in np.ndindex(kernel.shape[:3])
    )
    return stored(functools.reduce(jnp.add, terms).astype(x.dtype))


@_on_few_channels.defjvp
def _on_few_channels_jvp(primals: tuple[Any, Any], tangents: tuple[Any, Any]) -> tuple[Any, Any]:
    return _on_few_channels(*primals), stored(jax.jvp(plain, primals, tangents)[1])


@jax.custom_jvp
def biased(x: jax.Array, bias: jax.Array) -> jax.Array:
    return x + bias


@biased.defjvp
def _biased_jvp(primals: Any, tangents: Any) -> tuple[Any, Any]:
    """The gradient sums a matrix, which is ten times as fast as summing over three axes."""
    moved, shifted = tangents
    return biased(*primals), stored(moved.reshape(-1, len(shifted)) + shifted).reshape(moved.shape)


def summed(term: Callable[[jax.Array], jax.Array], x: jax.Array) -> jax.Array:
    """XLA would write out all terms first. Over up to 32 rows, it sums them as they come."""
    return stored(term(stored(x).reshape(math.gcd(x.size, 32), -1)).sum(0)).sum()


@jax.custom_jvp
def max_pool(x: jax.Array) -> jax.Array:
    """The gradient of `reduce_window` is slow."""
    return functools.reduce(jnp.maximum, _corners(x))


@max_pool.defjvp
def _max_pool_jvp(primals: tuple[jax.Array], tangents: tuple[jax.Array]) -> tuple[Any, Any]:
    """The first of tied values takes the gradient, as in other frameworks."""
    largest = max_pool(primals[0])
    a, b, c, _ = (corner == largest for corner in _corners(primals[0]))
    winner = jnp.where(a, 0, jnp.where(b, 1, jnp.where(c, 2, 3))).astype(jnp.int8)
    chosen = winner[:, :, None, :, None] == np.arange(4, dtype=np.int8).reshape(2, 1, 2, 1)
    return largest, jnp.where(chosen, stored(windows(tangents[0])), 0).sum(axis=(2, 4))


def windows(x: jax.Array) -> jax.Array:
    count, height, width, channels = x.shape
    even = x[:, : height // 2 * 2, : width // 2 * 2]
    return even.reshape(count, height // 2, 2, width // 2, 2, channels)


def _corners(x: jax.Array) -> list[jax.Array]:
    return [windows(x)[:, :, row, :, column] for row in (0, 1) for column in (0, 1)]


@jax.custom_jvp
def normalized(x: jax.Array, scale: jax.Array, offset: jax.Array, epsilon: Any) -> Any:
    """Batch norm, with the batch's mean and variance."""
    standard, mean, variance, _ = _standardized(x, epsilon)
    return (standard * scale + offset).reshape(x.shape), mean, variance


@normalized.defjvp
def _normalized_jvp(primals: Any, tangents: Any) -> Any:
    """Written so that its transpose sums over the batch twice. Autodiff's sums cost much more."""
    (x, scale, offset, epsilon), (moved, scaled, shifted, _) = primals, tangents
    standard, mean, variance, inverse = _standardized(x, epsilon)
    moved = moved.reshape(standard.shape)
    gain, total, along = scale * inverse, moved.mean(0), (moved * standard).mean(0)
    change = moved * gain + (shifted - gain * total) + standard * (scaled - gain * along)
    y, change = (rows.reshape(x.shape) for rows in (standard * scale + offset, stored(change)))
    return (y, mean, variance), (change, total, 2 * along / inverse)


def _standardized(x: jax.Array, epsilon: Any) -> tuple[jax.Array, ...]:
    rows = stored(x.reshape(-1, x.shape[-1]))
    # Two passes: the mean of squares less the squared mean cancels to 0 for large inputs.
    mean = rows.mean(0)
    variance = jnp.square(rows - mean).mean(0)
    inverse = jax.lax.rsqrt(variance + epsilon)
    return (rows - mean) * inverse, mean, variance, inverse
