"""The cache of decoded data. An entry appears whole or not at all, so a kill does no harm."""

import dataclasses
import functools
import hashlib
import json
import os
import shutil
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any, BinaryIO

import numpy as np
import PIL
from filelock import FileLock

from regulax.cache import cache_folder
from regulax.data.dataset import Dataset, Findings
from regulax.errors import InputError

_COMPLETE = "complete"


def entry(key: object, fill: Callable[[Path], None]) -> Path:
    """The folder stored under `repr(key)`, which `fill` writes if there is none."""
    name = hashlib.sha256(repr((_code_version(), key)).encode()).hexdigest()[:32]
    try:
        folder = cache_folder("data") / name
        if not _is_complete(folder):
            with FileLock(folder.with_suffix(".lock")):
                if not _is_complete(folder):  # another process may have done it meanwhile
                    _build(folder, fill)
    except OSError as error:
        raise InputError(
            f"Cannot write to the cache: {error}. Set REGULAX_CACHE to a folder with room."
        ) from error
    return folder


def _is_complete(folder: Path) -> bool:
    """Cleaners of scratch disks delete single files, so the folder's presence is not enough."""
    try:
        return (folder / _COMPLETE).read_text() == _inventory(folder)
    except FileNotFoundError:
        return False


def _inventory(folder: Path) -> str:
    files = sorted(file for file in folder.iterdir() if file.name != _COMPLETE)
    return "".join(f"{file.name} {file.stat().st_size}\n" for file in files)


def _build(folder: Path, fill: Callable[[Path], None]) -> None:
    shutil.rmtree(folder, ignore_errors=True)
    folder.mkdir()
    try:
        fill(folder)
    except BaseException:
        shutil.rmtree(folder, ignore_errors=True)
        raise
    (folder / _COMPLETE).write_text(_inventory(folder))


@functools.cache
def _code_version() -> str:
    """Data is decoded again after any change to the code that decodes it."""
    digest = hashlib.sha256(f"{PIL.__version__} {np.__version__}".encode())
    for file in sorted(Path(__file__).parent.rglob("*.py")):
        digest.update(file.read_bytes())
    return digest.hexdigest()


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
    fields = {name: value for name, value in vars(dataset).items() if name != "inputs"}
    arrays: dict[str, Any] = {k: v for k, v in fields.items() if isinstance(v, np.ndarray)}
    with _durable(folder / "rows.npz") as file:
        np.savez(file, **arrays)
    rest = {name: value for name, value in fields.items() if name not in arrays}
    write_json(folder / "dataset.json", rest | {"findings": dataclasses.asdict(dataset.findings)})


def read_dataset(folder: Path) -> Dataset:
    fields = json.loads((folder / "dataset.json").read_bytes())
    with np.load(folder / "rows.npz") as arrays:
        fields.update(arrays)
    fields.update(
        inputs=np.load(folder / "inputs.npy", mmap_mode="r"),
        classes=tuple(fields["classes"]),
        notes=tuple(fields["notes"]),
        findings=Findings(**fields["findings"]),
    )
    return Dataset(**fields)
