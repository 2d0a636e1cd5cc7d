"""Tables of features: columns that need repair, and rows that repeat by nature."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from regulax.data.readers.arrays import as_float
from regulax.wording import listed

# A column is judged by its distinct values. A code for "missing" is one of them however many rows
# have it, and a column of mostly zeros is not taken for constant.
_GAP, _FEW = 10, 0.05
_COARSEST = 1e-3  # the step between neighbouring float32 numbers, as a share of the spread
_CHANCE = 0.02
_SPARE_BITS = 7

Repair = Mapping[str, Any]


def repairs_for(x: np.ndarray, fitted: np.ndarray) -> list[Repair]:
    """What `repaired` does to the columns that need it, as plain data."""
    found: list[Repair] = []
    for column in range(x.shape[1]):
        values = np.unique(x[fitted, column]).astype(np.float64)
        distances = np.sort(abs(values - (centre := float(np.median(values)))))
        if not (spread := float(np.median(distances))):
            continue
        outer = distances[-1 - max(3, int(_FEW * len(values))) :].clip(spread)
        gaps = np.flatnonzero(outer[1:] > _GAP * outer[:-1])
        needs = {
            "fence": float(outer[gaps[0]]) if len(gaps) else None,
            "centred": bool(np.spacing(np.float32(abs(centre))) > _COARSEST * spread),
        }
        if any(needs.values()):
            found.append({"column": column, "centre": centre, "spread": spread, **needs})
    return found


def repaired(x: np.ndarray, repairs: Sequence[Repair]) -> np.ndarray:
    """As float32, without letting a few values or an offset flatten a column."""
    result = as_float(x)
    for repair in repairs:
        centre, spread = repair["centre"], repair["spread"]
        offsets = x[:, repair["column"]].astype(np.float64) - centre
        if fence := repair["fence"]:  # a logarithm keeps the order of what lies beyond it
            beyond = np.log10(1 + np.maximum(abs(offsets) - fence, 0) / spread) * spread
            offsets = offsets.clip(-fence, fence) + np.sign(offsets) * beyond
        result[:, repair["column"]] = offsets + (0 if repair["centred"] else centre)
    return result


def repair_notes(repairs: Sequence[Repair]) -> list[str]:
    reasons = {
        "fence": "Extreme values were drawn in, as they would flatten the others",
        "centred": "The median was subtracted, as float32 would round the values together",
    }
    return [
        f"{reason}, in feature{'s' * (len(columns) > 1)} {listed(columns)}."
        for kind, reason in reasons.items()
        if (columns := [repair["column"] for repair in repairs if repair[kind]])
    ]


def repeats_by_nature(rows: np.ndarray, contents: np.ndarray, labels: np.ndarray) -> np.ndarray:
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
