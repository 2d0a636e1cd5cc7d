"""Feature vectors as float32, without letting a few values or an offset flatten a column."""

from collections.abc import Iterator, Mapping, Sequence
from typing import Any

import numpy as np

from regulax.data.readers.arrays import as_float
from regulax.wording import listed

# A column is judged by its distinct values. A code for "missing" is one of them however many rows
# have it, and a column of mostly zeros is not taken for constant.
_GAP, _FEW = 10, 0.05
_COARSEST = 1e-3  # the step between neighbouring float32 numbers, as a share of the spread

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
    result = as_float(x)
    for repair in repairs:
        centre, spread = repair["centre"], repair["spread"]
        offsets = x[:, repair["column"]].astype(np.float64) - centre
        if fence := repair["fence"]:  # a logarithm keeps the order of what lies beyond it
            beyond = np.log10(1 + np.maximum(abs(offsets) - fence, 0) / spread) * spread
            offsets = offsets.clip(-fence, fence) + np.sign(offsets) * beyond
        result[:, repair["column"]] = offsets + (0 if repair["centred"] else centre)
    return result


def repair_notes(repairs: Sequence[Repair]) -> Iterator[str]:
    for kind, sentence in (
        ("fence", "Extreme values were drawn in, as they would flatten the others, in {}."),
        (
            "centred",
            "The median was subtracted, as float32 would round the values together, in {}.",
        ),
    ):
        if columns := [repair["column"] for repair in repairs if repair[kind]]:
            yield sentence.format(f"feature{'s' * (len(columns) > 1)} {listed(columns)}")
