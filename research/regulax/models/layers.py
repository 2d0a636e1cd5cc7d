"""Layers with Keras's defaults, in forms that suit the platform."""

import functools
from collections.abc import Callable
from typing import Any

import flax.linen as nn
import jax
import jax.numpy as jnp
import numpy as np

from regulax.errors import InputError, unknown
from regulax.models.sites import site
from regulax.platforms import tactics

GLOROT = nn.initializers.glorot_uniform()
Norm = Callable[[jax.Array, str], jax.Array]  # of a layer with that name
HE = nn.initializers.he_normal()


def norm_site(x: jax.Array, name: str) -> jax.Array:
    """Leaves the normalization to an arm, or to the model's default."""
    return site(x, name, "preactivation")


def dense(x: jax.Array, width: int, name: str, init: Any = GLOROT) -> jax.Array:
    if not isinstance(width, int) or width < 1:
        raise InputError(f"The width of {name} must be a positive integer, not {width!r}.")
    return nn.Dense(width, kernel_init=init, name=name)(x)


def conv(
    x: jax.Array, width: int, size: int, name: str, padding: Any = "SAME", **options: Any
) -> jax.Array:
    _check_room(x, size if padding == "VALID" else 1, name)
    options = {"kernel_init": GLOROT, **options}
    if tactics().own_kernels and x.shape[-1] <= 4 and size > 2 and options.get("strides", 1) == 1:
        options["conv_general_dilated"] = _few_channels
    return nn.Conv(width, (size, size), padding=padding, name=name, **options)(x)


def _few_channels(
    x: jax.Array, kernel: jax.Array, strides: Any, padding: Any, **_: Any
) -> jax.Array:
    if isinstance(padding, str):
        padding = jax.lax.padtype_to_pads(x.shape[1:3], kernel.shape[:2], strides, padding)
    return _by_patches(jnp.pad(x, ((0, 0), *padding, (0, 0))), kernel)


@jax.custom_jvp
def _by_patches(x: jax.Array, kernel: jax.Array) -> jax.Array:
    """A convolution as one matrix product: on an image's few channels, 3 times as fast on CPU."""
    size = len(kernel)
    height, width = x.shape[1] - size + 1, x.shape[2] - size + 1
    x = jnp.concatenate([x[:, :, j : j + width] for j in range(size)], -1)
    x = jnp.concatenate([x[:, i : i + height] for i in range(size)], -1)
    return x @ kernel.reshape(-1, kernel.shape[-1])


@_by_patches.defjvp
def _by_patches_jvp(primals: tuple[Any, Any], tangents: tuple[Any, Any]) -> tuple[Any, Any]:
    """The gradient is faster as a convolution."""

    def convolved(x: jax.Array, kernel: jax.Array) -> jax.Array:
        axes = ("NHWC", "HWIO", "NHWC")
        return jax.lax.conv_general_dilated(x, kernel, (1, 1), "VALID", dimension_numbers=axes)

    return _by_patches(*primals), jax.jvp(convolved, primals, tangents)[1]


def activate(x: jax.Array, name: str) -> jax.Array:
    gelu = functools.partial(nn.gelu, approximate=False)  # as in Keras and PyTorch
    known: dict[str, Any] = {"relu": nn.relu, "tanh": nn.tanh, "sigmoid": nn.sigmoid, "gelu": gelu}
    if name not in known:
        raise unknown("activation", name, known)
    return known[name](x)


def flatten(x: jax.Array) -> jax.Array:
    return x.reshape(x.shape[0], -1)


def max_pool(x: jax.Array) -> jax.Array:
    """The largest of each 2x2 window."""
    _check_room(x, 2, "pooling")
    return _max_pool(x) if tactics().own_kernels else nn.max_pool(x, (2, 2), (2, 2))


@jax.custom_jvp
def _max_pool(x: jax.Array) -> jax.Array:
    """The gradient of `reduce_window` is slow on CPU."""
    return functools.reduce(jnp.maximum, _corners(x))


@_max_pool.defjvp
def _max_pool_jvp(primals: tuple[jax.Array], tangents: tuple[jax.Array]) -> tuple[Any, Any]:
    """The first of tied values takes the gradient, as in other frameworks."""
    largest = _max_pool(primals[0])
    a, b, c, _ = (corner == largest for corner in _corners(primals[0]))
    winner = jnp.where(a, 0, jnp.where(b, 1, jnp.where(c, 2, 3))).astype(jnp.int8)
    chosen = winner[:, :, None, :, None] == np.arange(4, dtype=np.int8).reshape(2, 1, 2, 1)
    return largest, jnp.where(chosen, _windows(tangents[0]), 0).sum(axis=(2, 4))


def _corners(x: jax.Array) -> list[jax.Array]:
    windows = _windows(x)
    return [windows[:, :, row, :, column] for row in (0, 1) for column in (0, 1)]


def average_pool(x: jax.Array) -> jax.Array:
    return _windows(x).mean(axis=(2, 4))


def _windows(x: jax.Array) -> jax.Array:
    _check_room(x, 2, "pooling")
    count, height, width, channels = x.shape
    even = x[:, : height // 2 * 2, : width // 2 * 2]
    return even.reshape(count, height // 2, 2, width // 2, 2, channels)


def _check_room(x: jax.Array, size: int, layer: str) -> None:
    if x.ndim != 4:
        raise InputError("This model needs images, and the data are feature vectors: use an MLP.")
    if min(x.shape[1:3]) < size:
        raise InputError(
            f"The images are too small for this model: only {x.shape[1]}x{x.shape[2]} pixels "
            f"reach {layer}, which needs {size}x{size}. Raise the image size."
        )
