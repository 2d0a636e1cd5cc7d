"""A text file as a table: finding its delimiter, its header, and the lines that are no rows."""

import csv
import gzip
import itertools
import re
from collections import Counter
from collections.abc import Collection, Iterable
from pathlib import Path
from typing import IO, NamedTuple

import numpy as np
import pandas as pd

from regulax.data import cells
from regulax.data.table import HEAD_LINES, Table, check_size, distinct_names, name_key
from regulax.errors import InputError
from regulax.wording import counted, listed, printable, written

_HEAD_CHARACTERS = 2**21
_CHUNK_CELLS = 2**19
_DELIMITERS = ("\t", ";", "|", ",")  # a comma comes last, since it may mark decimals
_NUMBER = re.compile(r"[-+(\N{MINUS SIGN}$€£ ]*[.,]?\d[\d.,' \s]*(e[+-]?\d+)?[-)%$€£ ]*", re.I)
_NATIVE_BLANKS = [form(text) for text in cells.BLANKS for form in (str.lower, str.upper)]
_NOT_HELD = re.compile(r"0[0-9]+|-?[0-9]{16,}")  # by a float: zeros in front, or so many digits
_AS_WRITTEN = re.compile("0|-?[1-9][0-9]{0,14}")  # by `written`, so no spelling is lost
_MANY_LABELS = 100
_RULE = "^[-=_*]{3,}$"
_SUMMARY = re.compile(r"(?i)((grand |sub)?totals?|sum|summe|gesamt|average|mean):?")


class _Row(NamedTuple):
    after: int  # how many lines of the file come before it
    cells: list[str]

    @property
    def filled(self) -> int:
        return sum(map(bool, self.cells))

    @property
    def reach(self) -> int:
        """Its length without empty cells at the end."""
        return max((place for place, cell in enumerate(self.cells, 1) if cell), default=0)


def first_cells(path: Path) -> list[list[str]]:
    return [row.cells for row in _split(_head(path))[1] if row.filled]


def _opened(path: Path) -> IO[str]:
    opener = gzip.open if path.suffix.lower() == ".gz" else open
    return opener(path, "rt", encoding="utf-8-sig", errors="backslashreplace")


def _head(path: Path) -> list[str]:
    with _opened(path) as file:
        lines = (text := file.read(_HEAD_CHARACTERS)).split("\n")
    if "\0" in text[:100]:
        raise InputError(f"{path} is not text in UTF-8. Save it as CSV in UTF-8, or as Parquet.")
    return lines[: min(HEAD_LINES, len(lines) - (len(text) == _HEAD_CHARACTERS))]


def of_text(
    path: Path,
    expected: Collection[str],
    as_text: bool | Collection[str],
    target: str | None,
    every_row: bool,
) -> Table:
    name, (delimiter, all_rows) = printable(path.name), _split(_head(path))
    rows = [row for row in all_rows if row.filled]
    check_size(name, len(rows), max((len(row.cells) for row in rows), default=0))
    header, body = _header_and_body(name, rows, expected)
    head = [*itertools.zip_longest(*(row.cells for row in body), fillvalue="")]
    width = max(len(head), len(header))
    names = distinct_names([*header, *[""] * width][:width] if header else range(width))
    numeric = [place for place, own in enumerate(head) if _are_numbers(own)]
    marked = [
        pd.Series(head[place]) for place in numeric if re.search("[.,]", "".join(head[place]))
    ]
    # Semicolons are the custom where a comma marks decimals, and a point thousands.
    usual = {",": ".", ";": cells.EITHER_MARK}.get(delimiter)
    decimal = cells.decimal_mark(marked[:50]) or usual

    shown = names[: max(_Row(0, header or ["0"]).reach, *(row.reach for row in body))]
    labels = {place for place in numeric if len(set(head[place])) <= _MANY_LABELS}
    spelled = {*range(width)} if as_text is True else _places(shown, as_text or ())
    spelled |= {n for n in _places(shown, [target] if target else ()) if n in labels}
    spelled |= {n for n in numeric if any(map(_NOT_HELD.fullmatch, head[n]))}
    few = {place for place, own in enumerate(head) if 4 * len(set(own)) < len(own)}
    native = set(numeric) - spelled
    texts = {n: "category" if n in few else "string" for n in range(width) if n not in native}
    above = [row for row in all_rows if row.after < body[0].after]
    # Lines of the table's own width, between any header and the first row that says much.
    sparse = [*itertools.takewhile(lambda row: _is_sparse(row, header, len(head)), above[::-1])]
    with _opened(path) as file:
        start = sparse[-1] if sparse and every_row else body[0]
        columns = _columns(_after(file, start.after), delimiter, width, texts, decimal)
    _check_quotes(name, columns, delimiter, head)
    if decimal == cells.EITHER_MARK:  # rows further down may tell
        decimal = cells.decimal_mark([columns[place] for place in numeric]) or decimal

    asides = _asides(columns, set(numeric), header)
    is_empty = np.logical_and.reduce([own.isna().to_numpy() for own in columns])
    reach = body[0].reach if header else len(shown)
    named = {
        own: column.rename(own)
        for place, (own, column) in enumerate(zip(names, columns, strict=True))
        if any(header[place : place + 1]) or place < reach or column.notna().any()
    }
    skipped = [] if every_row else [row.cells for row in sparse if row.filled]
    notes = []
    if count := int(asides.sum()) + len(skipped):
        first = skipped[-1] if skipped else [own[asides.argmax()] for own in columns]
        such = listed((cell for cell in first if pd.notna(cell) and cell != ""), 3)
        notes.append(
            f"{'Kept, though like' if every_row else 'Skipped as'} a heading, a total or a remark: "
            f"{counted(count, 'line')} of {name} ({such})."
        )
    table = Table(name, named, decimal, bool(header), tuple(notes))
    if not every_row and (asides | is_empty).any():
        table = table.take(~(asides | is_empty))
    check_size(name, len(table), len(table.columns))
    return table


