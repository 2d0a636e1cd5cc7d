"""`Dataset`: decoded examples of all splits, their files in the cache, and reading their rows."""

import dataclasses
import functools
import json
import math
import os
from pathlib import Path
from typing import Any

import numpy as np

from regulax.data.entries import Lease, make_room
from regulax.data.examples import SPLIT_NAMES, TEST, Column, strata_of

INPUTS = "inputs.npy"
_CHUNK_VALUES = 2**16  # small enough to stay in the processor's cache
_LIKELY_CACHED = 2**30  # bytes of a file that the system can be expected to keep in memory


@dataclasses.dataclass(frozen=True)
class Findings:
    """What loading came across, in the detail that `regulax inspect` shows."""

    sizes: list[list[int]]  # [height, width, number of images], commonest first
    skipped: dict[str, str]  # path -> reason
    copies: list[dict[str, str]]  # for each set of identical examples, place -> class
    near_copies: list[dict[str, str]]  # the same for images that are alike, largest set first
    swallowed: str  # the classes, in words, that could be split only by parting near copies
    kinds: dict[str, str]  # of each column of a table
    giveaways: list[str]  # columns that nearly fix the target by themselves


@dataclasses.dataclass(frozen=True, eq=False)
class Dataset:
    """The rows are in an order that depends on their content alone."""

    inputs: np.ndarray  # (n, h, w, c) or (n, features); a read-only map of a .npy file
    labels: np.ndarray  # int32 indices into `classes` or, for a regression, float32 targets
    digests: np.ndarray  # 64 bits for each row's content
    places: np.ndarray  # where a user finds each row, as bytes. No run's identity has them
    root: str | None  # the folder that the places lie in, if they are files
    origins: np.ndarray  # the split that each row has on disk: TRAIN, VALIDATION or TEST
    left_out: np.ndarray  # rows that would leak, and that no split uses
    copied: np.ndarray  # rows with a near copy in an earlier one of the data's own splits
    groups: np.ndarray | None  # rows with the same number stay together; None if all are apart
    classes: tuple[str, ...]  # none for a regression
    fingerprint: str
    notes: tuple[str, ...]
    preprocessing: dict[str, Any]  # what `read_images` needs to treat new files alike
    findings: Findings
    columns: tuple[Column, ...] = ()  # of a table, whose rows are encoded in each step
    moments: np.ndarray | None = None  # of each image, so that no split reads them all again
    lease: Lease | None = None  # while it lives, the cache keeps `inputs`

    @property
    def shape(self) -> tuple[int, ...]:
        return self.inputs.shape[1:]

    @property
    def is_image(self) -> bool:
        return self.inputs.ndim == 4

    @property
    def scale(self) -> float:
        """`inputs * scale` puts images in [0, 1], and leaves features as they are."""
        return 1 / self.preprocessing.get("white", white_of(self.inputs.dtype))

    @property
    def strata(self) -> np.ndarray:
        return strata_of(self.labels)

    @property
    def untested(self) -> int:
        """How many rows lie before the data's own test split, which comes last."""
        return int((self.origins != TEST).sum())

    def groups_of(self, rows: np.ndarray) -> np.ndarray:
        """The number of each row's group. A row that stands alone has its own."""
        return rows if self.groups is None else self.groups[rows]

    def places_of(self, rows: np.ndarray | list[int]) -> list[str]:
        """Such as "train/cat/1.png" or "x_test[7]"."""
        return [os.fsdecode(place) for place in self.places[rows].tolist()]

    def row_numbers(self, among: np.ndarray | slice) -> np.ndarray | None:
        """For every row, the 7 of "x_test[7]". None unless those `among` them lie in one array."""
        if self.root is not None:
            return None
        arrays, numbers = self._numbered
        return numbers if len(own := arrays[among]) and (own == own[0]).all() else None

    @functools.cached_property
    def _numbered(self) -> tuple[np.ndarray, np.ndarray | None]:
        arrays, _, ends = np.char.rpartition(self.places, b"[").T
        digits = np.strings.rstrip(ends, b"]")
        return arrays, digits.astype(np.int64) if np.strings.isdigit(digits).all() else None

    @property
    def counts(self) -> dict[str, dict[str, int]]:
        """split -> class -> number of examples, as on disk."""
        counts, names = {}, self.classes or ("all",)
        for origin in np.unique(self.origins):
            numbers = np.bincount(self.strata[self.origins == origin], minlength=len(names))
            counts[SPLIT_NAMES[origin]] = dict(zip(names, numbers.tolist(), strict=True))
        return counts

    def __repr__(self) -> str:
        return f"<Dataset of {len(self.labels)} x {self.shape}, {len(self.classes)} classes>"


def white_of(dtype: np.dtype) -> int:
    return np.iinfo(dtype).max if dtype.kind == "u" else 1


def write_inputs(folder: Path, rows: np.ndarray, order: np.ndarray) -> np.ndarray:
    """A map of `rows[order]`, which is never in memory as a whole."""
    make_room(rows.nbytes, f"An array of shape {rows.shape}")
    stored, step = blank_inputs(folder, rows.shape, rows.dtype), _CHUNK_VALUES // rows[0].size + 1
    with (folder / INPUTS).open("r+b") as file:
        file.seek(-rows.nbytes, os.SEEK_END)
        file.writelines(rows[order[i : i + step]].tobytes() for i in range(0, len(order), step))
    return stored


