"""Spectral normalization."""

from collections.abc import Callable

import jax
import jax.numpy as jnp

from regulax.config.base import hyper
from regulax.config.ranges import LogUniform
from regulax.errors import InputError
from regulax.regularizers.base import Params
from regulax.regularizers.selection import Axes, WeightRegularizer


class SpectralNorm(WeightRegularizer):
    """Rescale each kernel so that it stretches no input by more than `gain`.

    The paper's gain is 1, which leaves a net without normalization too faint to classify. Sigma
    counts as at least 0.1, so that a layer may start at zero.

    Formula: gain x W / sigma(W), with sigma from one power iteration a step
    Paper: Miyato, Kataoka, Koyama and Yoshida 2018, Spectral normalization for GANs
    """

    gain: float = hyper(3.0, above=0, search=LogUniform(1.0, 10.0))

    def validate(self) -> None:
        if self.biases or self.norms:
            raise InputError("SpectralNorm rescales kernels, not biases or norms.")

    def init_state(self, params: Params, key: jax.Array) -> Params:
        def first(_: str, w: jax.Array, inputs: Axes) -> jax.Array:
            u = jax.random.normal(key, w.sum(inputs, keepdims=True).shape)
            return jax.lax.fori_loop(0, 20, lambda _, u: _iterated(w, u, inputs), u)

        return self._by_path(first, params)

    def on_weights(self, params: Params, state: Params) -> Params:
        def rescaled(path: str, w: jax.Array, inputs: Axes) -> jax.Array:
            v = jax.lax.stop_gradient(_left(w, state[path], inputs))
            sigma = jnp.sqrt(jnp.maximum(jnp.square((w * v).sum(inputs)).sum(), 0.1**2))
            is_vector = max(w.shape) == w.size and not path.endswith("kernel")  # a class token
            return w if is_vector else self.gain * w / sigma

        return self.mapped(rescaled, params)

    def update_state(self, state: Params, params: Params) -> Params:
        return self._by_path(lambda path, w, inputs: _iterated(w, state[path], inputs), params)

    def _by_path(self, vector: Callable[..., jax.Array], params: Params) -> Params:
        found: dict[str, jax.Array] = {}
        self.mapped(lambda path, *rest: found.setdefault(path, vector(path, *rest)), params)
        return found


def _left(w: jax.Array, u: jax.Array, inputs: Axes) -> jax.Array:
    return _unit((w * u).sum([axis for axis in range(w.ndim) if axis not in inputs], keepdims=True))


def _iterated(w: jax.Array, u: jax.Array, inputs: Axes) -> jax.Array:
    """The next estimate of the first singular vector, on the side of the units."""
    return jnp.where(w.any(), _unit((w * _left(w, u, inputs)).sum(inputs, keepdims=True)), u)


def _unit(x: jax.Array) -> jax.Array:
    return x * jax.lax.rsqrt(jnp.square(x).sum() + 1e-24)
