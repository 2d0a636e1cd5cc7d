"""Penalties and constraints on weights, and the choice of those that they act on."""

import dataclasses
from collections.abc import Callable, Sequence
from fnmatch import fnmatchcase
from typing import Any

import jax
import jax.numpy as jnp
import optax
from flax.traverse_util import flatten_dict, unflatten_dict

from regulax.config.base import hyper
from regulax.config.ranges import LogUniform
from regulax.errors import InputError, unknown
from regulax.models.layers import summed
from regulax.models.sites import Site
from regulax.regularizers.base import Params, Regularizer

Axes = tuple[int, ...]
_OF_NORMS = ("scale", "bias", "offset", "gamma", "beta")


class WeightRegularizer(Regularizer):
    """A method for the model's kernels, or for the parameters that these fields choose.

    Attributes:
        layers: Names or patterns of layers, such as `"conv*"`, or None for all with a kernel.
        biases: Whether those layers' biases are chosen too.
        norms: Whether the scales and offsets of all normalization are, whatever `layers` says.
    """

    _: dataclasses.KW_ONLY
    layers: tuple[str, ...] | str | None = None
    biases: bool = False
    norms: bool = False

    @property
    def reach(self) -> str:
        """The chosen parameters, in words."""
        patterns = (self.layers,) if isinstance(self.layers, str) else self.layers
        kernels = "kernels" + " and biases" * self.biases
        layers = f"the {kernels} of {', '.join(patterns)}" if patterns else f"all {kernels}"
        return layers + ", and on normalization's scales and offsets" * self.norms

    def mask(self, params: Params) -> Any:
        """A tree like `params` that says which of them are chosen."""
        flat = flatten_dict(params)
        kernels = {path for path, w in flat.items() if w.ndim > 1 and path[-1] not in _OF_NORMS}
        names = {path[:-1]: "/".join(path[:-1] or path) for path in flat if path in kernels}
        patterns = (self.layers,) if isinstance(self.layers, str) else self.layers
        layers = set(names) if patterns is None else set()
        for pattern in patterns or ():
            if not (found := {path for path, name in names.items() if fnmatchcase(name, pattern)}):
                raise unknown("layer", pattern, names.values())
            layers |= found

        def chosen(path: tuple[str, ...]) -> bool:
            if path[:-1] not in names:
                return self.norms and path[-1] in _OF_NORMS
            return path[:-1] in layers and (path in kernels or self.biases)

        if not any(map(chosen, flat)):
            raise InputError(f"{type(self).__name__} has no weights to act on.")
        return unflatten_dict({path: chosen(path) for path in flat})

    def chosen(self, params: Params) -> list[jax.Array]:
        pairs = zip(jax.tree.leaves(params), jax.tree.leaves(self.mask(params)), strict=True)
        return [value for value, wanted in pairs if wanted]

    def mapped(self, change: Callable[[str, jax.Array, Axes], jax.Array], params: Params) -> Params:
        """With each chosen kernel replaced by `change(its path, it, the axes of its inputs)`."""
        flat, mask = flatten_dict(params), flatten_dict(self.mask(params))
        changed = {}
        for path in filter(mask.get, mask):
            # A layer has a bias for each unit, so the bias shows which axes number the units.
            shape, bias = flat[path].shape, flat.get((*path[:-1], "bias"))
            is_projection = path[-2:-1] in (("query",), ("key",), ("value",)) and len(shape) == 3
            units = shape[-1 - is_projection :] if bias is None else bias.shape
            stacked = int(shape[-len(units) :] != units)  # layers under nn.scan
            inputs = tuple(range(stacked, len(shape) - len(units) + stacked))
            changed[path] = change("/".join(path), flat[path], inputs)
        return unflatten_dict(flat | changed)