def blank_inputs(folder: Path, shape: tuple[int, ...], dtype: np.dtype) -> np.ndarray:
    """A map of a file for `write_rows`. It takes no room yet, and keeps any rows that it has."""
    (file := folder / INPUTS).touch()
    with file.open("r+b") as opened:
        header = {"descr": dtype.str, "fortran_order": False, "shape": shape}
        np.lib.format.write_array_header_1_0(opened, header)
        opened.truncate(opened.tell() + math.prod(shape) * dtype.itemsize)
    return np.load(file, mmap_mode="r")


def write_rows(stored: np.ndarray, rows: np.ndarray, values: np.ndarray) -> None:
    """`stored[rows] = values`. Through the map, a full disk would kill the process."""
    assert isinstance(stored, np.memmap)
    with Path(str(stored.filename)).open("r+b") as file:
        for row, value in zip(rows.tolist(), values, strict=True):
            file.seek(stored.offset + row * value.nbytes)
            file.write(value.tobytes())


def write_description(folder: Path, dataset: Dataset) -> None:
    """Everything but the inputs."""
    fields = {k: v for k, v in vars(dataset).items() if k not in ("inputs", "lease")}
    arrays = {k: fields.pop(k) for k in list(fields) if isinstance(fields[k], np.ndarray)}
    np.savez(folder / "rows.npz", **arrays)
    (folder / "dataset.json").write_text(json.dumps(fields, default=vars))


def read_dataset(lease: Lease) -> Dataset:
    fields = json.loads((lease.folder / "dataset.json").read_bytes())
    with np.load(lease.folder / "rows.npz") as arrays:
        fields.update(
            arrays,
            inputs=np.load(lease.folder / INPUTS, mmap_mode="r"),
            classes=tuple(fields["classes"]),
            notes=tuple(fields["notes"]),
            findings=Findings(**fields["findings"]),
            columns=tuple(Column(**column) for column in fields["columns"]),
        )
    return Dataset(**fields, lease=lease)


def read_rows(stored: np.ndarray, rows: np.ndarray) -> np.ndarray:
    """`stored[rows]` for a mapped file, whose pages would otherwise pile up in this process."""
    assert isinstance(stored, np.memmap)
    found = np.empty((len(rows), *stored.shape[1:]), stored.dtype)
    targets = found.reshape(len(rows), -1).view(np.uint8)
    with Path(str(stored.filename)).open("rb", buffering=0) as file:
        starts = (stored.offset + rows.astype(np.int64) * targets.shape[1]).tolist()
        if stored.nbytes > _LIKELY_CACHED and hasattr(os, "posix_fadvise"):
            for start in starts:  # asked for together, the rows are fetched side by side
                os.posix_fadvise(file.fileno(), start, targets.shape[1], os.POSIX_FADV_WILLNEED)
        for start, target in zip(starts, targets, strict=True):
            file.seek(start)
            if file.readinto(target.data) != len(target):
                raise OSError(f"{stored.filename} is cut short; delete its folder")
    return found


def moments_of(images: np.ndarray) -> np.ndarray:
    """(n, 2, channels): the mean and the variance of each channel of each image."""
    found = np.empty((len(images), 2, images.shape[-1]))
    step = max(1, _CHUNK_VALUES // images[0].size)
    for start in range(0, len(images), step):
        chunk = np.moveaxis(images[start : start + step], -1, 1).astype(np.float64, order="C")
        planes = chunk.reshape(*chunk.shape[:2], -1)
        # Sums around a value from the data do not cancel, and are exactly 0 for a constant.
        planes -= (pivots := planes[..., :1].copy())
        shifts, squares = planes.mean(-1), np.einsum("ijk,ijk->ij", planes, planes)
        found[start : start + step, 0] = pivots[..., 0] + shifts
        found[start : start + step, 1] = squares / planes.shape[-1] - shifts**2
    return found


def standardization(dataset: Dataset, rows: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """(mean, deviation or 1 if it is 0) of `inputs[rows] * scale`, per channel or feature."""
    moments, step = dataset.moments, max(1, _CHUNK_VALUES // dataset.shape[-1])

    def means(some: np.ndarray) -> np.ndarray:
        own = read_rows(dataset.inputs, some) if moments is None else moments[some, 0]
        return own.astype(np.float64)

    pivot, (sums, squares) = means(rows[:1])[0], np.zeros((2, dataset.shape[-1]))
    for start in range(0, len(rows), step):
        chunk = means(rows[start : start + step]) - pivot
        sums += chunk.sum(axis=0)
        squares += np.einsum("ij,ij->j", chunk, chunk)
    shift, within = sums / len(rows), 0 if moments is None else moments[rows, 1].mean(axis=0)
    variance = np.maximum(squares / len(rows) - shift**2 + within, 0)
    mean, deviation = (np.stack([pivot + shift, np.sqrt(variance)]) * dataset.scale).astype("f4")
    return mean, np.where(deviation > 0, deviation, np.float32(1))
