"""Which columns of a table are features, of what kind, and their cells as one array of floats.

Nothing here looks at a target. What is fitted to training rows is in `encoding.py`.
"""

import dataclasses
import re
from collections.abc import Iterable, Sequence
from typing import Any

import numpy as np
import pandas as pd

from regulax.data import cells
from regulax.data.examples import Column, check_bytes
from regulax.data.features import needs_centring
from regulax.data.table import Table, name_key
from regulax.errors import InputError
from regulax.wording import counted, listed

UNKNOWN = -1  # a category that is not in the list
_MOSTLY, _MANY = 0.9, 10
_FEW_WORDS = 3  # such as "unknown" or "<0.1", which may fill any share of a column of numbers
_ENOUGH_ROWS = 20  # to take a column of different values for an identifier
_SAMPLE, _SURE = 2000, 100_000
_ID_NAME = re.compile(r"(?i:(^|[\W_])(id|uuid|guid)$|^(id[\W_]|index$|unnamed: ))|[a-z](Id|ID)$")
_TIME_NAME = re.compile(r"(?i)^(t|x|year|month|week|day|time|age|step|epoch)s?$")
_LARGEST = 1e30  # float32 holds differences of such numbers
_DATE_PARTS = {
    "days since 1970": lambda dates: (dates - pd.Timestamp(0, tz="UTC")) / pd.Timedelta(days=1),
    "month": lambda dates: dates.month,
    "weekday": lambda dates: dates.day_of_week,
    "hour": lambda dates: dates.hour + dates.minute / 60,
}


def survey(table: Table, names: Iterable[str]) -> tuple[list[Column], dict[str, str]]:
    """(the features, in the order of their names; the other columns, each with what it holds)."""
    features, others, places = [], {}, {name: n for n, name in enumerate(table.columns)}
    for name in sorted(names, key=lambda name: (name_key(name), name)):
        found = _features_of(table.columns[name], table.decimal)
        if isinstance(found, str):
            others[name] = found
        else:
            features += [dataclasses.replace(own, place=places[name]) for own in found]
    return features, {name: others[name] for name in table.columns if name in others}


def _features_of(column: pd.Series, decimal: str | None) -> list[Column] | str:
    name = str(column.name)
    if cells.are_dates(column):
        first = cells.day_comes_first(column)
        dates, year = cells.dates(column, first)
        date = Column(name, "date", day_first=first, year=year)
        parts = (
            _measured(dataclasses.replace(date, part=part), np.asarray(of(dates), float))
            for part, of in _DATE_PARTS.items()
        )
        return [part for part in parts if part.distinct > 1] or "constant"
    if (values := as_numbers(column, decimal)) is None:
        found = _categories_of(column)
        return "mixed units" if found == "identifier" and mixed_units(column) else found
    number = _measured(Column(name, "number", unit=cells.units(column)[0]), values)
    known = values[np.isfinite(values)]
    if number.distinct < 2 and not (number.distinct and number.missing):
        return "constant" if number.distinct else "empty"
    if not (known % 1).any():
        if _ID_NAME.search(name):
            return _categories_of(column)
        # Measurements that lay so close together would seldom be all different, and in order.
        counts_rows = _ENOUGH_ROWS <= len(values) == number.distinct > np.ptp(known) / 2
        is_sorted = (known[1:] > known[:-1]).all() or (known[1:] < known[:-1]).all()
        if counts_rows and is_sorted and not _TIME_NAME.match(name):
            return "identifier"
    return [number]


