"""Which equal rows of a table repeat by nature, and which were pasted."""

import numpy as np

_CHANCE = 0.02
_FEW_PATTERNS = 50


def by_nature(rows: np.ndarray, contents: np.ndarray) -> np.ndarray:
    """For each row, whether an equal one is no surprise. `contents` has the first equal row.

    Rows that meet by chance leave many near misses: other rows that agree in half of the columns.
    Those say how often both halves should agree, even where columns are one-hot or correlated.
    """
    firsts, kinds = np.unique(contents, return_inverse=True)
    if len(firsts) == len(rows):
        return np.zeros(len(rows), bool)
    varying = np.flatnonzero(rows.min(axis=0) < rows.max(axis=0))
    if len(varying) < 2:  # there are no halves to compare
        return np.full(len(rows), 4 * len(firsts) <= len(rows))
    if len(firsts) <= min(_FEW_PATTERNS, len(rows) / 10):
        return np.ones(len(rows), bool)
    left, right = (_alike(rows[np.ix_(firsts, half)]) for half in np.array_split(varying, 2))
    return (left * right / len(firsts) > _CHANCE)[kinds]


def _alike(rows: np.ndarray) -> np.ndarray:
    """How many other rows equal each."""
    whole = np.ascontiguousarray(rows).view(f"V{rows[0].nbytes}").ravel()
    _, kinds, counts = np.unique(whole, return_inverse=True, return_counts=True)
    return counts[kinds] - 1
