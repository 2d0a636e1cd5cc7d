"""Reading scattered rows of the cached array."""

from pathlib import Path

import numpy as np


def read_rows(stored: np.ndarray, rows: np.ndarray) -> np.ndarray:
    """`stored[rows]` for a mapped file, whose pages would otherwise pile up in this process."""
    assert isinstance(stored, np.memmap)
    found = np.empty((len(rows), *stored.shape[1:]), stored.dtype)
    targets = found.reshape(len(rows), -1).view(np.uint8)
    with Path(str(stored.filename)).open("rb", buffering=0) as file:
        for row, target in zip(rows.tolist(), targets, strict=True):
            file.seek(stored.offset + row * len(target))
            if file.readinto(target.data) != len(target):
                raise OSError(f"{stored.filename} is cut short; delete its folder")
    return found
