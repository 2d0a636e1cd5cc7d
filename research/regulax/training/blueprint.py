"""The two halves of a run: the structure that is compiled, and the numbers that are traced."""

import dataclasses
import functools
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from typing import Any, NamedTuple, Self

import flax.linen as nn
import jax
import numpy as np

from regulax.config.forms import fields_of
from regulax.data.encoding import Encoding
from regulax.models.pretrained import Pretrained
from regulax.regularizers.base import HOOKS, Regularizer, in_order
from regulax.regularizers.hooks import GENERATOR, Hooks
from regulax.training.anatomy import Anatomy, anatomy
from regulax.training.optimization import Optimizer, Training
from regulax.training.tasks import Prediction


class RunValues(NamedTuple):
    """All that may differ between runs of one compiled program."""

    seed: Any
    examples: Any  # in the training split
    epochs: Any
    scale: Any  # takes stored inputs to 0..1
    mean: Any
    deviation: Any
    leaves: list[Any]  # the floats of the optimizer and the regularizers
    labels: Any = None  # of the training split, if a method wants them
    fitted: Any = None  # what the task took from those labels
    encoding: Any = None  # of a table's columns, in place of the scale
    published: Any = None  # too large to travel with a job: see `Blueprint.completed`

    @classmethod
    def of(cls, seed: int, *others: Any) -> "RunValues":
        """The values, in the 32-bit types that a compiled program expects."""
        return cls(np.asarray(seed, np.uint32), *jax.tree.map(_narrowed, others))


def _narrowed(leaf: Any) -> np.ndarray:
    return np.asarray(leaf, jax.dtypes.canonicalize_dtype(np.asarray(leaf).dtype))


