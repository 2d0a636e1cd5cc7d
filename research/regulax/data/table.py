"""`Table`: named columns of cells, whatever they were read from."""

import dataclasses
import itertools
import re
import unicodedata
from collections.abc import Iterable
from typing import Self

import numpy as np
import pandas as pd

from regulax.data import cells
from regulax.errors import InputError

MAX_COLUMNS = 20_000
HEAD_LINES = 500  # that tell how a table is written


@dataclasses.dataclass(frozen=True)
class Table:
    name: str
    columns: dict[str, pd.Series]
    decimal: str | None = None  # the mark that its numbers give away
    has_header: bool = True  # if not, the columns are called 0, 1, ...
    notes: tuple[str, ...] = ()

    def __len__(self) -> int:
        return len(next(iter(self.columns.values()), ()))

    def find(self, name: str) -> str | None:
        """The column of that name, or else the only one that differs by letter case or spacing."""
        if name in self.columns:
            return name
        alike = [own for own in self.columns if name_key(own) == name_key(name)]
        return alike[0] if len(alike) == 1 else None

    def take(self, rows: np.ndarray) -> Self:
        columns = {name: own[rows].reset_index(drop=True) for name, own in self.columns.items()}
        return dataclasses.replace(self, columns=columns)


def name_key(name: str) -> str:
    return re.sub(r"[\s_]+|(?<=\w)[.-](?=\w)", "", unicodedata.normalize("NFKC", name).casefold())


def with_index(frame: pd.DataFrame) -> pd.DataFrame:
    """An index with a name is a column, as it would be in a CSV file."""
    named = [name for name in frame.index.names if name is not None and name not in frame.columns]
    return frame.reset_index(named) if named else frame


def is_rounded(column: pd.Series) -> bool:
    """Whether it has floats so large that neighbouring whole numbers would be one."""
    if column.dtype.kind != "f" or not column.count():
        return False
    return 2.0**53 <= max(-float(column.min()), float(column.max())) <= 2.0**64


def of_frame(name: str, frame: pd.DataFrame) -> Table:
    frame = with_index(frame)
    check_size(name, *frame.shape)
    names = distinct_names(" ".join(own) if type(own) is tuple else own for own in frame.columns)
    columns = {}
    for own, (_, column) in zip(names, frame.items(), strict=True):
        column = column.reset_index(drop=True).rename(own).infer_objects()
        if column.dtype.kind == "m":
            column = column.dt.total_seconds()
        columns[own] = column.astype("string") if column.dtype == object else column
    return Table(name, columns, cells.decimal_mark([own[:HEAD_LINES] for own in columns.values()]))


def check_size(name: str, rows: int, columns: int) -> None:
    if not rows or not columns:
        raise InputError(f"{name} has no rows.")
    if columns > MAX_COLUMNS:
        raise InputError(f"{name} has {columns:,} columns, and the limit is {MAX_COLUMNS:,}.")


def distinct_names(given: Iterable[object]) -> list[str]:
    names: dict[str, None] = {}
    for place, own in enumerate(given):
        name = " ".join(unicodedata.normalize("NFC", str(own)).split()) or f"Unnamed: {place}"
        repeats = (f"{name} ({number})" for number in itertools.count(2))
        names[next(own for own in itertools.chain([name], repeats) if own not in names)] = None
    return [*names]
