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
    kinds = {*map(type, part)} if part.ndim == 1 else {list}
    if kinds and all(issubclass(kind, str | os.PathLike) for kind in kinds):
        return np.sort([os.fsencode(example) for example in part])
    if all(issubclass(kind, Real) and kind is not bool for kind in kinds):
        numbers = part.astype(float)  # as np.loadtxt gives them
        if ((numbers == numbers.round()) & (abs(numbers) < 2**53)).all():
            return np.sort(numbers.astype(np.int64))
    raise InputError(f"{_SHAPE}, as lists of row numbers or of paths. Fold {number} is not.")


def _rows(dataset: Dataset, examples: np.ndarray, fold: int) -> np.ndarray:
    known = dataset.row_numbers(slice(None)) if examples.dtype.kind == "i" else dataset.places
    if known is None:
        raise InputError(
            "The data is no single table or array, so row numbers would be ambiguous. Name "
            f"the folds' examples as in {dataset.places_of([0])[0]!r}."
        )
    order = known.argsort()
    rows = order[np.searchsorted(known[order], examples).clip(max=len(order) - 1)]
    if len(strays := examples[known[rows] != examples]):
        raise InputError(
            f"Fold {fold} has {_named(strays[0])}, which is not among the data's {len(order):,} "
            "labelled examples. Rows count from 0, and paths start below its folder."
        )
    return rows


def _named(example: Any) -> str:
    is_path = isinstance(example, bytes)
    return repr(printable(os.fsdecode(example))) if is_path else f"row {example}"
