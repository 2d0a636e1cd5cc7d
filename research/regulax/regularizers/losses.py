"""Other weights on the loss of each example."""

import jax
import jax.numpy as jnp

from regulax.config.base import hyper
from regulax.config.ranges import Uniform
from regulax.regularizers.base import Params, Regularizer


class FocalLoss(Regularizer):
    """Weigh an example the less, the surer the model already is of its label.

    Formula: -(1 - p)^gamma x log p, for the label's probability p
    Paper: Lin, Goyal, Girshick, He and Dollár 2017, Focal loss for dense object detection
    """

    gamma: float = hyper(2.0, at_least=0, neutral=0.0, search=Uniform(0.2, 3.0))

    def on_loss(self, losses: jax.Array, logits: jax.Array) -> jax.Array:
        doubt = -jnp.expm1(jax.nn.log_softmax(logits))
        # For a gamma below 1, the slope at 0 is infinite.
        return losses * jnp.maximum(doubt, 1e-7) ** self.gamma


class ClassWeights(Regularizer):
    """Weigh each class by the inverse of its size, to the `power`. The mean weight is 1.

    Formula: examples / (classes x class size) at power 1, as scikit-learn's "balanced"
    Paper: King and Zeng 2001, Logistic regression in rare events data
    """

    power: float = hyper(1.0, at_least=0, neutral=0.0, search=Uniform(0.1, 1.0))

    def init_state(self, params: Params, labels: jax.Array, classes: int) -> jax.Array:
        weights = jnp.maximum(jnp.bincount(labels, length=classes), 1) ** -self.power
        return weights / weights[labels].mean()

    def on_loss(self, losses: jax.Array, logits: jax.Array, state: jax.Array) -> jax.Array:
        return losses * state
