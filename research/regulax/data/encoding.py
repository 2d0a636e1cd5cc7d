"""From a table's cells to a net's inputs, by what was fitted to one replicate's training rows.

A number is cut into pieces at its quantiles, and each input says how much of one piece lies below
it (Gorishniy, Rubachev and Babenko 2022). A category gets an input if it is common. The stored rows
stay as they are, and the step encodes each batch, so all replicates share one file and one program.
"""

import dataclasses
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from regulax.data.dataset import Dataset
from regulax.data.examples import Column
from regulax.data.features import without_extremes

MOST_CATEGORIES = 64
_RAREST = 2  # training rows of a category that gets an input
_ROWS_A_PIECE, _FEWEST_PIECES, _MOST_PIECES = 128, 2, 128
_PIECES_IN_ALL = 1024
_FITTED_CELLS, _FITTED_ROWS = 2 * 10**7, 100_000
_CHUNK_CELLS = 2**22
_ENDLESS = float(np.finfo(np.float32).max)


class Encoding(NamedTuple):
    """An entry for each input: a ramp in one stored column, cut off above `top`."""

    source: Any
    fill: Any  # where the cell is missing
    start: Any
    slope: Any
    floor: Any
    ceiling: Any
    top: Any

    @property
    def is_piece(self) -> np.ndarray:
        return self.top == _ENDLESS

    def __call__(self, stored: Any) -> Any:
        """For NumPy's arrays or JAX's."""
        xp, x = stored.__array_namespace__(), stored[:, self.source]
        ramps = xp.minimum(xp.maximum((x - self.start) * self.slope, self.floor), self.ceiling)
        return xp.where(x != x, self.fill, xp.where(x > self.top, 0, ramps))


def fitted(dataset: Dataset, rows: np.ndarray, bins: int | None) -> list[Column]:
    """The columns, each with its edges and median or with its common categories.

    Only the number of `inputs` follows from the whole table, so that replicates share a shape.
    """
    from sklearn.impute import SimpleImputer

    x, numbers = _sample(dataset, rows), sum(own.kind != "category" for own in dataset.columns)
    is_plain = bins == 1
    if bins is None:
        bins = np.clip(dataset.untested // _ROWS_A_PIECE, _FEWEST_PIECES, _MOST_PIECES)
        bins = max(1, min(int(bins), _PIECES_IN_ALL // max(numbers, 1)))
    medians = SimpleImputer(strategy="median", keep_empty_features=True).fit(x).statistics_
    columns = []
    for column, values, median in zip(dataset.columns, x.T, medians.tolist(), strict=True):
        values = values[np.isfinite(values)]
        if column.kind == "category":
            inputs = min(column.distinct, MOST_CATEGORIES)
            found: Any = {
                "categories": tuple(column.categories[n] for n in _common(values, inputs))
            }
        else:
            inputs = min(column.distinct - 1, bins)
            found = {"edges": _edges(values, inputs, is_plain), "median": median}
        columns.append(dataclasses.replace(column, inputs=inputs, **found))
    return columns


def _sample(dataset: Dataset, rows: np.ndarray) -> np.ndarray:
    """Rows lie in the order of their hashes, so a stride through them is a fair sample."""
    most = min(_FITTED_ROWS, _FITTED_CELLS // dataset.shape[0])
    return np.asarray(dataset.inputs[rows[:: -(-len(rows) // most)]])


def _common(codes: np.ndarray, most: int) -> list[int]:
    from sklearn.preprocessing import OneHotEncoder

    if not len(codes := codes[codes >= 0].astype(int)):
        return []
    encoder = OneHotEncoder(min_frequency=_RAREST, max_categories=most + 1).fit(codes[:, None])
    (seen,), (rare,) = encoder.categories_, encoder.infrequent_categories_
    return np.setdiff1d(seen, () if rare is None else rare)[:most].tolist()


def _edges(values: np.ndarray, pieces: int, is_plain: bool) -> tuple[float, ...]:
    """Of the distinct values, so that a column of mostly zeros keeps its detail."""
    from sklearn.preprocessing import QuantileTransformer

    distinct = np.unique(values).astype(float)
    if len(distinct := distinct if is_plain else without_extremes(distinct)) < 2:
        return ()
    edges = distinct[[0, -1]]
    if (count := min(pieces + 1, len(distinct))) > 2:
        edges = QuantileTransformer(n_quantiles=count, subsample=None).fit(distinct[:, None])
        edges = edges.quantiles_[:, 0]
    return tuple(np.unique(edges.astype(np.float32)).tolist())


def encoding_of(columns: Sequence[Column], stored: Sequence[Column]) -> Encoding:
    """For fitted `columns`, and rows whose columns and categories are in the order of `stored`."""
    inputs: list[tuple[float, ...]] = []
    sources = {(own.name, own.part): source for source, own in enumerate(stored)}
    for column in columns:
        source = sources[column.name, column.part]
        codes = {name: code for code, name in enumerate(stored[source].categories)}
        own: list[tuple[float, ...]] = [
            (0, codes[name] - 1, 1, 0, 1, codes[name]) for name in column.categories
        ]
        for start, end in zip(column.edges, column.edges[1:], strict=False):
            # The outer pieces go on for a while, so that a trend can be followed past the data.
            slope = min(1 / (end - start), _ENDLESS)
            floor, ceiling = -(start == column.edges[0]), 1 + (end == column.edges[-1])
            fill = min(max((column.median - start) * slope, floor), ceiling)
            own.append((fill, start, slope, floor, ceiling, _ENDLESS))
        own += [(0, 0, 0, 0, 0, 0)] * (column.inputs - len(own))
        own += [(1, 0, 0, 0, 0, 0)] * bool(column.missing)
        inputs += [(source, *entry) for entry in own]
    first, *others = np.array(inputs, np.float32).T.copy()
    return Encoding(first.astype(np.int32), *others)


def moments(
    dataset: Dataset, rows: np.ndarray, encoding: Encoding
) -> tuple[np.ndarray, np.ndarray]:
    """(mean, deviation) of each input. A number's pieces together get a variance of 1."""
    x, (sums, squares) = _sample(dataset, rows), np.zeros((2, len(encoding.source)))
    for chunk in np.array_split(x, -(-len(x) * len(sums) // _CHUNK_CELLS)):
        with np.errstate(over="ignore"):
            inputs = encoding(chunk).astype(float)
        sums, squares = sums + inputs.sum(0), squares + np.einsum("ij,ij->j", inputs, inputs)
    mean, is_piece = sums / len(x), encoding.is_piece
    variance = np.bincount(encoding.source, (squares / len(x) - mean**2) * is_piece)[
        encoding.source
    ]
    deviation = np.sqrt(np.where(is_piece & (variance > 1e-12), variance, 1))
    return mean.astype(np.float32), deviation.astype(np.float32)