def _places(names: list[str], wanted: Collection[str]) -> set[int]:
    """Of the columns that are wanted by name, or by place."""
    keys = set(map(name_key, wanted))
    given = {int(own) % len(names) for own in wanted if _is_place(own, len(names))}
    return given | {place for place, name in enumerate(names) if name_key(name) in keys}


def _is_sparse(row: _Row, header: list[str], width: int) -> bool:
    return len(row.cells) >= max(width, 2) and not (header and row.filled)


def _check_quotes(
    name: str, columns: list[pd.Series], delimiter: str, head: list[tuple[str, ...]]
) -> None:
    """A stray quote makes one cell of all lines up to the next quote."""
    numeric = {place for place, own in enumerate(head) if _are_numbers(own)}
    few = {place: set(own) for place, own in enumerate(head) if 2 * len(set(own)) <= len(own)}
    telling = numeric | few.keys()

    def fits(place: int, cell: str) -> bool:
        return bool(place in numeric and _NUMBER.fullmatch(cell)) or cell.strip() in few.get(
            place, ()
        )

    for place, column in enumerate(columns):
        if cells.is_numeric(column):
            continue
        for text in column[column.str.contains("\n", regex=False, na=False).to_numpy(bool)]:
            lines = [line for line in text.split("\n") if line.strip()]
            parts = [line.split(delimiter.strip(" ") or None) for line in lines[:2]]
            if len(parts) < 2 or place + len(parts[0]) != len(columns):
                continue
            is_row = len(parts[1]) == len(columns) or (len(lines) == 2 and len(columns) > 2)
            others = [*enumerate(parts[0], place), *enumerate(parts[1])]
            others = [own for own in others if own[0] != place and own[0] in telling]
            if is_row and 2 * sum(itertools.starmap(fits, others)) > len(others):
                raise InputError(
                    f"A quote in {name} is not closed on its line, and makes one cell of "
                    f"{len(lines):,} rows. It stands before {lines[0][:40]!r}."
                )


def _split(lines: list[str]) -> tuple[str, list[_Row]]:
    """The delimiter that gives most lines one length, and the rows of all but blank lines."""

    def rows_by(delimiter: str) -> list[_Row]:
        given = (" ".join(line.split()) for line in lines) if delimiter == " " else lines
        reader, rows, after = csv.reader(given, delimiter=delimiter, skipinitialspace=True), [], 0
        for row in reader:
            rows.append(_Row(after, [cell.strip() for cell in row]))
            after = reader.line_num
        return [row for row in rows if row.filled or len(row.cells) > 1]

    def evenness(rows: list[_Row]) -> float:
        rows = [row for row in rows if row.filled]
        lengths = Counter(len(row.cells) for row in rows if len(row.cells) > 1)
        return max(lengths.values(), default=0) / max(len(rows), 1)

    csv.field_size_limit(max(csv.field_size_limit(), _HEAD_CHARACTERS))
    found = {delimiter: rows_by(delimiter) for delimiter in _DELIMITERS}
    best = max(found, key=lambda delimiter: evenness(found[delimiter]))
    if evenness(found[best]) > 0.3:
        return best, found[best]
    return (" ", spaced) if evenness(spaced := rows_by(" ")) > 0.8 else (",", found[","])


