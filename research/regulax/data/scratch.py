"""Arrays that lie on disk if they are large, so that images of any number can be rearranged."""

import math
import os
import tempfile
from collections.abc import Callable, Iterator

import numpy as np
from numpy.typing import DTypeLike

from regulax.data import entries

_IN_MEMORY = 2**26  # bytes
_CHUNK_VALUES = 2**20


def empty(shape: tuple[int, ...], dtype: DTypeLike) -> np.ndarray:
    """Like `np.empty`. A large one maps a file without a name, which goes when the array does."""
    if (size := math.prod(shape) * np.dtype(dtype).itemsize) <= _IN_MEMORY:
        return np.empty(shape, dtype)
    with entries.writing() as folder, tempfile.TemporaryFile(dir=folder) as file:
        entries.make_room(size, f"An array of shape {shape}")
        if hasattr(os, "posix_fallocate"):  # or a disk that fills up would kill the process
            os.posix_fallocate(file.fileno(), 0, size)
        return np.asarray(np.memmap(file, dtype, "w+", shape=shape))


def chunks(x: np.ndarray) -> Iterator[np.ndarray]:
    step = max(1, _CHUNK_VALUES // max(1, math.prod(x.shape[1:])))
    return (x[start : start + step] for start in range(0, len(x), step))


def mapped(
    function: Callable[[np.ndarray], np.ndarray], x: np.ndarray, dtype: DTypeLike
) -> np.ndarray:
    """`function(x).astype(dtype)`, for a function that keeps the shape, and treats rows apart."""
    result = empty(x.shape, dtype)
    for target, chunk in zip(chunks(result), chunks(x), strict=True):
        target[...] = function(chunk)
    return result


def taken(x: np.ndarray, rows: np.ndarray) -> np.ndarray:
    """`x[rows]`."""
    result, done = empty((len(rows), *x.shape[1:]), x.dtype), 0
    for target in chunks(result):
        target[...] = x[rows[done : (done := done + len(target))]]
    return result
