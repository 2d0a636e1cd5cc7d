"""Reading a table from a text file, a Parquet file or a pandas frame."""

import contextlib
import csv
from collections.abc import Collection, Iterator
from pathlib import Path

import pandas as pd

from regulax.data.delimited import first_cells, of_text
from regulax.data.examples import check_bytes
from regulax.data.table import Table, is_rounded, of_frame
from regulax.errors import InputError
from regulax.wording import printable


def read_table(
    source: Path | pd.DataFrame,
    expected: Collection[str] = (),
    as_text: bool | Collection[str] = False,
    target: str | None = None,
    every_row: bool = False,
) -> Table:
    """A file's or a frame's cells.

    Args:
        source: The file or the frame.
        expected: Names of some columns, which help to find the header.
        as_text: The columns whose numbers keep their spelling, or True for all.
        target: A column that keeps it too, unless it has too many values for classes.
        every_row: Keep empty rows, totals and the like, so that rows match the file's lines.
    """
    if isinstance(source, pd.DataFrame):
        return of_frame("The data frame", source)
    with _reading(source):
        check_bytes(source.stat().st_size, printable(source.name), "Use fewer rows or columns.")
        if _is_parquet(source):
            return of_frame(printable(source.name), _parquet(source))
        return of_text(source, expected, as_text, target, every_row)


def _parquet(path: Path) -> pd.DataFrame:
    frame = pd.read_parquet(path)
    # pandas makes floats of whole numbers among which one is missing.
    if long := [name for name, own in frame.items() if is_rounded(own)]:
        exact = pd.read_parquet(path, columns=long, dtype_backend="numpy_nullable")
        for name in long:
            frame[name] = exact[name].array
    return frame


def first_rows(path: Path, count: int = 9) -> list[list[str]]:
    """As text, without reading the rest."""
    with _reading(path):
        if not _is_parquet(path):
            return first_cells(path)[:count]
        import pyarrow.parquet

        batch = next(pyarrow.parquet.ParquetFile(path).iter_batches(count), None)
        return [[*map(str, row.values())] for row in batch.to_pylist()] if batch else []


def _is_parquet(path: Path) -> bool:
    return path.suffix.lower() in (".parquet", ".pq")


@contextlib.contextmanager
def _reading(source: Path) -> Iterator[None]:
    try:
        yield
    except InputError:
        raise
    except (OSError, ValueError, EOFError, csv.Error) as error:
        cause = "a quote is never closed" if "EOF inside string" in str(error) else str(error)
        raise InputError(f"Cannot read {source} as a table: {cause.strip()}") from None
