"""How often the report's 95% intervals hold the true difference, in simulated studies.

    python experiments/benchmarks/coverage.py [REPEATS]

A run gets an example right when a sum of normal terms is positive: the arm's skill, the example's
ease (for all arms, and for this arm), the seed's luck, and noise. The true difference, on all
examples over all seeds, then has a closed form.
"""

import sys
from dataclasses import dataclass

import numpy as np
from scipy.special import ndtri

from regulax.stats.marks import Marks, scoring_for
from regulax.stats.paired import contrast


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


def simulate(world, seeds, rng):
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
    scoring = scoring_for(runs, world.balanced)
    values = np.array([scoring.score(run) for run in runs])
    return contrast(values, [runs], scoring, step=1 / len(runs[0]))


def coverage(world, seeds, repeats):
    """Of the interval behind the verdict, and of that over seeds, where there is a verdict."""
    rng, truth = np.random.default_rng(seeds), np.diff(world.accuracies).item()
    found = (simulate(world, seeds, rng) for _ in range(repeats))
    intervals = [(own.interval, own.seeds) for own in found if own.interval]
    return np.mean([[own.low <= truth <= own.high for own in pair] for pair in intervals], axis=0)


def main(repeats=10_000):
    print("| Simulated study | The interval | An interval over seeds alone |\n|---|---|---|")
    for name, world in WORLDS.items():
        shares = np.transpose([coverage(world, seeds, repeats) for seeds in (3, 5, 10)])
        cells = [" / ".join(f"{100 * share:.1f}" for share in column) for column in shares]
        print(f"| {name} | {' | '.join(cells)} |")


if __name__ == "__main__":
    main(*map(int, sys.argv[1:]))
