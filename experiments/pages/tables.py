"""The numbers of a committed study, as a page quotes them."""

import functools
from pathlib import Path

import numpy as np

from regulax import report
from regulax.analysis import contrasts
from regulax.report.wording import Units
from regulax.stats.intervals import Interval, seed_noise

ROOT = Path(__file__).resolve().parents[2]


class Table:
    """One setting of a committed study. Terms map arms to weights, as in a paired difference."""

    def __init__(self, name, setting=0, decimals=1):
        results = read(name)
        self._units = Units(decimals)
        self.link = f"[{name}]({name}/table.md)"
        self._analysis = results.analyses[setting]
        self._arms = {arm.name: arm for arm in self._analysis.setting.arms}

    def each(self, arm, quantity="accuracy"):
        """An array with a row per seed."""
        if self._arms[arm].lost:
            raise ValueError(f"{arm} lost runs, so the survivors would flatter it.")
        return np.array([*self._values(arm, quantity).values()])

    def interval(self, arm, quantity="accuracy", factor=1):
        """Of a mean over seeds or folds, as a paper's own error bar is."""
        return _students(factor * self.each(arm, quantity))

    def mean(self, arm, quantity="accuracy"):
        values = self._values(arm, quantity)
        if not len(values):
            return "diverged"
        lost = len(self._arms[arm].lost)
        text = self._number(np.mean(list(values.values())), quantity)
        return f"{text} ({lost} diverged)" if lost else text

    def spread(self, arm, quantity="accuracy"):
        """The mean, and the standard deviation over seeds."""
        deviation = self._number(self.each(arm, quantity).std(ddof=1), quantity)
        return f"{self.mean(arm, quantity)} ± {deviation}"

    def gain(self, arm, reference=None, quantity="accuracy"):
        return self.sum({arm: 1, reference or next(iter(self._arms)): -1}, quantity)

    def effect(self, *factors, quantity="accuracy"):
        """A factorial's main effect, or interaction."""
        blocks = contrasts.factorial_blocks(self._analysis.setting, factors)
        terms = contrasts.effect_terms(blocks)
        return self.sum({arm.name: weight for arm, weight in terms.items()}, quantity)

    def sum(self, terms, quantity="accuracy"):
        """Accuracy and error get the joint interval; all else the one over seeds."""
        each = sum(weight * self.each(name, quantity) for name, weight in terms.items())
        if quantity not in ("accuracy", "error"):
            return self._over_seeds(each, quantity)
        sign = 1 if quantity == "accuracy" else -1
        weighted = {self._arms[name]: sign * weight for name, weight in terms.items()}
        found = contrasts.estimate(self._analysis.setting, weighted)
        return f"{self._units.signed(found.mean)} {self._units.bounds(found.joint)}"

    def advice(self, rival):
        """For the recipe and for each fold's recommended arm: its score, and that less the rival's.

        The rival is the first arm of another table on the same folds.
        """
        setting, theirs = self._analysis.setting, rival._analysis.setting.reference
        for ours in (setting.named("recipe"), setting.procedure):
            found = contrasts.estimate(setting, {ours: 1, theirs: -1})
            yield ours.values("test", setting.metric.name).mean(), found.joint

    def growth(self, arm, column, first, last):
        """Of a history column, from one epoch to another."""
        change = self.each(arm, (column, last)) - self.each(arm, (column, first))
        return self._over_seeds(change, column)

    def _values(self, arm, quantity):
        """`quantity` is a metric, a name below, a measure, or a history column with an epoch."""

        def of(record):
            if isinstance(quantity, tuple):
                column, epoch = quantity
                return record.history[column][record.history["epoch"].index(epoch)]
            if quantity in record.test.values:
                return record.test.values[quantity]
            return {
                "error": 1 - record.test.accuracy,
                "train_accuracy": record.train.accuracy,
                "gap": record.train.accuracy - record.test.accuracy,
                "epochs": record.epochs_trained,
                **record.measures,
            }[quantity]

        return {seed: of(record) for seed, record in self._arms[arm].ok.items()}

    def _over_seeds(self, each, quantity):
        found = _students(each)
        mean, low, high = (self._number(v, quantity) for v in (found.mean, found.low, found.high))
        return f"{'+' * bool(found.mean > 0)}{mean} [{low}, {high}]"

    def _number(self, value, quantity):
        name = quantity[0] if isinstance(quantity, tuple) else quantity
        if name.endswith(("accuracy", "error", "gap")):
            return self._units.number(value)
        return f"{value:.2f}" if name.endswith("loss") else f"{value:.3g}"


def _students(each):
    return Interval(each.mean(), (seed_noise(each, step=0),))


@functools.cache
def read(name):
    return report.read(ROOT / "results" / name)
