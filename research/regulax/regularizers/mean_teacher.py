"""Mean teacher."""

from collections.abc import Callable

import jax
import jax.numpy as jnp

from regulax.config.base import hyper
from regulax.config.ranges import LogUniform
from regulax.regularizers.averaging import EMA
from regulax.regularizers.base import Batch, Params, Pass


class MeanTeacher(EMA):
    """Pull predictions toward those of the weights' moving average, which is also evaluated.

    The teacher sees the same augmented batch, with other noise at its sites. The strength rises
    over the first `ramp` of training. All examples are labelled, unlike in the paper.

    Formula: loss + strength x exp(-5 (1 - t)^2) x the mean over classes of (p - p_teacher)^2
    Paper: Tarvainen and Valpola 2017, Mean teachers are better role models
    """

    decay: float = hyper(0.99, at_least=0, below=1, neutral=0.0)
    strength: float = hyper(10.0, at_least=0, neutral=0.0, search=LogUniform(1.0, 100.0))
    ramp: float = hyper(0.25, above=0, at_most=1)

    def objective(
        self,
        forward: Callable[..., Pass],
        params: Params,
        batch: Batch,
        state: Params,
        step: jax.Array,
        total_steps: jax.Array,
    ) -> Pass:
        student, teacher = forward(params, batch), forward(state, batch, draw=1)
        gap = jax.nn.softmax(student.logits) - jax.nn.softmax(teacher.logits)
        weight = self.strength * jnp.exp(
            -5 * (1 - jnp.minimum(step / (self.ramp * total_steps), 1)) ** 2
        )
        return student._replace(losses=student.losses + weight * jnp.square(gap).mean(1))
