"""Which equal rows of a table repeat by nature, and which were pasted."""

import numpy as np

_CHANCE = 0.02
_SPARE_BITS = 7


def by_nature(rows: np.ndarray, contents: np.ndarray, labels: np.ndarray) -> np.ndarray:
    """For each row, whether an equal one is no surprise. `contents` has the first equal row."""
    firsts, kinds, counts = np.unique(contents, return_inverse=True, return_counts=True)
    if len(firsts) == len(rows):
        return np.zeros(len(rows), bool)
    distinct, is_common = rows[firsts], 4 * len(firsts) <= len(rows)
    varying = np.flatnonzero(distinct.min(axis=0) < distinct.max(axis=0))
    if len(varying) < 2:
        return np.full(len(rows), is_common)
    # Pasting repeats the label too.
    disputed = len(np.unique(kinds[labels != labels[contents]])) > 0.05 * (counts > 1).sum()
    if (is_common and disputed) or not _could_tell_more_apart(distinct[:, varying]):
        return np.ones(len(rows), bool)
    # Rows that meet by chance leave near misses, which agree in half of the columns. Those say how
    # often both halves should agree.
    left, right = (_alike(distinct[:, half]) for half in np.array_split(varying, 2))
    return (left * right / len(firsts) > _CHANCE)[kinds]


def _could_tell_more_apart(distinct: np.ndarray) -> bool:
    """Whether a column is continuous, or all together hold far more than naming a row takes."""
    bits = 0.0
    for column in distinct.T:
        values, counts = np.unique(column, return_counts=True)
        if len(values) > max(len(column) / 2, 2) and (values % 1).any():
            return True
        bits += float(counts @ np.log2(len(column) / counts)) / len(column)
    return bits > np.log2(len(distinct)) + _SPARE_BITS


def _alike(rows: np.ndarray) -> np.ndarray:
    """How many other rows equal each."""
    whole = np.ascontiguousarray(rows).view(f"V{rows[0].nbytes}").ravel()
    _, kinds, counts = np.unique(whole, return_inverse=True, return_counts=True)
    return counts[kinds] - 1
