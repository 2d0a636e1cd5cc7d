"""New inputs for a trained model, read as its training examples were."""

import itertools
import logging
import os
from collections.abc import Iterable, Iterator, Mapping
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from regulax.data import columns, mirror, read_arrays, read_images
from regulax.data.examples import Column
from regulax.data.readers import check_table_name, is_table_name
from regulax.data.readers.array_files import npz_inputs
from regulax.data.readers.tables import lined_up
from regulax.data.table_files import read_table
from regulax.errors import InputError
from regulax.places import place


class Reader:
    """Gives rows as a data set stores them. A table's `columns` are in the order of its file."""

    def __init__(self, about: Mapping[str, Any]) -> None:
        self._how = about["preprocessing"]
        self.fitted = [Column(**fields) for fields in about.get("columns", ())]
        self.columns = sorted(self.fitted, key=lambda column: column.place)

    def batch(self, x: Any) -> np.ndarray:
        if isinstance(x, str | os.PathLike):
            raise InputError("For files and folders, use classify(path) or estimate(path).")
        if not self.columns:
            return read_arrays(x, self._how)
        return self._table(x if isinstance(x, pd.DataFrame) else pd.DataFrame(x))

    def files(self, paths: Iterable[Any]) -> Iterator[tuple[list[str], np.ndarray]]:
        """The names and the rows of some inputs at a time, in the order given."""
        local = (mirror.local(place(path)) for path in paths)
        for read, some in itertools.groupby(local, self._reader):
            yield from (([*map(mirror.origin, names)], rows) for names, rows in read(some))

    def _reader(self, path: Path) -> Any:
        if self.columns:
            return self._tables
        if is_table_name(path.name) and not path.is_dir():
            raise InputError(f"This model was not trained on a table, so it cannot take {path}.")
        return self._arrays if path.suffix.lower() == ".npz" and not path.is_dir() else self._images

    def _images(self, paths: Iterable[Path]) -> Iterator[tuple[list[str], np.ndarray]]:
        files, rows = read_images(paths, self._how)
        yield [*map(str, files)], rows

    def _arrays(self, paths: Iterable[Path]) -> Iterator[tuple[list[str], np.ndarray]]:
        for path, key, x in ((p, *own) for p in paths for own in npz_inputs(p).items()):
            if x.shape[:1] == (0,):  # a split that was left empty
                continue
            try:
                rows = self.batch(x)
            except InputError as error:
                raise InputError(f"{path}, array {key}: {error}") from None
            yield [f"{path}:{key}[{row}]" for row in range(len(rows))], rows

    def _tables(self, paths: Iterable[Path]) -> Iterator[tuple[list[str], np.ndarray]]:
        for path in paths:
            if path.is_dir() or path.suffix.lower() == ".npz":
                raise InputError(f"This model was trained on a table, and {path} is none.")
            check_table_name(path)
            rows = self._table(path)
            yield [f"{path}[{row}]" for row in range(len(rows))], rows

    def _table(self, source: Path | pd.DataFrame) -> np.ndarray:
        names = [column.name for column in self.columns]
        categories = [column.name for column in self.columns if column.kind == "category"]
        table = read_table(source, names, as_text=categories, every_row=True)
        table = lined_up(table, self._how["layout"])
        rows, notes = columns.matrix(table, self.columns)
        for note in (*table.notes, *notes):
            logging.getLogger("regulax").warning("%s", note)
        return rows
