"""Tables of features: columns that need repair, and rows that repeat by nature."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from regulax.data.examples import check_bytes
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
        centre, spread, fence = _reach(values)
        needs = {"fence": fence, "centred": _is_coarse(centre, spread)}
        if any(needs.values()):
            found.append({"column": column, "centre": centre, "spread": spread, **needs})
    return found


def _reach(distinct: np.ndarray) -> tuple[float, float, float | None]:
    """(the median, the median distance from it, the distance past which a few lie far out)."""
    distances = np.sort(abs(distinct - (centre := float(np.median(distinct)))))
    spread = float(np.median(distances))
    outer = distances[-1 - max(3, int(_FEW * len(distinct))) :].clip(spread)
    gaps = np.flatnonzero(outer[1:] > _GAP * outer[:-1])
    return centre, spread, float(outer[gaps[0]]) if len(gaps) and spread else None


def needs_centring(distinct: np.ndarray) -> bool:
    return _is_coarse(*_reach(distinct)[:2])


def _is_coarse(centre: float, spread: float) -> bool:
    return bool(spread and np.spacing(np.float32(min(abs(centre), 1e38))) > _COARSEST * spread)


def without_extremes(distinct: np.ndarray) -> np.ndarray:
    centre, _, fence = _reach(distinct) if len(distinct) else (0, 0, None)
    return distinct[abs(distinct - centre) <= fence] if fence else distinct


def hashes(rows: np.ndarray) -> np.ndarray:
    """64 bits for each row of floats, by the finalizer of SplitMix64, column after column."""
    found = np.zeros(len(rows), np.uint64)
    for column in rows.view(np.uint32).T:
        found += column + np.uint64(0x9E3779B97F4A7C15)
        for shift, factor in ((30, 0xBF58476D1CE4E5B9), (27, 0x94D049BB133111EB), (31, 1)):
            found ^= found >> np.uint64(shift)
            found *= np.uint64(factor)
    return found


def repaired(x: np.ndarray, repairs: Sequence[Repair]) -> np.ndarray:
    """As float32, without letting a few values or an offset flatten a column."""
    check_bytes(4 * x.size, "The inputs, as float32,")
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
    distinct[np.isnan(distinct)] = np.finfo(distinct.dtype).max  # missing is one more value
    varying = np.flatnonzero(distinct.min(axis=0) < distinct.max(axis=0))
    if len(varying) < 2:
        return np.full(len(rows), is_common)
    # Pasting repeats the label too.
    disputed = len(np.unique(kinds[labels != labels[contents]])) > 0.05 * (counts > 1).sum()
    distinct = distinct if len(varying) == distinct.shape[1] else distinct[:, varying]
    if (is_common and disputed) or not _could_tell_more_apart(distinct):
        return np.ones(len(rows), bool)
    # Rows that meet by chance leave near misses, which agree in half of the columns. Those say how
    # often both halves should agree.
    left, right = map(_alike, np.array_split(distinct, 2, axis=1))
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
    _, kinds, counts = np.unique(hashes(rows), return_inverse=True, return_counts=True)
    return counts[kinds] - 1
