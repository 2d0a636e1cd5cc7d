"""Write docs/claims.md from claims.md.jinja, taking every number from the records in results/.

make claims
"""

import functools
from pathlib import Path

import jinja2
import numpy as np

from regulax import report
from regulax.report import contrasts
from regulax.report.intervals import Interval, seed_noise
from regulax.report.wording import bounds, percent, signed

HERE = Path(__file__).resolve().parent
ROOT = HERE.parents[1]


class Table:
    """One setting of a committed study. Terms map arms to weights, as in a paired difference."""

    def __init__(self, name, setting=0):
        results = _read(name)
        self.link = f"[{name}](../results/{name}/table.md)"
        self._analysis = results.analyses[setting]
        self._arms = {arm.name: arm for arm in self._analysis.setting.arms}

    def mean(self, arm, quantity="accuracy"):
        values = self._values(arm, quantity)
        if not len(values):
            return "diverged"
        lost = len(self._arms[arm].lost)
        text = _number(np.mean(list(values.values())), quantity)
        return f"{text} ({lost} diverged)" if lost else text

    def gain(self, arm, reference=None, quantity="accuracy"):
        return self.sum({arm: 1, reference or next(iter(self._arms)): -1}, quantity)

    def effect(self, *factors, quantity="accuracy"):
        """A factorial's main effect, or interaction."""
        blocks = contrasts.factorial_blocks(self._analysis.setting, factors)
        terms = contrasts.effect_terms(blocks)
        return self.sum({arm.name: weight for arm, weight in terms.items()}, quantity)

    def sum(self, terms, quantity="accuracy"):
        """Accuracy gets the joint interval; all else the one over seeds."""
        if any(self._arms[name].lost for name in terms):
            raise ValueError(f"Some of {list(terms)} lost runs, so the survivors would flatter it.")
        if quantity == "accuracy":
            weighted = {self._arms[name]: weight for name, weight in terms.items()}
            found = contrasts.estimate(self._analysis.setting, weighted)
            return f"{signed(found.mean)} {bounds(found.joint)}"
        each = sum(w * np.array([*self._values(n, quantity).values()]) for n, w in terms.items())
        return _over_seeds(each, quantity)

    def growth(self, arm, column, first, last):
        """Of a history column, from one epoch to another."""
        before, after = ([*self._values(arm, (column, e)).values()] for e in (first, last))
        return _over_seeds(np.subtract(after, before), column)

    def _values(self, arm, quantity):
        """`quantity` is a name below, a measure, or a history column with an epoch."""

        def of(record):
            if isinstance(quantity, tuple):
                column, epoch = quantity
                return record.history[column][record.history["epoch"].index(epoch)]
            return {
                "accuracy": record.test.accuracy,
                "gap": record.train.accuracy - record.test.accuracy,
                "loss": record.test.loss,
                "epochs": record.epochs_trained,
                **record.measures,
            }[quantity]

        return {seed: of(record) for seed, record in self._arms[arm].ok.items()}


@functools.cache
def _read(name):
    return report.read(ROOT / "results" / name)


def _over_seeds(each, quantity):
    found = Interval(each.mean(), (seed_noise(each, step=0),))
    mean, low, high = (_number(value, quantity) for value in (found.mean, found.low, found.high))
    return f"{'+' * bool(found.mean > 0)}{mean} [{low}, {high}]"


def _number(value, quantity):
    name = quantity[0] if isinstance(quantity, tuple) else quantity
    if name.endswith(("accuracy", "gap")):
        return percent(value)
    return f"{value:.2f}" if name.endswith("loss") else f"{value:.3g}"


def page():
    text = (HERE / "claims.md.jinja").read_text("utf-8")
    options = {"trim_blocks": True, "keep_trailing_newline": True}
    return jinja2.Template(text, undefined=jinja2.StrictUndefined, **options).render(Table=Table)


if __name__ == "__main__":
    (ROOT / "docs/claims.md").write_text(page(), "utf-8")
