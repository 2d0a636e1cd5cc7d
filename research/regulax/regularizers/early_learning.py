"""Early-learning regularization."""

import jax
import jax.numpy as jnp

from regulax.config.base import hyper
from regulax.config.ranges import LogUniform
from regulax.regularizers.base import Params, Pass, Regularizer


class EarlyLearning(Regularizer):
    """Hold each example to its own earlier predictions, so that wrong labels are not memorized.

    Formula: loss + strength x log(1 - <p, t>), with t <- momentum x t + (1 - momentum) x p
    Paper: Liu, Niles-Weed, Razavian and Fernandez-Granda 2020, Early-learning regularization
    """

    strength: float = hyper(3.0, at_least=0, neutral=0.0, search=LogUniform(0.1, 7.0))
    momentum: float = hyper(0.7, at_least=0, below=1)

    def init_state(self, params: Params, labels: jax.Array, classes: int) -> jax.Array:
        return jnp.zeros((len(labels), classes))

    def penalty(
        self, params: Params, output: Pass, state: jax.Array, indices: jax.Array
    ) -> jax.Array:
        targets = self._targets(state[indices], output)
        agreement = (jax.nn.softmax(output.logits) * targets).sum(1)
        return self.strength * jnp.log1p(-jnp.minimum(agreement, 1 - 1e-4)).mean()

    def update_state(
        self, state: jax.Array, params: Params, output: Pass, indices: jax.Array
    ) -> jax.Array:
        return state.at[indices].set(self._targets(state[indices], output))

    def _targets(self, earlier: jax.Array, output: Pass) -> jax.Array:
        now = jax.nn.softmax(jax.lax.stop_gradient(output.logits))
        return self.momentum * earlier + (1 - self.momentum) * now
