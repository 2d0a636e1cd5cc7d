"""Sharpness-aware minimization."""

from collections.abc import Callable
from typing import Any

import jax.numpy as jnp
import optax

from regulax.config.base import hyper
from regulax.config.ranges import LogUniform
from regulax.regularizers.base import Params, Regularizer


class SAM(Regularizer):
    """Step along the gradient at the worst nearby weights, which favours flat minima.

    A step costs two passes. Batch statistics and the logged loss come from the first.

    Formula: the gradient at w + radius x g / |g|
    Paper: Foret, Kleiner, Mobahi and Neyshabur 2021, Sharpness-aware minimization
    """

    radius: float = hyper(0.05, at_least=0, neutral=0.0, search=LogUniform(0.01, 0.5))

    def gradient(self, compute: Callable[[Params], Any], params: Params) -> tuple[Params, Any]:
        gradients, first_pass = compute(params)
        reach = self.radius / jnp.maximum(optax.tree.norm(gradients), 1e-12)
        return compute(optax.tree.add_scale(params, reach, gradients))[0], first_pass
