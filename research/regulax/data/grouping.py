"""Sets of rows that no split may part, each numbered by its first row."""

from collections.abc import Hashable, Iterable

import numpy as np

from regulax.data.likeness import Links

_SWALLOWED = 0.8  # of a class, in its two largest sets
_PIECE = 0.2


def first_rows(keys: Iterable[Hashable]) -> np.ndarray:
    """For each row, the first row with the same key. None equals nothing."""
    first: dict[Hashable, int] = {}
    rows = [row if key is None else first.setdefault(key, row) for row, key in enumerate(keys)]
    return np.array(rows, np.int32)


def joined(groups: np.ndarray, first: np.ndarray, second: np.ndarray) -> np.ndarray:
    """The groups once each of those pairs of rows is linked too."""
    if not len(first):
        return groups
    from scipy.sparse import coo_array, csgraph

    size = len(groups)
    links = (np.r_[np.arange(size), first], np.r_[groups, second])
    graph = coo_array((np.ones(len(links[0])), links), shape=(size, size))
    return first_rows(csgraph.connected_components(graph, directed=False)[1].tolist())


def splittable(
    given: np.ndarray, chained: np.ndarray, links: Links, labels: np.ndarray, trained: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """(groups, the classes whose chains of near copies had to be cut to split them at all).

    Such a chain is built anew from its closest links, into pieces of at most a fifth of a class.
    """
    totals = np.bincount(labels[trained])
    chains, parts = (_sizes(groups[trained], labels[trained]) for groups in (chained, given))
    swallowed = np.array(
        [
            label
            for label, (own, before) in enumerate(zip(chains, parts, strict=True))
            if own[-2:].sum() > max(_SWALLOWED * totals[label], before[-2:].sum())
        ],
        int,
    )
    cut = np.isin(chained, chained[trained & np.isin(labels, swallowed)])[links.first]
    if not cut.any():
        return chained, swallowed
    from scipy.cluster.hierarchy import DisjointSet

    groups = joined(given, links.first[~cut], links.second[~cut])
    shares = np.bincount(groups, trained / totals[labels]).tolist()
    pairs = groups[np.c_[links.first, links.second][cut]]
    pieces, kept = DisjointSet(np.unique(pairs).tolist()), []
    for pair in pairs[np.argsort(links.distance[cut], kind="stable")].tolist():
        a, b = (pieces[row] for row in pair)
        if a != b and (share := shares[a] + shares[b]) <= _PIECE + 1e-9:
            pieces.merge(a, b)
            shares[pieces[a]] = share
            kept.append(pair)
    return joined(groups, *np.array(kept, int).reshape(-1, 2).T), swallowed


def _sizes(groups: np.ndarray, labels: np.ndarray) -> list[np.ndarray]:
    """For each class, how many of its rows each of its groups has, in rising order."""
    span = int(groups.max()) + 1
    cells, sizes = np.unique(labels.astype(np.int64) * span + groups, return_counts=True)
    return [np.sort(own) for own in np.split(sizes, np.flatnonzero(np.diff(cells // span)) + 1)]
