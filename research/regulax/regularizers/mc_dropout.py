"""Monte Carlo dropout."""

from collections.abc import Callable

import jax
import jax.numpy as jnp

from regulax.config.base import hyper
from regulax.regularizers.base import Regularizer
from regulax.regularizers.dropout import Dropout


class MCDropout(Regularizer):
    """Predict by averaging sampled networks instead of switching dropout off.

    All examples meet the same networks, so a prediction does not depend on its batch. A model's own
    dropout layers are sampled too, and the noise of other methods stays off.

    Formula: the mean over `samples` masks of softmax(logits)
    Paper: Gal and Ghahramani 2016, Dropout as a Bayesian approximation
    """

    requires = (Dropout,)
    samples: int = hyper(20, at_least=1, at_most=10_000)

    def predict(
        self, model: Callable[..., jax.Array], inputs: jax.Array, key: jax.Array
    ) -> jax.Array:
        def sampled(key: jax.Array) -> jax.Array:
            return jax.nn.log_softmax(
                jax.vmap(lambda x: model(x[None], key, only=Dropout)[0])(inputs)
            )

        logs = jax.lax.map(sampled, jax.random.split(key, self.samples))
        return jax.nn.logsumexp(logs, axis=0) - jnp.log(self.samples)
