"""A blueprint's pure functions, each traced once."""

import functools
import math
from typing import Any

import jax

from regulax import platforms
from regulax.platforms import Tactics
from regulax.regularizers.base import Weights
from regulax.training import evaluation, step
from regulax.training.anatomy import flops
from regulax.training.blueprint import Blueprint, RunValues


class Program:
    """The functions of one run on one device. An engine spreads them over runs and devices."""

    def __init__(
        self,
        blueprint: Blueprint,
        values: RunValues,
        metrics: tuple[Any, ...] = (),
        tactics: Tactics | None = None,
    ) -> None:
        self.blueprint, self.metrics = blueprint, metrics
        self.tactics = tactics = tactics or platforms.tactics()

        def traced(function: Any, *static: Any) -> Any:
            def under_tactics(*arguments: Any) -> Any:
                with platforms.traced_for(tactics):
                    return function(blueprint, *static, *arguments)

            under_tactics.__name__ = function.__name__
            return jax.jit(under_tactics, keep_unused=True)

        self.init = traced(step.init)
        self.step = traced(step.step)
        self.weights = traced(evaluation.weights)
        self.logits = traced(evaluation.logits)
        self.measure = {every: traced(evaluation.measure, every) for every in (False, True)}
        values = blueprint.completed(values)
        self.values = jax.tree.map(lambda v: jax.ShapeDtypeStruct(v.shape, v.dtype), values)
        self.state = self.init.eval_shape(self.values)

    @functools.cached_property
    def log(self) -> step.Log:
        """The shapes of a step's."""
        return self.step.eval_shape(*self.step_arguments)[1]

    @property
    def step_arguments(self) -> tuple[Any, ...]:
        return self.state, self.values, *self._examples(self.blueprint.batch_size)

    def calls(self) -> list[tuple[Any, tuple[Any, ...]]]:
        """Each function that shapes a run, with the shapes of its arguments."""
        blueprint, state, values = self.blueprint, self.state, self.values
        weights = Weights(state.params, state.batch_stats)
        batch = self._examples(blueprint.batch_size)
        calls = [
            (self.init, (values,)),
            (self.step, self.step_arguments),
            (self.logits, (weights, values, batch[0])),
        ]
        if blueprint.prepares_weights:
            batches = self._examples(evaluation.STATISTICS_BATCHES, blueprint.slice_size)
            calls.append((self.weights, (state, values, *batches)))
        for every in sorted({measure.every_epoch for measure in blueprint.measures.values()}):
            examples = self._examples(blueprint.measured)[:2]
            calls.append((self.measure[every], (weights, values, *examples)))
        return calls

    @property
    def flops(self) -> tuple[int, int]:
        """Of a step, and of predicting one example, with convolutions in their plain form."""
        if self.convolves and self.tactics.own_kernels:
            plain = self.tactics._replace(own_kernels=False)
            return Program(self.blueprint, self.values, self.metrics, plain).flops
        step, batch = (flops(f.trace(*arguments).jaxpr) for f, arguments in self.calls()[1:3])
        return step, batch // self.blueprint.batch_size

    @functools.cached_property
    def activations(self) -> int:
        """How many numbers one example has at all sites."""
        return sum(math.prod(site.shape) for site in self.blueprint.anatomy.sites)

    @functools.cached_property
    def held(self) -> int:
        """How many numbers a run keeps on the device."""
        return sum(leaf.size for leaf in jax.tree.leaves((self.state, self.values.published)))

    @property
    def work(self) -> int:
        """How many weights and activations a step goes through."""
        return self.held // 3 + self.blueprint.batch_size * self.activations  # Adam holds three

    @property
    def convolves(self) -> bool:
        """Whether some kernel has spatial axes."""
        leaves = jax.tree.leaves((self.state.params, self.values.published))
        return any(leaf.ndim > 3 for leaf in leaves)

    def _examples(self, *count: int) -> tuple[jax.ShapeDtypeStruct, ...]:
        """Inputs, labels and indices."""
        inputs = jax.ShapeDtypeStruct((*count, *self.blueprint.shape), self.blueprint.dtype)
        kinds = self.blueprint.task.label_type, "int32"
        return inputs, *(jax.ShapeDtypeStruct(count, kind) for kind in kinds)
