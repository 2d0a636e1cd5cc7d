"""Evaluating an average of the weights along training, with batch statistics taken for it."""

from collections.abc import Callable
from typing import Any

import jax
import jax.numpy as jnp
import optax

from regulax.config.base import hyper
from regulax.config.ranges import Choice, LogUniform, Uniform
from regulax.errors import InputError
from regulax.regularizers.base import Batch, Params, Pass, Regularizer, Task, Weights


class EMA(Regularizer):
    """Evaluate a moving average of the weights, in which the initial ones have no part.

    Formula: average += (w - average) x (1 - decay) / (1 - decay^t), at every step t
    Paper: Polyak and Juditsky 1992, Acceleration of stochastic approximation by averaging

    Attributes:
        decay: The average spans about 1 / (1 - decay) steps; 0 evaluates the latest weights.
    """

    order = 10
    decay: float = hyper(
        0.99, at_least=0, below=1, neutral=0.0, search=Choice(0.9, 0.97, 0.99, 0.997, 0.999)
    )

    def init_state(self, params: Params) -> Params:
        return params

    def update_state(self, state: Params, params: Params, step: jax.Array) -> Params:
        share = (1 - self.decay) / (1 - self.decay ** (step + 1))
        return optax.incremental_update(params, state, share)

    def for_evaluation(
        self, weights: Weights, state: Params, statistics: Callable[..., Any]
    ) -> Weights:
        return Weights(state, statistics(state))

    def check(self, task: Task) -> None:
        super().check(task)
        if sum(isinstance(method, EMA | SWA) for method in task.regularizers) > 1:
            raise InputError("Only one average of the weights can be evaluated: use ema or swa.")


class SWA(Regularizer):
    """Evaluate the plain average of the weights over the last part of training.

    It needs a learning rate that is still high by then, such as a constant one.

    Formula: the mean of w over all steps from start x total_steps
    Paper: Izmailov et al. 2018, Averaging weights leads to wider optima and better generalization

    Attributes:
        start: The fraction of training before averaging begins; 1 evaluates the latest weights.
    """

    order = 10
    start: float = hyper(0.75, at_least=0, at_most=1, neutral=1.0, search=Uniform(0.3, 0.9))

    init_state, for_evaluation = EMA.init_state, EMA.for_evaluation

    def update_state(
        self, state: Params, params: Params, step: jax.Array, total_steps: jax.Array
    ) -> Params:
        count = jnp.maximum(1, step + 1 - jnp.floor(self.start * total_steps))
        return optax.incremental_update(params, state, 1 / count)


class MeanTeacher(EMA):
    """Pull predictions toward those of the weights' moving average, which is also evaluated.

    The teacher sees the same augmented batch, with other noise at its sites. All examples are
    labelled, unlike in the paper. In a regression, p is the standardized prediction.

    Formula: loss + strength x exp(-5 (1 - t)^2) x the mean over classes of (p - p_teacher)^2
    Paper: Tarvainen and Valpola 2017, Mean teachers are better role models

    Attributes:
        decay: The teacher averages about 1 / (1 - decay) steps; 0 makes it the latest weights.
        strength: The term's full weight; 0 leaves only the averaging.
        ramp: The fraction of training over which t rises from 0 to 1.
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
        classes: int,
    ) -> Pass:
        student, teacher = forward(params, batch), forward(state, batch, draw=1)
        said = jax.nn.softmax if classes else jnp.asarray
        gap = said(student.logits) - said(teacher.logits)
        risen = jnp.minimum(step / (self.ramp * total_steps), 1)
        weight = self.strength * jnp.exp(-5 * (1 - risen) ** 2)
        return student._replace(losses=student.losses + weight * jnp.square(gap).mean(1))
