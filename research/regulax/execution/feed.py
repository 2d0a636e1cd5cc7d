"""Getting examples to the devices: all of them once, or a chunk at a time from disk."""

from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Any, TypeVar

import numpy as np

from regulax.data.rows import read_rows

T = TypeVar("T")
U = TypeVar("U")

STREAMED_BYTES = 64 * 2**20  # in one chunk


class Feed:
    """Turns rows of the data set into an array on the devices, and rows of that array."""

    def __init__(self, file: Path, put: Callable[[np.ndarray], Any], stream: bool) -> None:
        self._stored, self._put, self.streams = np.load(file, mmap_mode="r"), put, stream
        self._resident = None if stream else put(np.load(file, mmap_mode="r"))

    def __call__(self, rows: np.ndarray) -> tuple[Any, np.ndarray]:
        if self._resident is not None:
            return self._resident, rows
        examples = read_rows(self._stored, rows.ravel())
        return self._put(examples), np.arange(rows.size, dtype=np.int32).reshape(rows.shape)


def prefetched(prepare: Callable[[T], U], items: Iterable[T]) -> Iterator[U]:
    """`map`, with the next item prepared in a thread while this one is used."""
    with ThreadPoolExecutor(1) as thread:
        ready = None
        for item in items:
            ready, last = thread.submit(prepare, item), ready
            if last:
                yield last.result()
        if ready:
            yield ready.result()
