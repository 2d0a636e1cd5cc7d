"""What is predicted: the targets, the head, the loss, the metrics and what is kept per example."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np

from regulax.errors import InputError
from regulax.training.metrics import (
    Accuracy,
    BalancedAccuracy,
    CalibrationError,
    Loss,
    Metric,
    odds_against_first,
    reliability,
)


class Outcomes(NamedTuple):
    """What is left of some examples' logits. Every array has a row per example."""

    results: dict[str, Any]  # by metric
    predictions: dict[str, Any]
    finite: Any


@dataclass(frozen=True)
class Classification:
    """One of some classes, by a softmax and cross-entropy."""

    classes: int

    # Every run is scored by these. The first is the usual one, and "loss" breaks ties.
    metrics = Accuracy(), BalancedAccuracy(), Loss(), CalibrationError()
    tracked = ("loss", "accuracy", "balanced_accuracy")  # in the history, and per example

    @staticmethod
    def default_metric(class_sizes: np.ndarray) -> Metric:
        return BalancedAccuracy() if class_sizes.max() > 2 * class_sizes.min() else Accuracy()

    def targets(self, labels: jax.Array) -> jax.Array:
        return jax.nn.one_hot(labels, self.classes)

    def logits(self, outputs: jax.Array, count: int, model: str) -> jax.Array:
        """The logits, from what the model gave for `count` examples."""
        if outputs.shape == (count, 1) and self.classes == 2:
            # A sigmoid is a softmax whose other logit is 0.
            outputs = jnp.pad(outputs, ((0, 0), (1, 0)))
        if outputs.shape != (count, self.classes):
            raise InputError(
                f"{model} gives outputs of shape {outputs.shape[1:]}, but the data has "
                f"{self.classes} classes. Give it a field `classes` for the study to set."
            )
        return outputs.astype(jnp.float32)

    def losses(
        self, logits: jax.Array, targets: jax.Array, change: Callable[..., Any]
    ) -> jax.Array:
        """A loss per example. `change` gets the loss under each class, for methods to alter."""
        by_class = change(-jax.nn.log_softmax(logits))
        return jnp.where(targets == 0, 0, targets * by_class).sum(1)

    def predict(self, logits: jax.Array) -> jax.Array:
        return jax.nn.softmax(logits)

    def outcomes(self, by: tuple[Metric, ...], logits: Any, labels: Any) -> Outcomes:
        """Reduce a chunk's logits, on the device, to predictions and the metrics `by`."""
        odds = jax.vmap(odds_against_first)(logits)
        predicted = logits.argmax(1).astype(np.min_scalar_type(self.classes))
        return Outcomes(
            {metric.name: jax.vmap(metric.per_example)(logits, labels) for metric in by},
            {"predicted": predicted, "probability": (1 / (1 + odds)).astype(jnp.float16)},
            jnp.isfinite(logits).all(1),
        )

    def breakdown(self, outcomes: Outcomes, labels: np.ndarray) -> dict[str, Any]:
        """The fields of a record's scores that only classes have."""
        right, predicted = outcomes.results["accuracy"], outcomes.predictions["predicted"]
        pairs, counts = np.unique(np.c_[labels, predicted][~right], axis=0, return_counts=True)
        return {
            "class_counts": np.bincount(labels, minlength=self.classes).tolist(),
            "class_correct": np.bincount(labels[right], minlength=self.classes).tolist(),
            "confusion": np.c_[pairs, counts].tolist(),
            "reliability": reliability(outcomes.results["calibration_error"]),
        }
