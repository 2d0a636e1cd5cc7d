"""Feature vectors as float32, without letting a few values or an offset flatten a column."""

from collections.abc import Iterator, Mapping, Sequence
from typing import Any

import numpy as np

from regulax.data.readers.values import as_float
from regulax.wording import listed

# In median distances from the median, both of a column's distinct values. A code for "missing" is
# one such value however many rows have it, and a column of mostly zeros is not taken for constant.
_EXTREME, _FENCE = 50, 6
_COARSEST = 1e-3  # the step between neighbouring float32 numbers, in the same unit

Repair = Mapping[str, Any]


def repairs_for(x: np.ndarray, fitted: np.ndarray) -> list[Repair]:
    """What `repaired` does to the columns that need it, as plain data."""
    found: list[Repair] = []
    for column in range(x.shape[1]):
        values = np.unique(x[fitted, column]).astype(np.float64)
        distances = abs(values - (centre := float(np.median(values))))
        if not (spread := float(np.median(distances))):
            continue
        needs = {
            "squeezed": bool(distances.max() > _EXTREME * spread),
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
        if repair["squeezed"]:  # by a logarithm, which keeps their order
            beyond = np.maximum(abs(offsets) / spread - _FENCE, 0)
            squeezed = np.sign(offsets) * (_FENCE + np.log10(1 + beyond)) * spread
            offsets = np.where(beyond > 0, squeezed, offsets)
        result[:, repair["column"]] = offsets + (0 if repair["centred"] else centre)
    return result


def repair_notes(repairs: Sequence[Repair]) -> Iterator[str]:
    for kind, sentence in (
        ("squeezed", "Extreme values were drawn in, as they would flatten the others, in {}."),
        (
            "centred",
            "The median was subtracted, as float32 would round the values together, in {}.",
        ),
    ):
        if columns := [repair["column"] for repair in repairs if repair[kind]]:
            yield sentence.format(f"feature{'s' * (len(columns) > 1)} {listed(columns)}")
