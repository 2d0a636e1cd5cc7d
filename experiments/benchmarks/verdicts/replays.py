"""Many studies of each world, from regulax's own tuning and verdict."""

import re
from pathlib import Path

import numpy as np
from bench import Bench
from worlds import ARMS

from regulax.stats.marks import Marks, Scoring, combined
from regulax.stats.paired import adjusted, contrast
from regulax.study.study import FIRST_TRIAL_SEED

HOME = Path("runs/verdicts")
SEEDS, POOL, PER_DRAW = 5, 10, 10


def trained(world, number):
    """Which examples each arm got right: [study, arm, replicate, example], for each way."""
    bench = Bench(world, number)

    def right(found):
        return np.array([[own.values for own in bench.reported(found, arm)] for arm in ARMS])

    if world.folds:
        seeds = range(number * world.folds, (number + 1) * world.folds)
        found = bench.tuned([(seed, seed % world.folds) for seed in seeds])
        marks = [bench.reported(found, arm) for arm in ARMS]
        sizes = [len(bench.split(own.seed, own.fold).test) for own in found]
        pairs = [list(zip(runs, sizes, strict=True)) for runs in marks]
        return {
            "tested": np.array([np.concatenate([m.values[:n] for m, n in own]) for own in pairs]),
            "folds": np.repeat(range(world.folds), sizes),
            "unseen": np.array([[m.values[n:].mean() for m, n in own] for own in pairs]),
        }
    places = [(number * POOL + seed, 0) for seed in range(POOL)]
    firsts = FIRST_TRIAL_SEED + number * POOL + np.arange(PER_DRAW * SEEDS // POOL)
    shared = [right(bench.tuned(places, first)) for first in firsts.tolist()]
    return {"each": right(bench.tuned(places))[None], "shared": np.array(shared)}


def studies(world, pools, number, seeds=SEEDS):
    """Marks by arm, for studies that each take some of a pool's replicates and test examples."""
    rng, order = np.random.default_rng(number), np.arange(POOL)
    for index in range(PER_DRAW):
        # Two studies in a row have as few replicates in common as the pool allows.
        order = rng.permutation(POOL) if index % 2 == 0 else order[::-1]
        examples = rng.permutation(pools.shape[-1])[: world.tested]
        right = pools[index // 2 % len(pools)][:, order[:seeds]][..., examples]
        yield {
            arm: [Marks(run, examples * 0, examples) for run in runs]
            for arm, runs in zip(ARMS, right, strict=True)
        }


def folded(stored):
    rows = [np.flatnonzero(stored["folds"] == fold) for fold in np.unique(stored["folds"])]
    return {
        arm: [Marks(right[own], own * 0, own) for own in rows]
        for arm, right in zip(ARMS, stored["tested"], strict=True)
    }


def compared(marks, arm, reference, shared=False):
    """As the only comparison of a table: Holm's adjustment could only make it more cautious."""
    pairs = zip(marks[arm], marks[reference], strict=True)
    runs = [combined([(1, first), (-1, second)]) for first, second in pairs]
    values = np.array([Scoring().score(run) for run in runs])
    return adjusted([contrast(values, [runs], Scoring(), 1 / len(runs[0]), shared=shared)])[0]


def place(name, number):
    return HOME / re.sub(r"\W+", "-", name) / str(number)


def train(name, world, number):
    file = place(name + " folded" * bool(world.folds), number).with_suffix(".npz")
    if not file.exists():
        file.parent.mkdir(parents=True, exist_ok=True)
        np.savez_compressed(draft := file.with_stem("draft"), **trained(world, number))
        draft.rename(file)
    return file


def train_all(name, world, draws):
    return [train(name, world, number) for number in range(draws)]
