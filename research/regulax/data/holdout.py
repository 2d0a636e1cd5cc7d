"""Hold out a share of every class, or deal it into folds, without parting the rows of a group."""

import functools
from collections import Counter
from typing import Any

import numpy as np

from regulax.data.dataset import Dataset
from regulax.data.examples import strata_named
from regulax.errors import InputError
from regulax.streams import host_stream
from regulax.wording import counted, listed

# With groups that span classes, an unlucky shuffle can leave a class out where another does not.
_SHUFFLES = 20

# The (class, number of rows) pairs of one group.
Makeup = tuple[tuple[int, int], ...]


def share(counts: np.ndarray, fraction: float) -> np.ndarray:
    """The nearest whole number that leaves an example on both sides."""
    return np.clip(np.floor(counts * fraction + 0.5), 1, counts - 1).astype(int)


def hold_out(
    dataset: Dataset,
    rows: np.ndarray,
    fraction: float,
    stream: np.random.Generator,
    purpose: str,
    spare: int = 1,
) -> tuple[np.ndarray, np.ndarray]:
    """(kept, held) rows. Each class is in both, and keeps `spare` groups if it has more."""
    labels = dataset.strata[rows]
    first_rows, groups, makeups, spread = _grouped(dataset, rows.astype(np.int64).tobytes())
    wanted = share(np.bincount(labels), fraction).tolist()
    strata = range(max(len(dataset.classes), 1))
    if scarce := [label for label in strata if spread[label] < 2]:
        raise InputError(_too_small(dataset, scarce, labels, purpose))
    allowed = [max(1, spread[label] - spare) for label in strata]
    for _ in range(_SHUFFLES):
        # A lot per row, so that two rows which become copies move few others.
        order = np.argsort(stream.random(first_rows[-1] + 1)[first_rows])
        held = np.isin(groups, _pick(makeups, order, wanted, allowed))
        missing = np.setdiff1d([*spread], labels[held])
        if not len(missing):
            return rows[~held], rows[held]
    raise InputError(
        f"The groups allow no {purpose} set that has "
        f"{strata_named(dataset.classes, missing)} and leaves every class to train on."
    )


@functools.lru_cache(4)
def deal(dataset: Dataset, folds: int) -> np.ndarray:
    """Each row's fold, or -1 if it is left out. Large groups go first, so small ones even out."""
    rows = np.flatnonzero(~dataset.left_out)
    labels = dataset.strata[rows]
    first_rows, groups = np.unique(dataset.groups_of(rows), return_inverse=True)
    if len(first_rows) < folds:
        units = "examples" if len(first_rows) == len(rows) else "groups"
        raise InputError(f"{folds} folds need as many {units}, and the data has {len(first_rows)}.")
    lots = host_stream(0, "folds").random(first_rows[-1] + 1)[first_rows]
    makeups, homes = _makeups(groups, labels), np.empty(len(first_rows), int)
    totals = np.bincount(labels)
    counts, sizes = np.zeros((len(totals), folds)), np.zeros(folds)
    # Class by class, or the odd examples of every class could meet in one fold.
    classes = np.array([makeup[0][0] for makeup in makeups])
    order = np.lexsort((lots, classes, -np.bincount(groups)))
    for group in order.tolist():
        crowding = np.sum([counts[c] * n / totals[c] ** 2 for c, n in makeups[group]], axis=0)
        homes[group] = home = np.lexsort((sizes, crowding))[0]
        for label, count in makeups[group]:
            counts[label, home] += count
            sizes[home] += count
    if scarce := np.flatnonzero(counts.max(1) == totals).tolist():
        raise InputError(_too_small(dataset, scarce, labels, "test"))
    dealt = np.full(len(dataset.labels), -1)
    dealt[rows] = homes[groups]
    return dealt


@functools.lru_cache(2)
def _grouped(dataset: Dataset, key: bytes) -> tuple[Any, Any, list[Makeup], Counter[int]]:
    """What all seeds have in common, for the rows with those bytes. Last is each class's groups."""
    rows = np.frombuffer(key, np.int64)
    first_rows, groups = np.unique(dataset.groups_of(rows), return_inverse=True)
    makeups = _makeups(groups, dataset.strata[rows])
    return first_rows, groups, makeups, Counter(label for own in makeups for label, _ in own)


def _makeups(groups: np.ndarray, labels: np.ndarray) -> list[Makeup]:
    classes = int(labels.max()) + 1
    pairs, counts = np.unique(groups.astype(np.int64) * classes + labels, return_counts=True)
    makeups: list[Makeup] = [()] * (int(groups.max()) + 1)
    known: dict[Makeup, Makeup] = {}  # most are alike, and a million copies would fill the memory
    for pair, count in zip(map(int, pairs), map(int, counts), strict=True):
        makeup = (*makeups[pair // classes], (pair % classes, count))
        makeups[pair // classes] = known.setdefault(makeup, makeup) if len(makeup) < 3 else makeup
    return makeups


def _pick(
    makeups: list[Makeup], order: np.ndarray, wanted: list[int], allowed: list[int]
) -> list[int]:
    """Take the groups that fit, then those that bring the counts closer or add a lacking class."""
    room, allowed = list(wanted), list(allowed)
    picked: set[int] = set()

    def is_closer(makeup: Makeup) -> bool:
        return sum(abs(room[label]) - abs(room[label] - count) for label, count in makeup) > 0

    def is_first(makeup: Makeup) -> bool:
        return any(room[label] == wanted[label] for label, _ in makeup)

    def fits(makeup: Makeup) -> bool:
        # A class's first group may overshoot, or every seed would hold out the same small ones.
        for label, count in makeup:
            if count > room[label]:
                return is_first(makeup) and is_closer(makeup)
        return True

    def helps(makeup: Makeup) -> bool:
        return is_closer(makeup) or is_first(makeup)

    for accepts in (fits, helps):
        for group in map(int, order):
            makeup = makeups[group]
            if group not in picked and accepts(makeup) and all(allowed[c] for c, _ in makeup):
                picked.add(group)
                for label, count in makeup:
                    room[label] -= count
                    allowed[label] -= 1
                if not any(room):
                    return list(picked)
    return list(picked)


def _too_small(dataset: Dataset, scarce: list[int], labels: np.ndarray, purpose: str) -> str:
    counts = np.bincount(labels, minlength=len(dataset.classes))
    if not dataset.classes:
        return f"Too few examples, or groups of them, to split into training and {purpose}."
    classes = [
        f"{dataset.classes[label]} ({counted(counts[label], 'example')}"
        f"{', all copies or of one group' if counts[label] > 1 else ''})"
        for label in scarce
    ]
    advice = "Add examples, or choose the other classes with classes"
    return (
        f"Too small to split into training and {purpose}: class {listed(classes)}. "
        f"{advice}{', or set validation=0' if purpose == 'validation' else ''}."
    )
