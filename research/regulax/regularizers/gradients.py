"""Methods that take a second gradient, for flatness in the weights or in the inputs."""

from collections.abc import Callable
from typing import Any

import jax
import jax.numpy as jnp
import optax

from regulax.config.base import hyper
from regulax.config.ranges import LogUniform
from regulax.regularizers.base import Batch, Params, Regularizer


class SAM(Regularizer):
    """Step along the gradient at the worst nearby weights, which favours flat minima.

    A step costs two passes. Batch statistics and the logged loss come from the first.

    Formula: the gradient at w + radius x g / |g|
    Paper: Foret, Kleiner, Mobahi and Neyshabur 2021, Sharpness-aware minimization

    Attributes:
        radius: How far to look, as a Euclidean length over all parameters; 0 is the plain gradient.
    """

    radius: float = hyper(0.05, at_least=0, neutral=0.0, search=LogUniform(0.01, 0.5))

    def gradient(self, compute: Callable[[Params], Any], params: Params) -> tuple[Params, Any]:
        gradients, first_pass = compute(params)
        reach = self.radius / jnp.maximum(optax.tree.norm(gradients), 1e-12)
        return compute(optax.tree.add_scale(params, reach, gradients))[0], first_pass


class JacobianPenalty(Regularizer):
    """Penalize how fast the logits change with the inputs, taken in units of their deviation.

    The slope is that of evaluation mode, in which no example's logits depend on another's.

    Formula: loss + strength / 2 x |J|^2, estimated as classes x |v J|^2 for a random unit v
    Paper: Hoffman, Roberts and Yaida 2019, Robust learning with Jacobian regularization

    Attributes:
        strength: The penalty's weight; 0 turns it off.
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
