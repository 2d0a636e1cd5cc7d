"""Layers with Keras's defaults, in forms that suit the platform."""

import functools
from collections.abc import Callable, Iterable
from typing import Any

import flax.linen as nn
import jax
import jax.numpy as jnp

from regulax.errors import InputError, unknown
from regulax.models import kernels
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
    return Conv(width, size, padding, name=name, **options)(x)


class Conv(nn.Module):
    """It has the parameters of Flax's layer, and draws the same initial ones."""

    width: int
    size: int
    padding: str | int
    strides: int = 1
    use_bias: bool = True
    kernel_init: Any = GLOROT

    @nn.compact
    def __call__(self, x: jax.Array) -> jax.Array:
        window, strides = (self.size,) * 2, (self.strides,) * 2
        kernel = self.param("kernel", self.kernel_init, (*window, x.shape[-1], self.width), "f4")
        bias = self.param("bias", nn.initializers.zeros, self.width) if self.use_bias else None
        x, kernel, bias = nn.dtypes.promote_dtype(x, kernel, bias)
        pads: Any = ((self.padding,) * 2,) * 2
        if isinstance(self.padding, str):
            pads = tuple(jax.lax.padtype_to_pads(x.shape[1:3], window, strides, self.padding))
        if tactics().own_kernels:
            x = kernels.convolve(x, kernel, strides, pads)
            return x if bias is None else kernels.biased(x, bias)
        if tactics().patches:
            x = kernels.by_patches(jnp.pad(x, ((0, 0), *pads, (0, 0))), kernel, self.strides)
        else:
            x = kernels.plain(x, kernel, strides, pads)
        return x if bias is None else x + bias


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
    return kernels.max_pool(x) if tactics().own_kernels else nn.max_pool(x, (2, 2), (2, 2))


def average_pool(x: jax.Array) -> jax.Array:
    _check_room(x, 2, "pooling")
    return kernels.windows(x).mean(axis=(2, 4))


def stored(tree: Any) -> Any:
    """On a CPU, XLA would otherwise repeat an image's random draw for each of its pixels."""
    return kernels.stored(tree) if tactics().own_kernels else tree


def summed(term: Callable[[jax.Array], jax.Array], arrays: Iterable[jax.Array]) -> jax.Array:
    """The sum of a term for each number in the arrays."""
    each = (kernels.summed(term, x) if tactics().own_kernels else term(x).sum() for x in arrays)
    return sum(each, jnp.zeros(()))


def _check_room(x: jax.Array, size: int, layer: str) -> None:
    if x.ndim != 4:
        raise InputError("This model needs images, and the data are feature vectors: use an MLP.")
    if min(x.shape[1:3]) < size:
        raise InputError(
            f"The images are too small for this model: only {x.shape[1]}x{x.shape[2]} pixels "
            f"reach {layer}, which needs {size}x{size}. Raise the image size."
        )