class L1(WeightRegularizer):
    """Penalize the weights' absolute values, which drives many of them to zero.

    Formula: loss + strength x sum |w|
    Paper: Tibshirani 1996, Regression shrinkage and selection via the lasso

    Attributes:
        strength: The weight of the sum, which is not divided by its size; 0 turns it off.
    """

    strength: float = hyper(1e-4, at_least=0, neutral=0.0, search=LogUniform(1e-6, 3e-3))

    def penalty(self, params: Params) -> jax.Array:
        # The gradient of jnp.abs at 0 is 1, which would push zero biases away from zero.
        return self.strength * summed(
            lambda w: jnp.where(w == 0, 0, jnp.abs(w)), self.chosen(params)
        )

    def in_words(self, sites: Sequence[Site]) -> str:
        return f"An L1 penalty of {self.strength:g} x sum |w|, on {self.reach}"


class L2(WeightRegularizer):
    """Penalize the weights' squares. Under plain SGD, it is weight decay of twice the strength.

    Formula: loss + strength x sum w^2
    Paper: Krogh and Hertz 1991, A simple weight decay can improve generalization

    Attributes:
        strength: The weight of the sum, with no factor of 1/2; 0 turns it off.
    """

    strength: float = hyper(1e-3, at_least=0, neutral=0.0, search=LogUniform(1e-5, 3e-2))

    def penalty(self, params: Params) -> jax.Array:
        return self.strength * summed(jnp.square, self.chosen(params))

    def in_words(self, sites: Sequence[Site]) -> str:
        return (
            f"An L2 penalty of {self.strength:g} x sum w^2, on {self.reach} (in PyTorch's SGD or "
            f"Adam, weight_decay={2 * self.strength:g})"
        )


class WeightDecay(WeightRegularizer):
    """Shrink the weights at every step, apart from the gradient and its moments (AdamW).

    Formula: w <- w + update - learning_rate x decay x w
    Paper: Loshchilov and Hutter 2019, Decoupled weight decay regularization

    Attributes:
        decay: The share lost in a step, per unit of the scheduled learning rate; 0 turns it off.
    """

    decay: float = hyper(0.05, at_least=0, neutral=0.0, search=LogUniform(1e-2, 3.0))

    def transformation(self, learning_rate: jax.Array) -> optax.GradientTransformation:
        # The optimizer has already turned gradients into steps, hence the sign.
        return optax.add_decayed_weights(-learning_rate * self.decay, self.mask)

    def in_words(self, sites: Sequence[Site]) -> str:
        return f"Decoupled weight decay of {self.decay:g}, as in AdamW, on {self.reach}"


class MaxNorm(WeightRegularizer):
    """After each step, shrink any unit whose incoming weights are too long.

    Formula: w <- w x min(1, limit / |w|), per output unit or filter
    Paper: Srebro and Shraibman 2005, Rank, trace-norm and max-norm; Srivastava et al. 2014

    Attributes:
        limit: The greatest Euclidean length of a unit's weights.
    """

    limit: float = hyper(2.0, above=0, neutral=1e9, search=LogUniform(0.3, 4.0))

    def validate(self) -> None:
        if self.biases or self.norms:
            raise InputError("MaxNorm bounds the length of kernels, not biases or norms.")

    def on_update(self, params: Params) -> Params:
        def bounded(_: str, w: jax.Array, inputs: Axes) -> jax.Array:
            length = jnp.sqrt(jnp.square(w).sum(inputs, keepdims=True))
            return w * (self.limit / jnp.maximum(length, self.limit))

        return self.mapped(bounded, params)


class SpectralNorm(WeightRegularizer):
    """Rescale each kernel so that it stretches no input by more than a set factor.

    The paper's gain is 1, which leaves a net without normalization too faint to classify. Sigma
    counts as at least 0.1, so that a layer may start at zero.

    Formula: gain x W / sigma(W), with sigma from one power iteration a step
    Paper: Miyato, Kataoka, Koyama and Yoshida 2018, Spectral normalization for GANs

    Attributes:
        gain: The largest singular value of each rescaled kernel, as a matrix of inputs by units.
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
