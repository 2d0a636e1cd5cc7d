"""What is predicted: the targets, the head, the loss, the metrics and what is kept per example.

A task may fit something to the training labels. That travels as `RunValues.fitted`.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np

from regulax.errors import InputError
from regulax.training import calibration, decisions, metrics
from regulax.training.metrics import Metric, odds_against_first, reliability

_POSITIVES = ({"0", "1"}, {"-1", "1"}, {"no", "yes"}, {"n", "y"}, {"false", "true"})


class Outcomes(NamedTuple):
    """What is left of some examples' logits. Every array has a row per example."""

    results: dict[str, Any]  # by metric
    predictions: dict[str, Any]
    finite: Any

    @classmethod
    def of(cls, by: Sequence[Metric], logits: Any, labels: Any, **predictions: Any) -> "Outcomes":
        results = {metric.name: jax.vmap(metric.per_example)(logits, labels) for metric in by}
        return cls(results, predictions, jnp.isfinite(logits).all(1))


@dataclass(frozen=True)
class Classification:
    """One of some classes, by a softmax and cross-entropy."""

    classes: int

    name, label_type = "classification", "int32"
    # Every run is scored by these. The first is the usual one, and "loss" breaks ties.
    metrics = (
        *(metrics.Accuracy(), metrics.BalancedAccuracy()),
        *(metrics.Loss(), metrics.CalibrationError()),
    )
    tracked = ("loss", "accuracy", "balanced_accuracy")  # in the history, and per example
    offered = ("accuracy", "balanced_accuracy", "auc", "f1", "log_loss", "calibration_error")

    @property
    def outputs(self) -> int:
        return self.classes

    def metric(self, name: str | None, names: Sequence[str], sizes: np.ndarray) -> Metric:
        """The one of that name or else the default, for classes with those names and sizes."""
        if name == "f1" and self.classes == 2:
            is_yes_or_no = {own.lower() for own in names} in _POSITIVES
            return metrics.F1(int(is_yes_or_no or sizes[-1] <= sizes[0]))
        default = "balanced_accuracy" if is_uneven(sizes) else "accuracy"
        return metrics.NAMED[name or default]()

    def fit(self, labels: np.ndarray, leans: bool) -> np.ndarray | None:
        return decisions.rarities(labels, self.classes) if leans else None

    def targets(self, labels: jax.Array, fitted: Any = None) -> jax.Array:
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

    def restored(self, logits: jax.Array, fitted: Any) -> jax.Array:
        """As metrics get them."""
        return logits

    def deviation(self, fitted: Any) -> Any:
        """What a unit of the net's output comes to in the target's units."""
        return 1.0

    def predict(self, logits: jax.Array) -> jax.Array:
        return jax.nn.softmax(logits)

    def outcomes(
        self,
        by: Sequence[Metric],
        logits: Any,
        labels: Any,
        fitted: Any = None,
        temperature: Any = None,
    ) -> Outcomes:
        """Reduce a chunk's logits, on the device, to predictions and the metrics `by`.

        With rarities `fitted`, the predictions have a column for each lean.
        """
        sure = 1 / (1 + jax.vmap(odds_against_first)(logits))
        predicted = logits.argmax(1)
        if fitted is not None:
            predicted = (logits[:, None] + decisions.LEANS[:, None] * fitted).argmax(2)
            sure = jnp.take_along_axis(jax.nn.softmax(logits), predicted, 1)
        predicted = predicted.astype(np.min_scalar_type(self.classes))
        found = Outcomes.of(by, logits, labels, predicted=predicted, probability=sure.astype("f2"))
        if temperature is not None:
            found.results.update(calibration.results(logits, labels, temperature))
        return found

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


@dataclass(frozen=True)
class Regression:
    """One number, by its squared error. The net and its methods see it standardized."""

    name, label_type, classes, outputs = "regression", "float32", 0, 1
    metrics = metrics.RMSE(), metrics.MAE(), metrics.R2(), metrics.SquaredError()
    tracked = ("loss", "rmse", "mae", "r2")
    offered = ("rmse", "mae", "r2")

    def metric(self, name: str | None, names: Sequence[str], sizes: np.ndarray) -> Metric:
        return metrics.NAMED[name or "rmse"]()

    def fit(self, labels: np.ndarray, leans: bool) -> np.ndarray:
        return np.array([labels.mean(dtype=float), labels.std(dtype=float) or 1], np.float32)

    def targets(self, labels: jax.Array, fitted: Any) -> jax.Array:
        return (labels[:, None] - fitted[0]) / fitted[1]

    def logits(self, outputs: jax.Array, count: int, model: str) -> jax.Array:
        if outputs.shape not in ((count, 1), (count,)):
            raise InputError(
                f"{model} gives outputs of shape {outputs.shape[1:]}, but a regression needs one "
                "number. Give it a field `classes`, which the study then sets to 1."
            )
        return outputs.reshape(count, 1).astype(jnp.float32)

    def losses(
        self, logits: jax.Array, targets: jax.Array, change: Callable[..., Any]
    ) -> jax.Array:
        return jnp.square(logits - targets)[:, 0]

    def restored(self, logits: jax.Array, fitted: Any) -> jax.Array:
        return logits * fitted[1] + fitted[0]

    def deviation(self, fitted: Any) -> Any:
        return fitted[1]

    def predict(self, logits: jax.Array) -> jax.Array:
        return logits[:, 0]

    def outcomes(
        self,
        by: Sequence[Metric],
        logits: Any,
        labels: Any,
        fitted: Any = None,
        temperature: Any = None,
    ) -> Outcomes:
        return Outcomes.of(by, logits, labels, predicted=logits[:, 0], label=labels)

    def breakdown(self, outcomes: Outcomes, labels: np.ndarray) -> dict[str, Any]:
        return {}


Prediction = Classification | Regression


def task_for(classes: Sequence[str]) -> Prediction:
    return Classification(len(classes)) if classes else Regression()


def is_uneven(sizes: np.ndarray) -> bool:
    return bool(sizes.max() > decisions.IMBALANCE * sizes.min())
