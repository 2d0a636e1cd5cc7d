"""A penalty on the slope of the logits."""

from collections.abc import Callable

import jax
import jax.numpy as jnp

from regulax.config.base import hyper
from regulax.config.ranges import LogUniform
from regulax.regularizers.base import Batch, Params, Regularizer


class JacobianPenalty(Regularizer):
    """Penalize how fast the logits change with the inputs, taken in units of their deviation.

    The slope is that of evaluation mode, in which no example's logits depend on another's.

    Formula: loss + strength / 2 x |J|^2, estimated as classes x |v J|^2 for a random unit v
    Paper: Hoffman, Roberts and Yaida 2019, Robust learning with Jacobian regularization
    """

    strength: float = hyper(0.01, at_least=0, neutral=0.0, search=LogUniform(1e-3, 1.0))

    def penalty(
        self,
        params: Params,
        batch: Batch,
        evaluate: Callable[..., jax.Array],
        key: jax.Array,
        deviation: jax.Array,
    ) -> jax.Array:
        logits, pull = jax.vjp(lambda inputs: evaluate(inputs, params), batch.inputs)
        v = jax.random.normal(key, logits.shape)
        (slope,) = pull(v / jnp.linalg.norm(v, axis=1, keepdims=True))
        return self.strength / 2 * logits.shape[1] * jnp.square(slope * deviation).sum() / len(v)
