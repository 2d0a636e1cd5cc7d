"""How often the report's 95% intervals hold the true difference, in simulated studies.

    python experiments/benchmarks/coverage.py [REPEATS]

A run gets an example right when a sum of normal terms is positive: the arm's skill, the example's
ease (for all arms, and for this arm), the seed's luck, and noise. The true difference, on all
examples over all seeds, then has a closed form.

Folds share their training data, which only real fits can imitate. The second table cross-validates
two ridge regressions on normal features, whose accuracy on new examples has a closed form too.
The third says how often a real gain is found.
"""

import sys
from dataclasses import dataclass

import numpy as np
from scipy.special import ndtr, ndtri

from regulax.stats.intervals import Interval, Noise
from regulax.stats.marks import Marks, Scoring, scoring_for
from regulax.stats.paired import OVERLAP, adjusted, contrast, nadeau_bengio


@dataclass(frozen=True)
class World:
    """Accuracies of two arms, and the deviations of the terms beside the shared ease (1)."""

    accuracies: tuple[float, float] = (0.8, 0.8)
    class_counts: tuple[int, ...] = (60, 60)
    taste: float = 0.4  # examples that suit one arm
    luck: float = 0.05  # seeds that suit one arm
    noise: float = 0.3
    groups: tuple[int, ...] = ()  # sizes; a group's examples share their ease and taste
    balanced: bool = False
    drawn: float = 1.0  # the share of the groups that each seed is scored on, as with --no-test


