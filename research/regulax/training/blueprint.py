"""The structure of a run: everything that shapes its compiled program."""

import dataclasses
import functools
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from typing import Any, Self

import flax.linen as nn
import jax
import jax.numpy as jnp
import numpy as np
import optax

from regulax.config.forms import fields_of
from regulax.models.sites import Site
from regulax.regularizers.base import HOOKS, Batch, Regularizer, in_order
from regulax.regularizers.hooks import GENERATOR, Hooks
from regulax.study.training import Measure, Training
from regulax.training.anatomy import Anatomy, anatomy
from regulax.training.network import Network
from regulax.training.state import Values


@dataclass(frozen=True)
class Blueprint:
    """Runs with equal blueprints differ only in their `Values`."""

    network: Network
    layout: Any  # the pytree structure of (optimizer, regularizers), whose leaves are in `Values`
    names: tuple[str, ...]  # of the regularizers' streams
    shape: tuple[int, ...]
    dtype: str
    batch_size: int
    measures: Mapping[str, Measure] = dataclasses.field(default_factory=dict)
    measured: int = 0  # how many examples the measures see
    labelled: int = 0  # the length of `Values.labels`, if a method wants them

    @classmethod
    def of(
        cls,
        model: nn.Module,
        training: Training,
        methods: Iterable[Regularizer],
        classes: int,
        shape: tuple[int, ...],
        dtype: str,
    ) -> tuple[Self, list[Any]]:
        """A blueprint, and the floats that it leaves to `Values`."""
        if any(field.name == "classes" for field in fields_of(model).values()):
            model = dataclasses.replace(model, classes=classes)  # type: ignore[call-arg]
        # A rule that only stops training is left out, so it shares the baseline's program.
        traced = in_order(m for m in methods if any(map(m.has, HOOKS.keys() - {"stopping"})))
        leaves, layout = jax.tree.flatten((training.optimizer, tuple(traced.values())))
        network = Network(model, classes, training.standardize, training.precision)
        return cls(network, layout, tuple(traced), shape, dtype, training.batch_size), leaves

    def with_labels(self, values: Values, labels: np.ndarray) -> tuple[Self, Values]:
        """Only where a method wants them, since each size of data then needs its own program."""
        if not any(method.wants("labels") for method in self.methods):
            return self, values
        sized = dataclasses.replace(self, labelled=len(labels))
        return sized, values._replace(labels=np.asarray(labels, np.int32))

    @functools.cached_property
    def anatomy(self) -> Anatomy:
        return anatomy(self.network.model, self.shape)

    @property
    def sites(self) -> tuple[Site, ...]:
        return self.anatomy.sites

    def unpack(self, values: Values) -> tuple[Any, dict[str, Regularizer]]:
        optimizer, methods = jax.tree.unflatten(self.layout, values.leaves)
        return optimizer, dict(zip(self.names, methods, strict=True))

    def hooks(
        self, values: Values, step: Any, states: dict[str, Any], own: dict[str, Any] | None = None
    ) -> Hooks:
        """The regularizers at a step. Keys come from the step, so resuming needs no generator."""
        optimizer, methods = self.unpack(values)
        per_epoch = -(-values.examples // self.batch_size)
        total = per_epoch * values.epochs
        rate = optimizer.learning_rate * optimizer.schedule.factor(step, step // per_epoch, total)
        key = jax.random.fold_in(jax.random.key(values.seed, impl=GENERATOR), step)
        extras = {"step": step, "total_steps": total, "learning_rate": rate, "mean": values.mean}
        extras |= {name: getattr(values, name) for name in ("deviation", "examples", "labels")}
        extras |= {"model_sites": self.sites, "classes": self.network.classes, "indices": None}
        return Hooks(methods, key, states, extras, own or {})

    def batch(self, values: Values, inputs: jax.Array, labels: jax.Array) -> Batch:
        """Stored examples, as the hooks get them."""
        return Batch(scaled(inputs, values), jax.nn.one_hot(labels, self.network.classes))

    def optimizer(self, values: Values, hooks: Hooks) -> optax.GradientTransformationExtraArgs:
        transformations = (hook() for _, hook in hooks.each("transformation"))
        return optax.chain(self.plain_optimizer(values, hooks), *transformations)

    def plain_optimizer(self, values: Values, hooks: Hooks) -> optax.GradientTransformation:
        """For the methods' own parameters, which no other method may decay."""
        return self.unpack(values)[0].build(hooks.extras["learning_rate"])

    @property
    def prepares_weights(self) -> bool:
        """Whether evaluation takes other weights than the optimizer holds."""
        return self.uses("for_evaluation") or self.uses("on_weights")

    def uses(self, hook: str) -> bool:
        return any(method.has(hook) for method in self.methods)

    @functools.cached_property
    def methods(self) -> tuple[Regularizer, ...]:
        """The regularizers, with placeholders for their floats."""
        return jax.tree.unflatten(self.layout, [0.0] * self.layout.num_leaves)[1]


def scaled(inputs: jax.Array, values: Values) -> jax.Array:
    return inputs.astype(jnp.float32) * values.scale
