"""`rx.Steps`: regulax's initialization and step, for a training loop of your own."""

from collections.abc import Iterable
from typing import Any

import jax
import numpy as np
from numpy.typing import ArrayLike

from regulax.config.ranges import slots_in
from regulax.errors import InputError
from regulax.models.adapters import as_linen
from regulax.platforms import jit
from regulax.regularizers.base import Regularizer, Weights
from regulax.regularizers.normalization import with_default
from regulax.training import soundness
from regulax.training.blueprint import Blueprint, RunValues
from regulax.training.evaluation import STATISTICS_BATCHES
from regulax.training.optimization import Training
from regulax.training.program import Program
from regulax.training.run import history_columns
from regulax.training.step import Log, State
from regulax.training.tasks import Classification, Regression


class Steps:
    """A study's initialization and step, for a loop of your own. Stopping is left to that loop.

    Args:
        model: As for a study.
        methods: The regularizers, without ranges.
        x: The training examples. Images lie in 0 to 1.
        y: Their classes, numbered from 0; or floats that are not all whole, for a regression.
        training: The optimizer, the batch size, and the epochs that schedules span.
        seed: Of the initial weights and of every draw.
    """

    def __init__(
        self,
        model: Any,
        methods: Iterable[Regularizer],
        x: ArrayLike,
        y: ArrayLike,
        training: Training | None = None,
        seed: int = 0,
    ) -> None:
        self._x, y = np.asarray(x, np.float32), np.asarray(y)
        task = Regression() if (y % 1).any() else Classification(int(y.max()) + 1)
        self._y, shape = y.astype(task.label_type), self._x.shape[1:]
        model, training = as_linen(model), training or Training()
        methods = with_default(model, tuple(methods))
        if len(self._x) != len(self._y) or (self._y.dtype == np.int32 and self._y.min() < 0):
            raise InputError(
                "y must have a class number, from 0, or a value for each example of x."
            )
        if slots_in({"model": model, "training": training, **dict(enumerate(methods))}):
            raise InputError("Only a study tunes ranges: give rx.Steps a value for each field.")
        blueprint, leaves = Blueprint.of(model, training, methods, task, shape, "float32")
        channels = self._x.reshape(-1, self._x.shape[-1])
        mean, deviation = channels.mean(0, float), channels.std(0, float)
        deviation = np.where(deviation > 0, deviation, 1)
        values = RunValues.of(seed, len(self._y), training.epochs, 1.0, mean, deviation, leaves)
        values = values._replace(fitted=task.fit(self._y, leans=False))
        blueprint, self.values = blueprint.with_labels(values, self._y)
        self.values = blueprint.completed(self.values)
        soundness.check_methods(blueprint, methods, history_columns(task.tracked))
        self.program = program = Program(blueprint, self.values)
        soundness.check_program(program, self.values, jit)
        functions = program.init, program.step, program.weights, program.logits
        self._init, self._step, self._weights, self._logits = map(jit, functions)

    def init(self) -> State:
        """The state before any step: a pytree with `params` and `step`."""
        return self._init(self.values)

    def step(self, state: State, indices: ArrayLike) -> tuple[State, Log]:
        """The next state, and a log of the step, for the batch at those `indices` of `x`."""
        return self._step(state, self.values, *self._examples(indices))

    def weights(self, state: State) -> Weights:
        """The weights to evaluate, which a method such as EMA may have a say in."""
        if not self.program.blueprint.prepares_weights:
            return Weights(state.params, state.batch_stats)
        order = np.random.default_rng(0).permutation(len(self._y))
        indices = np.resize(order, (STATISTICS_BATCHES, self.program.blueprint.slice_size))
        return self._weights(state, self.values, *self._examples(indices))

    def logits(self, weights: Weights, x: ArrayLike) -> jax.Array:
        """The model's outputs for examples `x`, in evaluation mode and in a target's units."""
        return self._logits(weights, self.values, np.asarray(x, np.float32))

    def _examples(self, indices: ArrayLike) -> tuple[np.ndarray, ...]:
        places = np.asarray(indices, np.int32)
        return self._x[places], self._y[places], places