LUMPY = {"taste": 1.0, "noise": 0.1}
WORLDS = {
    "equal arms, 120 examples": World(),
    "equal arms, 40 examples": World(class_counts=(20, 20)),
    "5 points apart, 1,000 examples": World((0.8, 0.85), (500, 500)),
    "seeds dominate": World((0.8, 0.85), (1000, 1000), taste=0.1, luck=0.2),
    "examples dominate": World((0.7, 0.8), (200, 200), taste=1.0, luck=0.0, noise=0.1),
    "one arm mends a few examples": World((0.9, 0.95), taste=0.0, luck=0.0, noise=0.02),
    "near 100%": World((0.97, 0.99), taste=0.1, luck=0.02, noise=0.1),
    "balanced, classes of 200, 30, 10": World((0.7, 0.75), (200, 30, 10), balanced=True),
    "the same, examples dominate": World((0.7, 0.75), (200, 30, 10), balanced=True, **LUMPY),
    "20 groups of 12": World((0.7, 0.75), (120, 120), groups=(12,) * 20),
    "10 groups of 24, which flip whole": World((0.6, 0.75), (240,), groups=(24,) * 10, **LUMPY),
    "4 groups of 60, and 160 alone": World(
        (0.6, 0.7), (400,), groups=(60,) * 4 + (1,) * 160, **LUMPY
    ),
    "groups of 1 to 100, as 1 / rank": World(
        (0.6, 0.7), (482,), groups=tuple(100 // rank for rank in range(1, 101)), **LUMPY
    ),
    "a fifth of 40 groups per seed": World((0.7, 0.75), (480,), groups=(12,) * 40, drawn=0.2),
    "a fifth of 600 examples per seed": World((0.7, 0.75), (600,), drawn=0.2),
}


def simulate(world, seeds, rng, shared=False):
    """The contrast of one study."""
    labels = np.repeat(range(len(world.class_counts)), world.class_counts)
    sizes = world.groups or (1,) * len(labels)
    groups = np.repeat(range(len(sizes)), sizes)
    spread = np.sqrt(1 + world.taste**2 + world.luck**2 + world.noise**2)
    drawn = rng.normal(size=(3, len(sizes)))[:, groups]
    lasting = ndtri(world.accuracies)[:, None] * spread + drawn[0] + world.taste * drawn[1:]
    luck = rng.normal(0, world.luck, (seeds, 2, 1))
    right = lasting + luck + rng.normal(0, world.noise, (seeds, *lasting.shape)) > 0
    runs = [
        Marks(second.astype(float) - first, labels, groups).among(
            rng.permutation(len(sizes))[: round(world.drawn * len(sizes))]
        )
        for first, second in right
    ]
    scoring = scoring_for(runs, Scoring(world.balanced))
    values = np.array([scoring.score(run) for run in runs])
    return contrast(values, [runs], scoring, step=1 / len(runs[0]), shared=shared)


def coverage(world, seeds, repeats):
    """Of the interval behind the verdict, and of that over seeds, where there is a verdict."""
    rng, truth = np.random.default_rng(seeds), np.diff(world.accuracies).item()
    found = (simulate(world, seeds, rng) for _ in range(repeats))
    intervals = [(own.interval, own.seeds) for own in found if own.interval]
    return np.mean([[own.low <= truth <= own.high for own in pair] for pair in intervals], axis=0)


@dataclass(frozen=True)
class Ridge:
    """Two classes, whose means differ in the first feature alone."""

    examples: int
    features: int
    signal: float = 1.0
    penalties: tuple[float, float] = (1e-3, 1.0)


RIDGES = {
    "200 examples, 20 features": Ridge(200, 20),
    "200 examples, 100 features": Ridge(200, 100),
    "the same, both well penalized": Ridge(200, 100, penalties=(0.1, 3.0)),
    "the same, labels mean nothing": Ridge(200, 100, 0.01, (1e-3, 10.0)),
    "100 examples, 60 features, a weak signal": Ridge(100, 60, 0.5, (1e-3, 10.0)),
    "600 examples, 100 features": Ridge(600, 100),
}


def cross_validate(world, folds, rng, share=None):
    """The contrast of one study, and the true difference between its models.

    With a `share`, each fold tests that much of the data, drawn anew.
    """
    scales = np.r_[1, np.geomspace(3, 0.3, world.features - 1)]
    y = rng.choice([-1, 1], world.examples)
    x = rng.normal(size=(world.examples, world.features)) * scales
    x[:, 0] += y * world.signal
    runs, truths = [], []
    tested = np.array_split(np.arange(world.examples), folds)
    if share:
        tested = [np.sort(rng.permutation(len(y))[: round(share * len(y))]) for _ in tested]
    for rows in tested:
        inputs, targets = np.delete(x, rows, 0), np.delete(y, rows)
        ridges = np.multiply.outer(world.penalties, len(targets) * np.eye(world.features))
        weights = np.linalg.solve(inputs.T @ inputs + ridges, inputs.T @ targets)
        first, second = weights @ x[rows].T * y[rows] > 0
        runs.append(Marks(second.astype(float) - first, rows * 0, rows))
        accuracies = ndtr(world.signal * weights[:, 0] / np.linalg.norm(weights * scales, axis=1))
        truths.append(np.diff(accuracies).item())
    values = np.array([run.values.mean() for run in runs])
    return contrast(values, [runs], Scoring(), step=1 / len(runs[0])), np.mean(truths)


def fold_coverage(world, folds, repeats):
    """Of the interval, and of one that takes the folds for independent."""
    rng, held = np.random.default_rng(folds), []
    for _ in range(repeats):
        found, truth = cross_validate(world, folds, rng)
        pairs = zip(found.interval.noises, (nadeau_bengio(folds), OVERLAP), strict=True)
        plain = Interval(found.mean, tuple(Noise(n.variance / by, n.freedom) for n, by in pairs))
        held.append([own.low <= truth <= own.high for own in (found.interval, plain)])
    return np.mean(held, axis=0)


def overlap_coverage(world, design, repeats):
    rng, (folds, share) = np.random.default_rng(design[0]), design
    studies = (cross_validate(world, folds, rng, share) for _ in range(repeats))
    return [np.mean([own.interval.low <= truth <= own.interval.high for own, truth in studies])]


def power(examples, gain, repeats):
    """How often five seeds find a gain, without and with the allowance for a shared search."""
    rng, world = np.random.default_rng(examples), World((0.8, 0.8 + gain), (examples,), luck=0.03)

    def found(shared):
        return adjusted([simulate(world, 5, rng, shared)])[0].outcome == "better"

    return np.mean([[found(False), found(True)] for _ in range(repeats)], axis=0)


def table(heading, worlds, measure, sizes, repeats):
    print(heading, "|---" * (heading.count("|") - 1) + "|", sep="\n")
    for name, world in worlds.items():
        shares = np.transpose([measure(world, size, repeats) for size in sizes])
        cells = [" / ".join(f"{100 * share:.1f}" for share in column) for column in shares]
        print(f"| {name} | {' | '.join(cells)} |", flush=True)


def main(repeats=2000):
    heading = "| Simulated study | The interval | An interval over seeds alone |"
    table(heading, WORLDS, coverage, (3, 5, 10), repeats)
    heading = "\n| Ridge regressions | The interval | Without the corrections |"
    table(heading, RIDGES, fold_coverage, (2, 5, 10), repeats)
    heading = "\n| Ridge regressions | The interval, with overlapping folds |"
    table(heading, RIDGES, overlap_coverage, ((20, 0.1), (20, 0.5), (50, 0.2)), repeats // 2)
    heading = "\n| Test examples | A search for each seed, or none | A shared search |"
    sizes = {f"{count:,}": count for count in (200, 2000, 10_000)}
    table(heading, sizes, power, (0.01, 0.02, 0.05, 0.1), repeats)


if __name__ == "__main__":
    main(*map(int, sys.argv[1:]))
