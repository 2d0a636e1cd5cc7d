"""How often the 95% interval holds the true difference, for the metrics other than accuracy.

    python experiments/benchmarks/metric_coverage.py [REPEATS]

An arm's output for an example is its signal, plus an error that lasts over seeds, plus one that
does not. regulax's own metrics and intervals judge two such arms, one with smaller errors. The true
difference is taken from a million examples.
"""

import functools
import sys
from dataclasses import dataclass

import jax
import numpy as np

from regulax.data.examples import strata_of
from regulax.stats.marks import Marks, Scoring, combined, scoring_for
from regulax.stats.paired import contrast
from regulax.training import metrics

ERRORS = (0.9, 0.6)  # of the two arms


@dataclass(frozen=True)
class Classes:
    shares: tuple[float, ...]

    def draw(self, count, rng):
        """Labels, and logits without an arm's errors. Rare classes are leaned toward."""
        labels = rng.choice(len(self.shares), count, p=self.shares).astype("i4")
        signal = 1.2 * np.eye(len(self.shares))[labels] + rng.normal(size=(count, len(self.shares)))
        return labels, signal + np.log(self.shares) / 2, 1.0

    @property
    def metrics(self):
        positive = 1 if len(self.shares) == 2 else None
        return metrics.AUC(), metrics.F1(positive), metrics.LogLoss()


@dataclass(frozen=True)
class Numbers:
    skew: float  # the deviation of the logarithm of each example's scale

    metrics = metrics.RMSE(), metrics.MAE(), metrics.R2()

    def draw(self, count, rng):
        scales, signal = np.exp(self.skew * rng.normal(size=count)), rng.normal(2, 2, count)
        labels = (scales * (signal + rng.normal(size=count))).astype("f4")
        return labels, (scales * signal)[:, None], scales[:, None]


@dataclass(frozen=True)
class Confident:
    """Ten classes. With a boldness of 1, an arm's probabilities are exactly honest."""

    boldness: tuple[float, float]
    signal: float = 3

    metrics = (metrics.CalibrationError(),)

    def draw(self, count, rng):
        labels = rng.integers(10, size=count).astype("i4")
        return labels, self.signal * np.eye(10)[labels] + rng.normal(size=(count, 10)) / 3, 1.0

    @property
    def factors(self):
        return np.multiply(self.boldness, self.signal) / (1 / 9 + np.square(ERRORS))


CLASSES = {
    "Two even classes, 200 examples": (Classes((0.5, 0.5)), 200),
    "4.5% positives, 800 examples": (Classes((0.955, 0.045)), 800),
    "4.5% positives, 200 examples": (Classes((0.955, 0.045)), 200),
    "Classes of 60, 25, 10 and 5%, 400 examples": (Classes((0.6, 0.25, 0.1, 0.05)), 400),
}
NUMBERS = {
    "Normal errors, 60 examples": (Numbers(0), 60),
    "Normal errors, 1,000 examples": (Numbers(0), 1000),
    "Skewed as prices are, 200 examples": (Numbers(0.5), 200),
    "Skewed as prices are, 2,000 examples": (Numbers(0.5), 2000),
    "Very skewed, 200 examples": (Numbers(1), 200),
}
CONFIDENT = {
    f"{name}, {count:,} examples": (world, count)
    for name, world in {
        "Both are overconfident": Confident((3, 2), 1.5),
        "One is honest": Confident((2, 1), 1.5),
        "Both are honest": Confident((1, 1), 1.5),
        "Both are honest, and one is nearly always sure": Confident((1, 1), 3),
    }.items()
    for count in (200, 5000)
}


@functools.cache
def results_of(metric):
    return jax.jit(jax.vmap(metric.per_example))


def study(world, metric, count, seeds, rng):
    """The labels, and each seed's results for both arms."""
    labels, signal, scale = world.draw(count, rng)
    lasting = rng.normal(size=(2, *signal.shape))
    errors = 0.8 * lasting + 0.6 * rng.normal(size=(seeds, *lasting.shape))
    logits = (signal + scale * errors * np.reshape(ERRORS, (2, 1, 1))).astype("f4")
    logits *= np.reshape(getattr(world, "factors", 1), (-1, 1, 1))
    return labels, [
        [np.asarray(results_of(metric)(own, labels)) for own in arms] for arms in logits
    ]


def coverage(world, count, metric, repeats, seeds=5, many=1_000_000):
    """Among the studies that get a verdict."""
    rng, held = np.random.default_rng(count), []
    labels, [(first, second)] = study(world, metric, many, 1, rng)
    truth = metric.value(second, labels) - metric.value(first, labels)
    for _ in range(repeats):
        labels, results = study(world, metric, count, seeds, rng)
        marks = functools.partial(Marks, labels=strata_of(labels), groups=np.arange(count))
        arms = ([marks(metric.marks(own, labels)) for own in pair] for pair in results)
        runs = [combined([(-1, first), (1, second)]) for first, second in arms]
        scoring = scoring_for(runs, Scoring(metric.balanced, is_fraction=metric.is_fraction))
        values = np.array([scoring.score(run) for run in runs])
        if np.isfinite(values).all():
            bias = np.mean([[*map(metric.noise_floor, pair)] for pair in results], 0).max()
            found = contrast(
                values, [runs], scoring, scoring.grain / count, np.inf, bias=bias
            ).interval
            held += [found.low <= truth <= found.high] if found else []
    return np.mean(held)


def main(repeats=2000):
    for worlds in (CLASSES, NUMBERS, CONFIDENT):
        judges = next(iter(worlds.values()))[0].metrics
        print("| Test examples |", " | ".join(own.title or own.name for own in judges), "|")
        print("|---" * (1 + len(judges)) + "|")
        for name, (world, count) in worlds.items():
            shares = (coverage(world, count, metric, repeats) for metric in world.metrics)
            print(f"| {name} |", " | ".join(f"{100 * own:.1f}" for own in shares), "|", flush=True)
        print()


if __name__ == "__main__":
    main(*map(int, sys.argv[1:]))
