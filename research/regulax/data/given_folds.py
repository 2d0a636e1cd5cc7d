"""Folds that a user gives, as lists of row numbers or of paths."""

import dataclasses
import hashlib
import os
from collections.abc import Iterable
from numbers import Real
from typing import Any, Self

import numpy as np

from regulax.data.dataset import Dataset
from regulax.data.examples import SPLIT_NAMES, TEST, TRAIN, VALIDATION
from regulax.errors import InputError
from regulax.wording import printable

UNUSED = -1
_SHAPE = "Each fold must be (train, test) or (train, validation, test)"


@dataclasses.dataclass(frozen=True)
class GivenFolds:
    """For each fold, the examples that train, validate and test. It is compared by content."""

    digest: str
    parts: tuple[tuple[np.ndarray, ...], ...] = dataclasses.field(compare=False)

    @classmethod
    def of(cls, folds: Iterable[Any]) -> Self:
        parts = tuple(_parts(number, fold) for number, fold in enumerate(folds))
        digest = hashlib.sha256()
        for part in (part for fold in parts for part in fold):
            digest.update(f"{part.dtype} {len(part)}".encode() + part.tobytes())
        return cls(digest.hexdigest(), parts)

    def __len__(self) -> int:
        return len(self.parts)

    def __repr__(self) -> str:
        return f"<{len(self)} given folds {self.digest[:12]}>"

    def origins(self, dataset: Dataset, fold: int) -> np.ndarray:
        """TRAIN, VALIDATION, TEST or UNUSED for each row of the data set."""
        origins, parts = np.full(len(dataset.labels), UNUSED, np.int8), self.parts[fold]
        rows = _rows(dataset, np.concatenate([*filter(len, parts)]), fold)
        origins[rows] = np.repeat([TRAIN, VALIDATION, TEST], [*map(len, parts)])
        return origins


def _parts(number: int, fold: Any) -> tuple[np.ndarray, ...]:
    given = [*fold] if isinstance(fold, tuple | list) else []
    if len(given) not in (2, 3):
        raise InputError(f"{_SHAPE}, and fold {number} is not.")
    parts = [_examples(number, part) for part in given]
    train, *validation, test = parts
    if not (len(train) and len(test)):
        raise InputError(f"Fold {number} has nothing to {'test' if len(train) else 'train'} on.")
    if len({part.dtype.kind for part in parts if len(part)}) > 1:
        raise InputError(f"Fold {number} has both row numbers and paths.")
    examples, counts = np.unique(np.concatenate([*filter(len, parts)]), return_counts=True)
    if len(twice := examples[counts > 1]):
        names = SPLIT_NAMES if validation else SPLIT_NAMES[::2]
        where = [name for name, part in zip(names, parts, strict=True) if twice[0] in part]
        raise InputError(f"Fold {number} has {_named(twice[0])} twice, in {' and '.join(where)}.")
    return train, *(validation or [train[:0]]), test


def _examples(number: int, given: Any) -> np.ndarray:
    """Sorted row numbers, or paths as bytes."""
    part = np.asarray(given, object)
    if part.ndim == 1 and len(part) and all(isinstance(e, str | os.PathLike) for e in part):
        return np.sort([os.fsencode(example) for example in part])
    # np.loadtxt gives whole numbers as floats.
    if part.ndim != 1 or not all(type(e) is not bool and _is_whole(e) for e in part):
        raise InputError(f"{_SHAPE}, as lists of row numbers or of paths. Fold {number} is not.")
    return np.sort(part.astype(np.int64))


def _is_whole(example: Any) -> bool:
    return isinstance(example, Real) and float(example).is_integer()


def _rows(dataset: Dataset, examples: np.ndarray, fold: int) -> np.ndarray:
    places, order = examples, dataset.places.argsort()
    if examples.dtype.kind == "i":
        arrays = np.unique(np.char.partition(dataset.places, b"[")[:, 0])
        if dataset.root or len(arrays) > 1:
            raise InputError(
                "The data is no single table or array, so row numbers would be ambiguous. Name "
                f"the folds' examples as in {dataset.places_of([0])[0]!r}."
            )
        places = np.strings.add(np.strings.add(arrays[0] + b"[", examples.astype("S")), b"]")
    places = places.astype("S")
    rows = order[np.searchsorted(dataset.places, places, sorter=order).clip(max=len(order) - 1)]
    if len(strays := examples[dataset.places[rows] != places]):
        raise InputError(
            f"Fold {fold} has {_named(strays[0])}, which is not among the data's {len(order):,} "
            "labelled examples. Rows count from 0, and paths start below its folder."
        )
    return rows


def _named(example: Any) -> str:
    is_path = isinstance(example, bytes)
    return repr(printable(os.fsdecode(example))) if is_path else f"row {example}"
