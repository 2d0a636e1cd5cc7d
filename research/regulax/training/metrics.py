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
    chance: ClassVar[float | None] = None  # what guessing scores, if that is so on all data
    stored_as: ClassVar[str] = "<f4"

    def per_example(self, logits: jax.Array, label: jax.Array) -> Any:
        """One example's result, in JAX: a number or, for `from_means`, a vector.

        Args:
            logits: A number for each class, in evaluation mode. In a regression, it holds the
                prediction in the target's units, and then any more that a `predict` hook gave.
            label: The number of the true class, or the true value.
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

    def noise_floor(self, results: np.ndarray) -> float:
        """About how far the scarcity of examples alone may have raised the value."""
        return 0.0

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
        sizes = np.bincount(labels)
        sizes, ordered = sizes[sizes > 0], results[np.argsort(labels, kind="stable")]
        sums = np.add.reduceat(ordered, sizes.cumsum() - sizes, dtype=float)
        return np.ascontiguousarray(sums.T / sizes).mean(-1)


def values_of(metric: Metric, results: np.ndarray, labels: np.ndarray) -> list[float]:
    """A value for each evaluation along the first axis. Plain means are taken all at once."""
    if type(metric).value is Metric.value and metric._is_mean:
        return metric._means(np.ascontiguousarray(results, float).T, labels).tolist()
    return [metric.value(each, labels) for each in results]


class Counted(Metric):
    """A metric of the predicted classes alone, which a decision rule therefore changes."""

    higher_is_better = is_fraction = True

    def per_example(self, logits: jax.Array, label: jax.Array) -> jax.Array:
        return self.of_predicted(jnp.where(jnp.isfinite(logits).all(), logits.argmax(), -1), label)

    def of_predicted(self, predicted: Any, labels: Any) -> Any:
        return predicted == labels

    def from_counts(self, hits: np.ndarray, said: np.ndarray, sizes: np.ndarray) -> np.ndarray:
        """From `tallies`, a value for each column of predictions."""
        raise NotImplementedError


class Accuracy(Counted):
    pass


class BalancedAccuracy(Counted):
    balanced, heading = True, "Bal. acc."

    def from_counts(self, hits: np.ndarray, said: np.ndarray, sizes: np.ndarray) -> np.ndarray:
        return (hits[:, sizes > 0] / sizes[sizes > 0]).mean(1)


class F1(Counted):
    """Of the `positive` class, or else the mean over the classes that occur or are predicted."""

    title = "F1"
    positive: int | None = None

    def of_predicted(self, predicted: Any, labels: Any) -> Any:
        return predicted

    def from_counts(self, hits: np.ndarray, said: np.ndarray, sizes: np.ndarray) -> np.ndarray:
        return (2 * hits / np.maximum(said + sizes, 1) * self._shares(said + sizes)).sum(1)

    def value(self, results: np.ndarray, labels: np.ndarray) -> float:
        return float(self.from_counts(*self._tallies(results, labels))[0])

    def marks(self, results: np.ndarray, labels: np.ndarray) -> np.ndarray:
        (hits,), (said,), sizes = self._tallies(results, labels)
        both = np.maximum(said + sizes, 1)
        scores, pulls = 2 * hits / both, self._shares(said + sizes) * len(labels) / both
        gains = 2 * pulls[labels] * (results == labels)
        losses = (pulls * scores)[labels] + (pulls * scores)[results]
        return self.value(results, labels) + gains - losses

    def _tallies(self, results: np.ndarray, labels: np.ndarray) -> Any:
        classes = max(int(results.max()), int(labels.max()), 1) + 1
        return tallies(results[:, None].clip(0), labels, classes)

    def _shares(self, seen: np.ndarray) -> np.ndarray:
        if self.positive is not None:
            return np.arange(seen.shape[-1]) == self.positive
        return (seen > 0) / (seen > 0).sum(-1, keepdims=True)


class AUC(Metric):
    """The area under the ROC curve: the mean over classes, each against all others."""

    higher_is_better = is_fraction = balanced = True
    title, chance = "AUC", 0.5

    def per_example(self, logits: jax.Array, label: jax.Array) -> jax.Array:
        # Log odds rank as probabilities do, and never round to a tie at 1.
        if len(logits) == 2:
            return (logits[1] - logits[0]) * jnp.array([-1, 1])
        against = jnp.log(odds_against_first(logits))
        logs = logits - logits.max() - jax.nn.softplus(against)
        first = jnp.arange(len(logits)) == logits.argmax()
        return jnp.where(first, -against, logs - jnp.log1p(-jnp.exp(logs)))

    def value(self, results: np.ndarray, labels: np.ndarray) -> float:
        return float(self._means(self.marks(results, labels), labels))

    def marks(self, results: np.ndarray, labels: np.ndarray) -> np.ndarray:
        """A class's marks have its own AUC as their mean, and spread as in DeLong et al. 1988."""
        sizes = np.bincount(labels)
        if (sizes > 0).sum() < 2:
            return np.full(len(labels), np.nan)
        areas, pulls = np.zeros(len(sizes)), np.zeros(len(labels))
        for label in np.flatnonzero(sizes):
            own, scores = labels == label, results[:, label]
            won, lost = _below(scores[own], scores[~own]), _below(scores[~own], scores[own])
            areas[label] = won.mean()
            pulls[own] += won / len(won)
            pulls[~own] -= lost / len(lost)
        pulls -= (np.bincount(labels, pulls) / np.maximum(sizes, 1))[labels]
        return areas[labels] + pulls * sizes[labels]