def _header_and_body(
    name: str, rows: list[_Row], expected: Collection[str]
) -> tuple[list[str], list[_Row]]:
    """Whatever stands above the table is passed over. The header is empty if there is none."""
    length = Counter(len(row.cells) for row in reversed(rows)).most_common(1)[0][0]
    usual = np.median([row.filled for row in rows])
    # A small number is a column's place, and may well be among the values.
    wanted = {name_key(own) for own in expected if not _is_place(own, length)}
    full = [n for n, row in enumerate(rows) if row.filled > min(usual / 2, length - 1)]
    full = [n for n in full if len(rows[n].cells) >= length - (length > 2)] or [0]
    words = {name for name in wanted if not _NUMBER.fullmatch(name)}
    looked_for = {n: wanted if n == full[0] else words for n in full[:30]}
    named = (n for n in looked_for if looked_for[n].intersection(map(name_key, rows[n].cells)))
    start, by_place = next(named, None), len(expected) > 1 and not wanted
    if start is None and not _is_header(rows[full[0]].cells, rows[full[0] + 1 :], by_place):
        start = full[0]
        while start and _is_example(rows[start - 1], rows[start:]):
            start -= 1
        header, body = [], rows[start:]
    else:
        start = full[0] if start is None else start
        header, body = rows[start].cells, rows[start + 1 :]
    check_size(name, len(body), length)
    if len(header) == length - 1 > 1 and all(row.reach == length for row in body):
        header = ["", *header]  # R writes no name above its row names
    for row in (row for row in body if row.reach > (len(header) or length)):
        raise InputError(
            f"Line {row.after + 1} of {name} has {row.reach} cells, and the table has "
            f"{counted(len(header) or length, 'column')}. Put quotes around a cell that holds the "
            "separator."
        )
    return header, body


def _is_example(row: _Row, below: list[_Row]) -> bool:
    """Whether a row of few cells has what the columns below it have, as a title does not."""
    head = itertools.zip_longest(*(own.cells for own in below), fillvalue="")
    return any(
        _NUMBER.fullmatch(cell) if _are_numbers(column) else cell in column
        for cell, column in zip(row.cells, head, strict=False)
        if cell
    )


def _is_place(name: str, columns: int) -> bool:
    return bool(re.fullmatch("-?[0-9]{1,6}", name)) and abs(int(name)) <= columns + 1


def _is_header(first: list[str], body: list[_Row], by_place: bool) -> bool:
    """Whether the first row is unlike those below it: in every cell, if no header is expected."""
    if [cell for cell in first if cell] == [*map(str, range(sum(map(bool, first))))]:
        return len(first) > 2  # as pandas numbers columns
    if all(row.cells == first for row in body):
        return not any(map(_NUMBER.fullmatch, first))
    unlike = 0
    below = itertools.zip_longest(*(row.cells for row in body if row.cells != first), fillvalue="")
    for cell, column in zip(first, below, strict=False):
        if cell.lower() in cells.MISSING:
            continue
        are_numbers = _are_numbers(column)
        if cell in column or (are_numbers and _NUMBER.fullmatch(cell)):
            if by_place:
                return False
            unlike -= 1
        elif are_numbers:
            unlike += 3  # one word may be a dirty cell
        elif 2 * len(set(column)) <= len(column):
            unlike += 1
    return unlike >= 0


def _are_numbers(texts: Iterable[str]) -> bool:
    filled = [text for text in itertools.islice(texts, 100) if text.lower() not in cells.MISSING]
    return sum(bool(_NUMBER.fullmatch(text)) for text in filled) > 0.6 * len(filled)


