"""How often tuned studies end in a false verdict, and how often they find a real effect.

    python experiments/benchmarks/verdicts replay      # 1,000 replays of each world, 500 with folds
    python experiments/benchmarks/verdicts whole       # 400 studies through rx.run

It needs fashion_mnist, mnist and cifar10 under $REGULAX_DATA. All draws are seeded. What has been
trained is kept in runs/verdicts, so a command goes on where it was stopped: delete that folder
after a change to tuning or training.
"""

import argparse
import multiprocessing
import os
from concurrent.futures import ProcessPoolExecutor

import numpy as np
import replays
from worlds import ARMS, FOLDED, WORLDS

import regulax as rx
from regulax.analysis import contrasts
from regulax.stats.paired import adjusted

HARM = 0.005
PAIRS = (("twin", "dropout"), ("dropout", "baseline"), ("l2", "baseline"))
HEADINGS = (
    "| Data | Search | Dropout differs from itself | Dropout harmful | L2 harmful "
    "| Dropout: gain, found | L2: gain, found |\n|---|---|---|---|---|---|---|"
)


def row(name, way, found):
    """`found` is [draw, study, pair] of contrasts. Studies of one draw are not independent."""

    def rate(holds, pair):
        means = 100 * np.mean([[holds(study[pair]) for study in draw] for draw in found], axis=1)
        return f"{means.mean():.1f} ± {means.std(ddof=1) / np.sqrt(len(means)):.1f}"

    def power(pair):
        own = [study[pair] for draw in found for study in draw]
        better = np.mean([contrast.outcome == "better" for contrast in own])
        return f"{100 * np.mean([contrast.mean for contrast in own]):+.1f}, {100 * better:.0f}"

    cells = [rate(lambda c: c.outcome != "unclear", 0)]
    cells += [rate(lambda c: c.outcome == "worse" and c.mean < -HARM, pair) for pair in (1, 2)]
    return f"| {' | '.join([name, way, *cells, power(1), power(2)])} |"


def judged(marks, shared=False):
    return [replays.compared(marks, *pair, shared) for pair in PAIRS]


def coverage(name, stored):
    """Of the gain on unseen examples: that of this data set's models, and the mean of all sets."""
    found = np.array([judged(replays.folded(own)) for own in stored])
    unseen = dict(zip(ARMS, np.mean([own["unseen"] for own in stored], 2).T, strict=True))
    truths = np.transpose([unseen[arm] - unseen[reference] for arm, reference in PAIRS])
    means = np.vectorize(lambda c: c.mean)(found)
    margins = np.vectorize(lambda c: c.joint.margin())(found)
    cells = [
        " / ".join(f"{100 * share:.1f}" for share in (abs(means - truth) <= margins).mean(0))
        for truth in (truths, truths.mean(0))
    ]
    return f"| {name} | {' | '.join(cells)} | {100 * np.median(margins):.1f} |"


def replay(count):
    os.environ["PJRT_NPROC"] = "1"
    pool = ProcessPoolExecutor(mp_context=multiprocessing.get_context("spawn"))
    draws = {False: count // replays.PER_DRAW, True: count // 2}
    files = [
        (name, world, pool.submit(replays.train_all, name, world, draws[bool(world.folds)]))
        for name, world in (*WORLDS.items(), *FOLDED.items())
    ]
    covered = []
    print(HEADINGS)
    for name, world, future in files:
        stored = [dict(np.load(file)) for file in future.result()]
        if world.folds:
            print(row(name, "5 folds", [[judged(replays.folded(own))] for own in stored]))
            covered.append(coverage(name, stored))
        for way, seeds in () if world.folds else (("each", 5), ("shared", 5), ("shared", 10)):
            studies = (replays.studies(world, own[way], n, seeds) for n, own in enumerate(stored))
            found = [[judged(marks, way == "shared") for marks in draw] for draw in studies]
            print(row(name, f"{way}, {seeds} seeds", found), flush=True)
    print("\n| Data | These models | All data sets | Margin |")
    print("|---|---|---|---|", *covered, sep="\n")


def whole(count):
    """The first world again, on draws that the replays never had."""
    name, world = next(iter(WORLDS.items()))
    found = []
    for number in range(10_000, 10_000 + count):
        study = world.study(number, seeds=range(5 * number, 5 * number + 5))
        out = replays.place(f"whole {name}", number)
        done = (out / "report.html").exists()
        results = rx.read(out) if done else rx.run(study, out, keep="none", progress=False)
        setting = results.analyses[0].setting
        arms = {arm.name: arm for arm in setting.arms}
        terms = ({arms[arm]: 1, arms[reference]: -1} for arm, reference in PAIRS)
        found.append([[adjusted([contrasts.estimate(setting, own)])[0] for own in terms]])
    print(HEADINGS, row(name, setting.entry.search, found), sep="\n")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("kind", choices=["replay", "whole"])
    parser.add_argument("count", type=int, nargs="?")
    given = parser.parse_args()
    replay(given.count or 1000) if given.kind == "replay" else whole(given.count or 400)