class Loss(Metric):
    higher_is_better, title = False, "log loss"
    stored_as = "<f2"  # it only breaks ties

    def per_example(self, logits: jax.Array, label: jax.Array) -> jax.Array:
        return logits.max() - logits[label] + jnp.log1p(odds_against_first(logits))


class LogLoss(Loss):
    """The same as a study's metric, whose results are stored at full precision."""

    stored_as = "<f4"


class CalibrationError(Metric):
    higher_is_better, is_fraction, heading = False, True, "Calib. error"
    stored_as = "<f2"

    def per_example(self, logits: jax.Array, label: jax.Array) -> jax.Array:
        return jnp.array([1 / (1 + odds_against_first(logits)), logits.argmax() == label])

    def value(self, results: np.ndarray, labels: np.ndarray) -> float:
        return sum(n * abs(sure - right) for n, sure, right in reliability(results)) / len(labels)

    def marks(self, results: np.ndarray, labels: np.ndarray) -> np.ndarray:
        """Each example's excess of confidence, in the direction in which its bin errs."""
        bins, excess = _excesses(results)
        return np.sign(np.bincount(bins, excess))[bins] * excess

    def noise_floor(self, results: np.ndarray) -> float:
        """Noise in an honest bin counts as error, and less so the more clearly the bin errs."""
        bins, excess = _excesses(results)
        sums, squares = np.bincount(bins, excess), np.bincount(bins, excess**2).clip(1e-30)
        noise = np.sqrt(2 / np.pi * squares) * np.exp(-(sums**2) / squares / 8)
        return float(noise.sum()) / len(results)


class SquaredError(Metric):
    higher_is_better, title = False, "squared error"

    @property
    def name(self) -> str:
        return "loss"

    def per_example(self, logits: jax.Array, label: jax.Array) -> jax.Array:
        return jnp.square(logits[0] - label)


class MAE(Metric):
    higher_is_better, title = False, "MAE"

    def per_example(self, logits: jax.Array, label: jax.Array) -> jax.Array:
        return abs(logits[0] - label)


class RMSE(MAE):
    title = "RMSE"

    def value(self, results: np.ndarray, labels: np.ndarray) -> float:
        return float(np.sqrt(np.square(results, dtype=float).mean()))

    def marks(self, results: np.ndarray, labels: np.ndarray) -> np.ndarray:
        value = self.value(results, labels)
        return (value + np.square(results, dtype=float) / (value or 1)) / 2


class R2(MAE):
    higher_is_better, title, chance = True, "R\N{SUPERSCRIPT TWO}", 0.0

    def value(self, results: np.ndarray, labels: np.ndarray) -> float:
        return float(self.marks(results, labels).mean())

    def marks(self, results: np.ndarray, labels: np.ndarray) -> np.ndarray:
        spreads = np.square(labels - labels.mean(dtype=float), dtype=float)
        if not spreads.any():
            return np.full(len(labels), np.nan)
        errors = np.square(results, dtype=float) / spreads.mean()
        return 1 - errors + errors.mean() * (spreads / spreads.mean() - 1)


NAMED = {
    cls().name: cls
    for cls in (Accuracy, BalancedAccuracy, AUC, F1, LogLoss, CalibrationError, RMSE, MAE, R2)
}


def tallies(predicted: np.ndarray, labels: np.ndarray, classes: int) -> tuple[np.ndarray, ...]:
    """For each column and class, how often it was rightly named, and named; and the class sizes."""
    cells, size = predicted + classes * np.arange(predicted.shape[1]), classes * predicted.shape[1]
    hits = np.bincount(cells[predicted == labels[:, None]], minlength=size).reshape(-1, classes)
    said = np.bincount(cells.ravel(), minlength=size).reshape(-1, classes)
    return hits, said, np.bincount(labels, minlength=classes)


def _below(scores: np.ndarray, others: np.ndarray) -> np.ndarray:
    """The share of the others that lie below each score. A tie counts half."""
    others = np.sort(others)
    return (others.searchsorted(scores) + others.searchsorted(scores, "right")) / 2 / len(others)


def odds_against_first(logits: jax.Array) -> jax.Array:
    """The odds against the likeliest class. From them, float32 resolves a sure model's loss."""
    others = jnp.arange(len(logits)) != logits.argmax()
    return jnp.where(others, jnp.exp(logits - logits.max()), 0).sum()


def _bins(results: np.ndarray) -> np.ndarray:
    return np.minimum(np.floor(results[:, 0] * _CALIBRATION_BINS), _CALIBRATION_BINS - 1)


def _excesses(results: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Each example's bin, and its confidence less whether it was right."""
    return np.nan_to_num(_bins(results)).astype(int), results[:, 0] - results[:, 1]


def reliability(results: np.ndarray) -> list[tuple[int, float, float]]:
    """The count, confidence and accuracy of each bin that `CalibrationError`'s results fall in."""
    bins = _bins(results)
    used = (results[bins == number].T for number in np.unique(bins[np.isfinite(bins)]))
    return [(len(sure), sure.mean(dtype=float), right.mean(dtype=float)) for sure, right in used]
