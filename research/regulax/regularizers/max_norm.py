"""A constraint on weights."""

import jax
import jax.numpy as jnp

from regulax.config.base import hyper
from regulax.config.ranges import LogUniform
from regulax.errors import InputError
from regulax.regularizers.base import Params
from regulax.regularizers.selection import WeightRegularizer


class MaxNorm(WeightRegularizer):
    """After each step, shrink any unit whose incoming weights are longer than `limit`.

    Formula: w <- w x min(1, limit / |w|), per output unit or filter
    Paper: Srebro and Shraibman 2005, Rank, trace-norm and max-norm; Srivastava et al. 2014
    """

    limit: float = hyper(2.0, above=0, neutral=1e9, search=LogUniform(0.3, 4.0))

    def validate(self) -> None:
        if self.biases or self.norms:
            raise InputError("MaxNorm bounds the length of kernels, not biases or norms.")

    def on_update(self, params: Params) -> Params:
        def bounded(_: str, w: jax.Array, inputs: tuple[int, ...]) -> jax.Array:
            length = jnp.sqrt(jnp.square(w).sum(inputs, keepdims=True))
            return w * (self.limit / jnp.maximum(length, self.limit))

        return self.mapped(bounded, params)
