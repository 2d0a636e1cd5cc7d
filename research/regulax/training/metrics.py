"""Metrics. Each is found example by example on the device, so no logits reach the host."""

from typing import Any, ClassVar

import jax
import jax.numpy as jnp
import numpy as np

from regulax.config.base import Config
from regulax.wording import snake_case

_CALIBRATION_BINS = 15


class Metric(Config):
    """What arms are tuned and judged by. Subclass it, and pass an instance as a study's `metric`.

    Like a method, it is a frozen dataclass. `TopTwo` is called `top_two` in tables and files.

    Attributes:
        higher_is_better: Its direction, which every subclass must set.
        is_fraction: Whether it lies from 0 to 1, and is shown in percent.
        balanced: Whether every class weighs the same in the mean, however many examples it has.
    """

    higher_is_better: ClassVar[bool]
    is_fraction: ClassVar[bool] = False
    balanced: ClassVar[bool] = False
    title: ClassVar[str] = ""  # in sentences, if not its name
    heading: ClassVar[str] = ""  # above a column, if not its title

    def per_example(self, logits: jax.Array, label: jax.Array) -> Any:
        """One example's result, in JAX: a number or, for `from_means`, a vector.

        Args:
            logits: A number for each class, in evaluation mode.
            label: The number of the true class.
        """
        raise NotImplementedError(f"{type(self).__name__} must define per_example.")

    def from_means(self, means: Any) -> Any:
        """The metric, as a smooth JAX function. Override it for one that is no mean, such as F1.

        Args:
            means: The mean of `per_example` over the examples.
        """
        return means

    @property
    def name(self) -> str:
        return snake_case(type(self).__name__)

    def value(self, results: np.ndarray, labels: np.ndarray) -> float:
        means = self._means(results, labels)
        return float(means if self._is_mean else self.from_means(jnp.asarray(means)))

    def marks(self, results: np.ndarray, labels: np.ndarray) -> np.ndarray:
        """Marks are a number per example: their mean is the value, their spread gives its error."""
        if self._is_mean:
            return results
        means = self._means(results, labels)
        value, slope = jax.value_and_grad(self.from_means)(jnp.asarray(means))  # the delta method
        return float(value) + np.dot(results - means, np.nan_to_num(slope))

    @property
    def _is_mean(self) -> bool:
        return type(self).from_means is Metric.from_means

    def _means(self, results: np.ndarray, labels: np.ndarray) -> np.ndarray:
        if not self.balanced:
            return results.mean(0, dtype=float)
        counts, columns = np.bincount(labels), results.reshape(len(labels), -1).T
        means = [(np.bincount(labels, c)[counts > 0] / counts[counts > 0]).mean() for c in columns]
        return np.reshape(means, results.shape[1:])


class Accuracy(Metric):
    higher_is_better = is_fraction = True

    def per_example(self, logits: jax.Array, label: jax.Array) -> jax.Array:
        return (logits.argmax() == label) & jnp.isfinite(logits).all()


class BalancedAccuracy(Accuracy):
    balanced, heading = True, "Bal. acc."


class Loss(Metric):
    higher_is_better, title = False, "log loss"

    def per_example(self, logits: jax.Array, label: jax.Array) -> jax.Array:
        return logits.max() - logits[label] + jnp.log1p(odds_against_first(logits))


class LogLoss(Loss):
    """The same as a study's metric, whose results are stored at full precision."""


class CalibrationError(Metric):
    higher_is_better, is_fraction, heading = False, True, "Calib. error"

    def per_example(self, logits: jax.Array, label: jax.Array) -> jax.Array:
        return jnp.array([1 / (1 + odds_against_first(logits)), logits.argmax() == label])

    def value(self, results: np.ndarray, labels: np.ndarray) -> float:
        return sum(n * abs(sure - right) for n, sure, right in reliability(results)) / len(labels)


NAMED = {metric.name: metric for metric in (Accuracy(), BalancedAccuracy(), LogLoss())}


def odds_against_first(logits: jax.Array) -> jax.Array:
    """The odds against the likeliest class. From them, float32 resolves a sure model's loss."""
    others = jnp.arange(len(logits)) != logits.argmax()
    return jnp.where(others, jnp.exp(logits - logits.max()), 0).sum()


def reliability(results: np.ndarray) -> list[tuple[int, float, float]]:
    """The count, confidence and accuracy of each bin that `CalibrationError`'s results fall in."""
    bins = np.minimum(np.floor(results[:, 0] * _CALIBRATION_BINS), _CALIBRATION_BINS - 1)
    used = (results[bins == number].T for number in np.unique(bins[np.isfinite(bins)]))
    return [(len(sure), sure.mean(dtype=float), right.mean(dtype=float)) for sure, right in used]
