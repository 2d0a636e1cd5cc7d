"""Pulling weights toward zero."""

from collections.abc import Sequence

import jax
import jax.numpy as jnp
import optax

from regulax.config.base import hyper
from regulax.config.ranges import LogUniform
from regulax.models.sites import Site
from regulax.regularizers.base import Params
from regulax.regularizers.selection import WeightRegularizer


class L1(WeightRegularizer):
    """Penalize the weights' absolute values, which drives many of them to zero.

    Formula: loss + strength x sum |w|
    Paper: Tibshirani 1996, Regression shrinkage and selection via the lasso
    """

    strength: float = hyper(1e-4, at_least=0, neutral=0.0, search=LogUniform(1e-6, 3e-3))

    def penalty(self, params: Params) -> jax.Array:
        # The gradient of jnp.abs at 0 is 1, which would push zero biases away from zero.
        return self.strength * jnp.asarray(
            sum((w * jnp.sign(w)).sum() for w in self.chosen(params))
        )

    def in_words(self, sites: Sequence[Site]) -> str:
        return f"An L1 penalty of {self.strength:g} x sum |w|, on {self.reach}"


class L2(WeightRegularizer):
    """Penalize the weights' squares. Under plain SGD, it is weight decay of twice the strength.

    Formula: loss + strength x sum w^2
    Paper: Krogh and Hertz 1991, A simple weight decay can improve generalization
    """

    strength: float = hyper(1e-3, at_least=0, neutral=0.0, search=LogUniform(1e-5, 3e-2))

    def penalty(self, params: Params) -> jax.Array:
        return self.strength * jnp.asarray(sum(jnp.square(w).sum() for w in self.chosen(params)))

    def in_words(self, sites: Sequence[Site]) -> str:
        return (
            f"An L2 penalty of {self.strength:g} x sum w^2, on {self.reach} (in PyTorch's SGD or "
            f"Adam, weight_decay={2 * self.strength:g})"
        )


class WeightDecay(WeightRegularizer):
    """Shrink the weights at every step, apart from the gradient and its moments (AdamW).

    Formula: w <- w + update - learning_rate x decay x w
    Paper: Loshchilov and Hutter 2019, Decoupled weight decay regularization
    """

    decay: float = hyper(0.05, at_least=0, neutral=0.0, search=LogUniform(1e-2, 3.0))

    def transformation(self, learning_rate: jax.Array) -> optax.GradientTransformation:
        # The optimizer has already turned gradients into steps, hence the sign.
        return optax.add_decayed_weights(-learning_rate * self.decay, self.mask)

    def in_words(self, sites: Sequence[Site]) -> str:
        return f"Decoupled weight decay of {self.decay:g}, as in AdamW, on {self.reach}"