def _columns(
    file: IO[str], delimiter: str, width: int, texts: dict[int, str], decimal: str | None
) -> list[pd.Series]:
    """Read in chunks, each of which is kept in its narrowest type."""
    chunks = pd.read_csv(
        file,
        sep=r"\s+" if delimiter == " " else delimiter,
        header=None,
        names=range(width),
        # Asked for categories, pandas would make 7 of 007.
        dtype={place: object if kind == "category" else kind for place, kind in texts.items()},
        keep_default_na=False,
        na_values={place: [""] if place in texts else _NATIVE_BLANKS for place in range(width)},
        decimal="\x1f" if decimal == cells.EITHER_MARK else decimal or ".",  # neither is parsed
        skipinitialspace=True,
        low_memory=False,
        chunksize=max(1, _CHUNK_CELLS // width),
    )
    pieces: list[list[pd.Series]] = [[] for _ in range(width)]
    for chunk in chunks:
        if not isinstance(chunk.index, pd.RangeIndex):  # pandas makes an index of surplus cells
            raise ValueError("some line has more cells than the table has columns")
        for place, piece in chunk.items():
            pieces[place].append(_narrowest(piece, texts.get(place) == "category"))
    return [_joined(pieces.pop(0), decimal) for _ in range(width)]


def _narrowest(piece: pd.Series, is_category: bool) -> pd.Series:
    if not is_category:
        return pd.to_numeric(piece, downcast="integer") if piece.dtype == int else piece.copy()
    places, texts = pd.factorize(piece.to_numpy())
    if places.min(initial=0) < 0 or not all(map(_AS_WRITTEN.fullmatch, texts)):
        return pd.Series(pd.Categorical.from_codes(places, pd.Index(texts, "string")))
    return pd.Series(pd.to_numeric(texts.astype(int), downcast="integer")[places])


def _after(file: IO[str], lines: int) -> IO[str]:
    for _ in range(lines):
        file.readline()
    return file


def _joined(pieces: list[pd.Series], decimal: str | None) -> pd.Series:
    if all(map(cells.is_numeric, pieces)) or all(own.dtype == "string" for own in pieces):
        return pd.concat(pieces, ignore_index=True)

    def as_names(piece: pd.Series) -> pd.Categorical:
        places, values = pd.factorize(piece)
        if cells.is_numeric(piece):  # as it stood in the file
            values = [written(own).replace(".", decimal or ".") for own in values.tolist()]
        return pd.Categorical.from_codes(places, pd.Index(values).astype("string"))

    return pd.Series(pd.api.types.union_categoricals([*map(as_names, pieces)]))


def _asides(columns: list[pd.Series], numeric: set[int], header: list[str]) -> np.ndarray:
    """Rows that are no examples: units, repeated headers, rules, remarks, and a final total."""

    def where(column: pd.Series, pattern: str) -> np.ndarray:
        if cells.is_numeric(column):
            return np.zeros(len(column), bool)
        return column.str.contains(pattern, na=False).to_numpy(bool)

    missing = "(?i)^ *(?:" + "|".join(map(re.escape, cells.MISSING)) + ") *$"
    words, filled = np.zeros((2, len(columns[0])), np.int16)
    for place, column in enumerate(columns):
        filled += column.notna().to_numpy()
        if place in numeric and not cells.is_numeric(column):
            words += where(column, "^[^0-9]*[A-Za-z][^0-9]*$") & ~where(column, missing)
    found = np.zeros(len(filled), bool)
    if header:
        same = (where(c, f"^{re.escape(n)}$") for c, n in zip(columns, header, strict=False) if n)
        found |= np.logical_and.reduce([*itertools.islice(same, 20)])
    if (rules := where(columns[0], _RULE)).any():
        found |= rules & (sum(where(column, _RULE) for column in columns) == filled)
    if (wordy := (words >= max(2, 0.75 * len(numeric))) & ~found).any():
        # Units stand right below a header, and share no cell with the examples.
        before = np.maximum.accumulate(np.where(wordy, -1, np.arange(len(wordy), dtype=np.int32)))
        rows = np.flatnonzero(wordy & ((before < 0) | found[before]))
        is_example = np.zeros(len(rows), bool)
        for column in columns:
            own = column.iloc[rows]
            if cells.is_numeric(column):
                is_example |= own.notna().to_numpy()
            else:
                recurs = own.isin(column.drop(rows).dropna().unique()).to_numpy(bool)
                is_example |= (recurs & ~where(own, missing)) | where(own, r"^[-+]?[0-9.,]+$")
        found[rows[~is_example]] = True
    alone = (filled == 1) & columns[0].notna().to_numpy() & (len(columns) > 2)
    found |= alone & where(columns[0], "^(?:#|```)")
    for row in np.flatnonzero(filled)[::-1][:10]:
        first = next(column for column in columns if pd.notna(column[row]))
        text = str(first[row]).strip()
        is_total = _SUMMARY.fullmatch(text) and (first == first[row]).sum() == 1
        # A total has no category, as an example that is called Mean or Sum would.
        is_total = is_total and not any(
            (own == own[row]).sum() > 1 and str(own[row]).strip().lower() not in cells.MISSING
            for place, own in enumerate(columns)
            if place not in numeric and pd.notna(own[row])
        )
        if not (is_total or found[row] or (alone[row] and " " in text)):
            break
        found[row] = True
    return found
