"""A decoded data set as the files of a cache entry."""

import dataclasses
import json
import os
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any, BinaryIO

import numpy as np

from regulax.data.dataset import Dataset, Findings
from regulax.data.entries import Lease


@contextmanager
def _durable(path: Path) -> Iterator[BinaryIO]:
    with path.open("wb") as file:
        yield file
        file.flush()
        os.fsync(file.fileno())


def write_json(path: Path, value: Any) -> None:
    with _durable(path) as file:
        file.write(json.dumps(value).encode())


def write_inputs(
    folder: Path, rows: Iterable[np.ndarray], shape: tuple[int, ...], dtype: np.dtype
) -> np.ndarray:
    """Row by row, because stacking them first would double the memory."""
    with _durable(folder / "inputs.npy") as file:
        header = {"descr": dtype.str, "fortran_order": False, "shape": shape}
        np.lib.format.write_array_header_1_0(file, header)
        file.writelines(row.tobytes() for row in rows)
    return np.load(folder / "inputs.npy", mmap_mode="r")


def write_description(folder: Path, dataset: Dataset) -> None:
    """Everything but the inputs."""
    fields = {
        name: value for name, value in vars(dataset).items() if name not in ("inputs", "lease")
    }
    arrays: dict[str, Any] = {k: v for k, v in fields.items() if isinstance(v, np.ndarray)}
    with _durable(folder / "rows.npz") as file:
        np.savez(file, **arrays)
    rest = {name: value for name, value in fields.items() if name not in arrays}
    write_json(folder / "dataset.json", rest | {"findings": dataclasses.asdict(dataset.findings)})


def read_dataset(lease: Lease) -> Dataset:
    folder = lease.folder
    fields = json.loads((folder / "dataset.json").read_bytes())
    with np.load(folder / "rows.npz") as arrays:
        fields.update(arrays)
    fields.update(
        inputs=np.load(folder / "inputs.npy", mmap_mode="r"),
        classes=tuple(fields["classes"]),
        notes=tuple(fields["notes"]),
        findings=Findings(**fields["findings"]),
    )
    return Dataset(**fields, lease=lease)