@dataclass(frozen=True)
class Blueprint:
    """Runs with equal blueprints differ only in their `RunValues`, and share a program."""

    model: nn.Module
    task: Prediction
    standardize: str
    precision: str
    layout: Any  # the pytree structure of (optimizer, regularizers), without its leaves
    names: tuple[str, ...]  # of the regularizers' random streams
    shape: tuple[int, ...]
    dtype: str
    batch_size: int
    slices: int = 1  # of a batch, whose gradients are accumulated
    measures: Mapping[str, Any] = dataclasses.field(default_factory=dict)
    measured: int = 0  # how many examples the measures see
    live: bool = False  # the inputs are images for a pretrained model, and not its stem's outputs
    encoded: int = 0  # how many inputs a table's row is encoded as
    labelled: int = 0  # the length of `RunValues.labels`, if a method wants them

    @classmethod
    def of(
        cls,
        model: nn.Module,
        training: Training,
        methods: Iterable[Regularizer],
        task: Prediction,
        shape: tuple[int, ...],
        dtype: str,
        cached: bool = False,
    ) -> tuple[Self, list[Any]]:
        """A blueprint, and the floats that it leaves to `RunValues`.

        `cached` says that inputs of that `shape` have been through a pretrained model's stem.
        """
        standardize, live = training.standardize, False
        if isinstance(model, Pretrained):  # it standardizes as its authors did
            model, standardize, live = model.pinned(), "none", not cached
        if "classes" in fields_of(model):
            model = dataclasses.replace(model, classes=task.outputs)  # type: ignore[call-arg]
        # A rule that only stops training is left out, so it shares the baseline's program.
        traced = in_order(m for m in methods if any(map(m.has, HOOKS.keys() - {"stopping"})))
        leaves, layout = jax.tree.flatten((training.optimizer, tuple(traced.values())))
        blueprint = cls(
            model=model,
            task=task,
            standardize=standardize,
            precision=training.precision,
            layout=layout,
            names=tuple(traced),
            shape=shape,
            dtype=dtype,
            batch_size=training.batch_size,
            slices=training.accumulate,
            live=live,
        )
        return blueprint, leaves

    def with_methods(
        self, values: RunValues, more: Iterable[Regularizer]
    ) -> tuple[Self, RunValues]:
        """Add methods under names that are still free, so the others keep their draws."""
        optimizer, methods = self.unpack(values)
        methods |= in_order(more)
        names = sorted(methods, key=lambda name: (methods[name].order, methods[name].method_name()))
        leaves, layout = jax.tree.flatten((optimizer, tuple(map(methods.get, names))))
        values = values._replace(leaves=[*map(_narrowed, leaves)])
        return dataclasses.replace(self, layout=layout, names=tuple(names)), values

    def with_labels(self, values: RunValues, labels: np.ndarray) -> tuple[Self, RunValues]:
        """Add the labels, but only if a method wants them: each size of data then compiles."""
        if not any(method.wants("labels") for method in self.methods):
            return self, values
        sized = dataclasses.replace(self, labelled=len(labels))
        return sized, values._replace(labels=np.asarray(labels, self.task.label_type))

    def with_encoding(self, values: RunValues, encoding: Encoding) -> tuple[Self, RunValues]:
        sized = dataclasses.replace(self, encoded=len(encoding.source))
        return sized, values._replace(encoding=encoding)

    def completed(self, values: RunValues) -> RunValues:
        """Add the published weights that the run reads. As constants, they would be compiled."""
        if not isinstance(self.model, Pretrained) or values.published:
            return values
        published = {"trained": self.model.variables_of("trained")}
        published["frozen"] = self.model.variables_of("frozen") if self.live else {}
        return values._replace(published=published)

    def inputs(self, values: RunValues, stored: jax.Array) -> jax.Array:
        """What methods get for stored examples."""
        return values.encoding(stored) if self.encoded else stored.astype("f4") * values.scale

    @property
    def slice_size(self) -> int:
        """How many examples go through the model together in training."""
        return self.batch_size // self.slices

    @property
    def input_shape(self) -> tuple[int, ...]:
        return (self.encoded,) if self.encoded else self.shape

    def stem(self, values: RunValues, inputs: jax.Array) -> jax.Array:
        """What the trained model gets for those inputs."""
        return self.model.stem(values.published["frozen"], inputs) if self.live else inputs

    def unpack(self, values: RunValues) -> tuple[Optimizer, dict[str, Regularizer]]:
        optimizer, methods = jax.tree.unflatten(self.layout, values.leaves)
        return optimizer, dict(zip(self.names, methods, strict=True))

    def hooks(self, values: RunValues, step: Any = 0) -> Hooks:
        """The regularizers at a step. Keys come from the step, so resuming needs no generator."""
        optimizer, methods = self.unpack(values)
        per_epoch = -(-values.examples // self.batch_size)
        total = per_epoch * values.epochs
        rate = optimizer.learning_rate * optimizer.schedule.factor(step, step // per_epoch, total)
        key = jax.random.fold_in(jax.random.key(values.seed, impl=GENERATOR), step)
        extras = {"step": step, "total_steps": total, "learning_rate": rate, "mean": values.mean}
        extras |= {name: getattr(values, name) for name in ("deviation", "examples", "labels")}
        extras |= {"model_sites": self.anatomy.sites, "classes": self.task.classes, "indices": None}
        return Hooks(methods, key, extras)

    @functools.cached_property
    def anatomy(self) -> Anatomy:
        shape = self.model.output_shape(self.shape) if self.live else self.input_shape
        return anatomy(self.model, shape)

    @functools.cached_property
    def methods(self) -> tuple[Regularizer, ...]:
        """The regularizers, with placeholders for their floats."""
        return jax.tree.unflatten(self.layout, [0.0] * self.layout.num_leaves)[1]

    def uses(self, *hooks: str) -> bool:
        return any(method.has(hook) for method in self.methods for hook in hooks)

    @property
    def prepares_weights(self) -> bool:
        """Whether evaluation takes other weights than the optimizer holds."""
        return self.uses("for_evaluation", "on_weights")