def as_numbers(column: pd.Series, decimal: str | None) -> np.ndarray | None:
    """The numbers of a column that holds some, and otherwise few cells or few different words."""
    if not cells.is_numeric(column):
        sample = column.dropna()
        sample = sample[:: len(sample) // _SAMPLE + 1].drop_duplicates()
        values, strays = cells.numbers(sample, decimal or ".")
        if strays.sum() > np.isfinite(values).sum():
            return None
    values, strays = cells.numbers(column, decimal)
    if not strays.any() or cells.is_numeric(column):
        return values
    known = values[np.isfinite(values)]
    distinct = len(np.unique(known))
    if len(known) >= _MOSTLY * (len(known) + strays.sum()):
        return values if strays.sum() == 1 or distinct >= _MANY else None
    words = column[strays]
    is_few = words.nunique() <= max(_FEW_WORDS, (1 - _MOSTLY) * distinct)
    # Numbers in another unit are no words, and so many must not go missing.
    return values if is_few and distinct >= _MANY and len(cells.units(column)) == 1 else None


def mixed_units(column: pd.Series) -> list[str]:
    """The units of a column of amounts, if it has a few. Codes such as 3fa end in many ways."""
    sample = column[:_SAMPLE].dropna().astype("string")
    are_amounts = sample.str.fullmatch(r"\W*[0-9][0-9., ]*[^0-9]*").sum() > _MOSTLY * len(sample)
    return units if are_amounts and 1 < len(units := cells.units(sample)) <= _MANY else []


def _measured(column: Column, values: np.ndarray) -> Column:
    distinct = np.unique(values[np.isfinite(values)])
    offset = float(np.median(distinct)) if len(distinct) and needs_centring(distinct) else 0.0
    missing = int(np.isnan(values).sum())
    return dataclasses.replace(column, offset=offset, distinct=len(distinct), missing=missing)


def _categories_of(column: pd.Series) -> list[Column] | str:
    name, filled = str(column.name), int(column.count())
    is_id = bool(_ID_NAME.search(name))
    # Before any work on its texts, and without counting a million of them.
    is_unique = filled > _SURE and column.dropna()[:_SURE].is_unique
    if is_unique or column.nunique() > max(filled / 2, 0 if is_id else _MANY):
        words = column.dropna()[:_SAMPLE].astype("string").str.count(r"\s+\S") + 1
        return "free text" if words.mean() >= 3 else "identifier"
    places, texts = cells.spellings(column)
    keys = cells.keys(texts, cased=(cased := cells.is_cased(texts)))
    missing, names = int((keys == "").to_numpy(bool)[places].sum()), sorted(set(keys) - {""})
    if len(names) + bool(missing) < 2:
        return "constant" if names else "empty"
    about: dict[str, Any] = {"distinct": len(names), "missing": missing, "cased": cased}
    return [Column(name, "category", categories=tuple(names), **about)]


def has_id_name(column: Column) -> bool:
    return bool(_ID_NAME.search(column.name))


def matrix(table: Table, features: Sequence[Column]) -> tuple[np.ndarray, list[str]]:
    """(a float for each row and feature, notes). A category is its place in the feature's list."""
    found = {name: table.find(name) for name in dict.fromkeys(own.name for own in features)}
    if lacking := [name for name, own in found.items() if own is None]:
        header = "" if table.has_header else " It has no header."
        raise InputError(
            f"{table.name} lacks {counted(len(lacking), 'column')}: {listed(lacking)}.{header} "
            f"It has {listed(table.columns)}."
        )
    check_bytes(4 * len(table) * len(features), table.name, "Use fewer rows or columns.")
    rows, notes = np.empty((len(table), len(features)), np.float32), {}
    for place, feature in enumerate(features):
        column = table.columns[found[feature.name] or ""]
        values, strays = _values(column, feature, table.decimal)
        rows[:, place] = (values - feature.offset).clip(-_LARGEST, _LARGEST) + 0.0  # and no -0.0
        if count := int(strays.sum()):
            where = f"{counted(count, 'cell')} of column {feature.name!r} in {table.name}"
            such = f"such as {str(column[strays.argmax()])[:40]!r}"
            if feature.kind == "category":
                notes[feature.name] = f"No known category is in {where}, {such}."
            elif count > 1 and column[strays].nunique() > np.isfinite(values).sum():
                raise InputError(f"Expected a {feature.kind} in {where}, {such}.")
            else:
                notes[feature.name] = f"Taken as missing, being no {feature.kind}: {where}, {such}."
    rows[np.isnan(rows)] = np.nan  # in one bit pattern, for equal rows to hash alike
    return rows, [*notes.values()]


def _values(
    column: pd.Series, feature: Column, decimal: str | None
) -> tuple[np.ndarray, np.ndarray]:
    """(the feature's values, where a cell is not of its kind)."""
    if feature.kind == "number":
        units = cells.units(column)
        if len(units) == 1 and units[0] not in ("", feature.unit):
            raise InputError(
                f"The numbers of column {feature.name!r} have the unit {units[0]!r}, and in the "
                f"training table they have {repr(feature.unit) if feature.unit else 'none'}."
            )
        return cells.numbers(column, decimal)
    if feature.kind == "date":
        first = cells.day_comes_first(column, feature.day_first)
        dates = cells.dates(column, first, feature.year)[0]
        strays = np.asarray(dates.isna())
        if strays.any():
            places, texts = cells.spellings(column[strays])
            strays[strays] = (cells.keys(texts) != "").to_numpy(bool)[places]
        return np.asarray(_DATE_PARTS[feature.part](dates), float), strays
    places, texts = cells.spellings(column)
    keys = cells.keys(texts, cased=feature.cased)
    codes = np.where(keys == "", np.nan, pd.Index(feature.categories, "string").get_indexer(keys))
    return codes[places], (codes == UNKNOWN)[places]
