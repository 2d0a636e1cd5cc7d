"""How often the report's 95% intervals hold the true difference, in simulated studies.

    python experiments/benchmarks/coverage.py [REPEATS]

A run gets an example right when a sum of normal terms is positive: the arm's skill, the example's
ease (for all arms, and for this arm), the seed's luck, and noise. Both true differences then have a
closed form: on these test examples over all seeds, and on all examples over all seeds.
"""

import sys
from dataclasses import dataclass

import numpy as np
from scipy.special import ndtr, ndtri

from regulax.report.intervals import Interval, example_noise, example_weights, seed_noise


@dataclass(frozen=True)
class World:
    """Accuracies of two arms, and the deviations of the terms beside the shared ease (1)."""

    accuracies: tuple[float, float] = (0.8, 0.8)
    class_counts: tuple[int, ...] = (60, 60)
    taste: float = 0.4  # examples that suit one arm
    luck: float = 0.05  # seeds that suit one arm
    noise: float = 0.3
    group: int = 1  # examples that share their ease and taste
    balanced: bool = False


WORLDS = {
    "equal arms, 120 examples": World(),
    "5 points apart, 1,000 examples": World((0.8, 0.85), (500, 500)),
    "seeds dominate": World((0.8, 0.85), (1000, 1000), taste=0.1, luck=0.2),
    "examples dominate": World((0.7, 0.8), (200, 200), taste=1.0, luck=0.0, noise=0.1),
    "one arm mends a few examples": World((0.9, 0.95), taste=0.0, luck=0.0, noise=0.02),
    "near 100%": World((0.97, 0.99), taste=0.1, luck=0.02, noise=0.1),
    "balanced, classes of 200, 30, 10": World((0.7, 0.75), (200, 30, 10), balanced=True),
    "20 groups of 12": World((0.7, 0.75), (120, 120), group=12),
}


def simulate(world: World, seeds: int, rng: np.random.Generator) -> tuple[bool, bool, bool]:
    """Whether seeds holds this test set's truth, joint holds the whole truth, and seeds does."""
    weights = example_weights(world.class_counts, world.balanced)
    groups = np.arange(len(weights)) // world.group
    fleeting = np.hypot(world.luck, world.noise)
    skill = ndtri(world.accuracies)[:, None] * np.sqrt(1 + world.taste**2 + fleeting**2)
    drawn = rng.normal(size=(3, groups[-1] + 1))[:, groups]
    lasting = skill + drawn[0] + world.taste * drawn[1:]
    luck = rng.normal(0, world.luck, (seeds, 2, 1))
    right = lasting + luck + rng.normal(0, world.noise, (seeds, *lasting.shape)) > 0
    outcomes = right[:, 1].astype(float) - right[:, 0]

    values = outcomes @ weights
    over_seeds = seed_noise(values, step=1 / len(weights))
    plain = Interval(values.mean(), (over_seeds,))
    joint = Interval(values.mean(), (over_seeds, example_noise(outcomes, weights, groups)))
    here = np.diff(ndtr(lasting / fleeting) @ weights).item()
    everywhere = np.diff(world.accuracies).item()
    return (
        plain.low <= here <= plain.high,
        joint.low <= everywhere <= joint.high,
        plain.low <= everywhere <= plain.high,
    )


def coverage(world: World, seeds: int, repeats: int) -> np.ndarray:
    rng = np.random.default_rng(seeds)
    return np.mean([simulate(world, seeds, rng) for _ in range(repeats)], axis=0)


def main(repeats: int = 10_000) -> None:
    print("| Simulated study | Seeds interval | Joint interval | Seeds interval, on new data |")
    print("|---|---|---|---|")
    for name, world in WORLDS.items():
        shares = np.transpose([coverage(world, seeds, repeats) for seeds in (3, 5, 10)])
        cells = [" / ".join(f"{100 * share:.1f}" for share in column) for column in shares]
        print(f"| {name} | {' | '.join(cells)} |")


if __name__ == "__main__":
    main(*map(int, sys.argv[1:]))
