"""The mean and deviation that inputs are standardized with."""

import math

import numpy as np

from regulax.data.dataset import Dataset
from regulax.data.rows import read_rows

_CHUNK_VALUES = 2**16  # small enough to stay in the processor's cache


def standardization(dataset: Dataset, rows: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Per channel or feature, of `inputs[rows] * scale`. A deviation of 0 is given as 1."""
    width, channels = math.prod(dataset.shape), dataset.shape[-1]
    # Sums around a value from the data do not cancel, and are exactly 0 for a constant.
    pivot = dataset.inputs[rows[0]].reshape(-1)[:channels].astype(np.float64)
    pivots = np.tile(pivot, width // channels)
    sums, squares = np.zeros((2, width))
    step = max(1, _CHUNK_VALUES // width)
    for start in range(0, len(rows), step):
        chunk = read_rows(dataset.inputs, rows[start : start + step])
        chunk = chunk.reshape(-1, width).astype(np.float64)
        chunk -= pivots
        sums += chunk.sum(axis=0)
        squares += np.einsum("ij,ij->j", chunk, chunk)
    shift, square = (
        total.reshape(-1, channels).mean(axis=0) / len(rows) for total in (sums, squares)
    )
    mean = ((pivot + shift) * dataset.scale).astype(np.float32)
    deviation = (np.sqrt(np.maximum(square - shift**2, 0)) * dataset.scale).astype(np.float32)
    return mean, np.where(deviation > 0, deviation, np.float32(1))
