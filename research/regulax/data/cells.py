"""What the cells of a column say, however they are typed: names, numbers or dates.

Text is interpreted once for each distinct spelling, so a long column costs little.
"""

import re
import warnings

import numpy as np
import pandas as pd

from regulax.errors import InputError
from regulax.wording import written

# These never name anything. The others may, as "none" does among diagnoses.
BLANKS = ("", "na", "n/a", "n.a", "nan", "null", "?", "#n/a", "<na>", "nat", "\\n")
MISSING = (*BLANKS, "none", "nil", "missing", "-", "--", "---", "\N{EN DASH}", "\N{EM DASH}")

# In place of a decimal mark, where even the point in 1.250 may separate thousands.
EITHER_MARK = ""

_CURRENCIES = "$€£¥₹"
_DIGITS = r"[+-]?[.,]?[0-9](?:[0-9.,'’ ]*[0-9])?[.,]?(?:e[+-]?[0-9]+)?"  # noqa: RUF001
_UNIT = "[a-z%°μ][a-z%°/.]*"
_MONTH = "(?:jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec)[a-z]*"
_NUMERIC_DAY = r"([0-9]{1,2})([./-])([0-9]{1,2})[./-](?:[0-9]{4}|[0-9]{2})(?:$|[ ,t])"
_DAY = (
    rf"[0-9]{{4}}[./-][0-9]{{1,2}}[./-][0-9]{{1,2}}|[0-9]{{4}}-(?:0[1-9]|1[0-2])$|{_NUMERIC_DAY}"
    rf"|(?:[a-z]+,? )?(?:[0-9]{{1,2}}[ .-]+{_MONTH}|{_MONTH}\.? [0-9]{{1,2}})[ ,.-]+[0-9]{{2}}"
)
_CASED_CODES = 5
_LEAST_GAP = 5  # years without a date, which show where a century's worth begins


def spellings(cells: pd.Series) -> tuple[np.ndarray, pd.Series]:
    """(each cell's place among the texts, the texts without stray spaces). The last is empty."""
    places, values = pd.factorize(cells)
    if is_numeric(cells):
        texts = pd.Series([*map(written, values.tolist()), ""], dtype="string")
        return places, texts
    texts = pd.concat([pd.Series(values).astype("string"), pd.Series([""], dtype="string")])
    texts = texts.reset_index(drop=True).str.normalize("NFKC")
    return places, texts.str.replace(r"\s+", " ", regex=True).str.strip()


def is_numeric(cells: pd.Series) -> bool:
    return cells.dtype.kind in "iuf"


def keys(texts: pd.Series, missing: tuple[str, ...] = MISSING, cased: bool = False) -> pd.Series:
    """Equal for texts that name the same thing, and empty for those that name nothing."""
    found = (texts if cased else texts.str.lower()).str.removesuffix(".")
    whole = r"^0*([0-9]+)(?:[.,]0)?$"  # a spreadsheet drops zeros before, and pandas adds one after
    found = found.str.replace(whole, r"\1", regex=True)
    return found.mask(found.str.lower().isin(missing), "")


def is_cased(texts: pd.Series) -> bool:
    """Whether letter case tells names apart, as among the letters of an alphabet."""
    short = texts[texts.str.len().between(1, 2)].drop_duplicates()
    return bool(short.str.lower().duplicated().sum() >= _CASED_CODES)


def numbers(cells: pd.Series, decimal: str | None) -> tuple[np.ndarray, np.ndarray]:
    """(the numbers or NaN, where a cell holds something else). `decimal` settles "1,234"."""
    if is_numeric(cells):
        values = cells.to_numpy(float, na_value=np.nan, copy=True)
        strays = np.isinf(values)
        values[strays] = np.nan
        return values, strays
    places, texts = spellings(cells)
    by_mark = _readings(texts)
    counts = {mark: np.isfinite(values).sum() for mark, values in by_mark.items()}
    disputed = np.flatnonzero(abs(by_mark["."] - by_mark[","]) > 0)
    if not decimal and len(disputed) and counts["."] == counts[","]:
        text = texts[disputed[0]]
        if "," in text or decimal == EITHER_MARK:
            raise InputError(
                f"Column {cells.name!r} has {text}, whose {'comma' if ',' in text else 'point'} "
                "could mark decimals or thousands. Write its numbers with a decimal point and no "
                "other separator, in a file with commas between its cells."
            )
    values = by_mark[max(counts, key=lambda mark: (counts[mark], mark == (decimal or ".")))]
    return values[places], (np.isnan(values) & (keys(texts) != "").to_numpy(bool))[places]


def decimal_mark(columns: list[pd.Series]) -> str | None:
    """The one that columns of numbers give away, if they do and agree."""
    marks = set()
    for cells in (cells for cells in columns if not is_numeric(cells)):
        texts = spellings(cells)[1]
        counts = {mark: np.isfinite(values).sum() for mark, values in _readings(texts).items()}
        low, high = sorted(counts, key=counts.__getitem__)
        if counts[high] > max(counts[low], 0.8 * (keys(texts) != "").sum()):
            marks.add(high)
    return marks.pop() if len(marks) == 1 else None


def units(cells: pd.Series) -> list[str]:
    """What stands with its numbers, such as "kg", "$" or nothing. Several make no one scale."""
    return [""] if is_numeric(cells) else _without_unit(spellings(cells)[1])[1]


def _without_unit(texts: pd.Series) -> tuple[pd.Series, list[str]]:
    """(the texts, less a unit if all their numbers have the same one; the units)."""
    texts = texts.str.lower().str.replace("\N{MINUS SIGN}", "-")
    bare = texts.str.replace(f" ?[{_CURRENCIES}] ?", "", regex=True)
    bare = bare.str.replace(r"^\((.+)\)$", r"-\1", regex=True)  # as accountants write a loss
    bare = bare.str.replace(r"^([0-9.,]+)-$", r"-\1", regex=True)
    is_number = bare.str.fullmatch(f"{_DIGITS} ?(?:{_UNIT})?")
    signs = [s for s in _CURRENCIES if (is_number & texts.str.contains(s, regex=False)).any()]
    is_number &= ~bare.str.fullmatch("[0.,]+")  # zero is the same in any unit
    ends = bare[is_number].str.replace(f"^{_DIGITS} ?", "", regex=True).unique()
    found = [sign + end for sign in signs or [""] for end in sorted(ends) or [""]]
    if len(ends) == 1 and ends[0]:
        bare = bare.str.replace(f" ?{re.escape(ends[0])}$", "", regex=True)
    return bare if len(signs) < 2 else texts, found


def _readings(texts: pd.Series) -> dict[str, np.ndarray]:
    """The numbers under each decimal mark."""
    texts = _without_unit(texts)[0]
    found = {}
    for mark, between in ((".", "[, '’]"), (",", "[. '’]")):  # noqa: RUF001
        whole = f"[0-9]*|[1-9][0-9]{{0,2}}(?:{between}[0-9]{{2,3}})*{between}[0-9]{{3}}"
        fits = texts.str.fullmatch(f"[+-]?(?:{whole})(?:[{mark}][0-9]*)?(?:e[+-]?[0-9]+)?")
        plain = texts.where(fits).str.replace(between, "", regex=True).str.replace(mark, ".")
        values = pd.to_numeric(plain, errors="coerce").to_numpy(float, na_value=np.nan)
        found[mark] = np.where(np.isfinite(values), values, np.nan)
    return found


def are_dates(cells: pd.Series) -> bool:
    if cells.dtype.kind == "M" or is_numeric(cells):
        return cells.dtype.kind == "M"
    texts = spellings(cells.dropna()[:1000])[1]
    texts = texts[keys(texts) != ""]
    if not len(texts) or texts.str.lower().str.match(f"(?:{_DAY})").mean() < 0.8:
        return False
    return not (_are_seasons(texts) or _are_versions(texts))


def _are_seasons(texts: pd.Series) -> bool:
    """As in 2011-12, where the second number is always the next year."""
    parts = texts.str.extract("^([0-9]{4})-([0-9]{2})$").dropna().astype(int)
    return 2 * len(parts) > len(texts) and bool(((parts[0] + 1) % 100 == parts[1]).all())


def _are_versions(texts: pd.Series) -> bool:
    """As in 1.2.10. Dates of that form have a leading zero somewhere, or days past the 12th."""
    parts = texts.str.extract(r"^([0-9]{1,2})\.([0-9]{1,2})\.([0-9]{1,2})$").dropna()
    if 2 * len(parts) <= len(texts) or texts.str.contains(r"(?:^|\.)0[0-9]").any():
        return False
    day, month = parts[0].astype(int), parts[1].astype(int)
    are_days = day.between(1, 31) & month.between(1, 12) & (parts[2].str.len() == 2)
    return not (day.max() > 12 and are_days.mean() >= 0.95)


def day_comes_first(cells: pd.Series, otherwise: bool | None = None) -> bool | None:
    """In dates such as 13/02/2024. None if there are none of that form."""
    if cells.dtype.kind == "M":
        return None
    texts = spellings(cells)[1].str.lower()
    days = texts[texts.str.match(_NUMERIC_DAY)].str.replace(r"[ ,t].*", "", regex=True)
    parts = days.drop_duplicates().str.extract(_NUMERIC_DAY)
    if parts.empty:
        return None
    first, second = (parts[place].astype(int).max() > 12 for place in (0, 2))
    if first != second:
        return bool(first)
    if not first and (otherwise is not None or (parts[1] == ".").all()):
        return otherwise is not False
    fault = "mixes both orders of" if first else f"has {days.iloc[0]}, and no date that tells"
    raise InputError(
        f"Column {cells.name!r} {fault} day {'and' if first else 'from'} month. Write its dates as "
        "2024-12-31, or leave it out with --drop."
    )


def dates(
    cells: pd.Series, day_first: bool | None, year: int | None = None
) -> tuple[pd.DatetimeIndex, int | None]:
    """(the dates, in UTC if they have a time zone; `year`). What is no date is missing.

    A year of two digits is the one nearest to `year`, by default the middle of the column's years.
    """
    if cells.dtype.kind == "M":
        typed = pd.DatetimeIndex(pd.to_datetime(cells, utc=True))
        return typed, year or _middle_year(typed)
    places, texts = spellings(cells)
    texts = texts.where(texts.str.lower().str.match(f"(?:{_DAY})"))
    found = pd.Series(pd.NaT, texts.index, "datetime64[us, UTC]")
    for form in ("ISO8601", None, "mixed"):  # from the quickest to the most forgiving
        left = texts[found.isna() & texts.notna()]
        with warnings.catch_warnings(action="ignore", category=UserWarning):
            how = {"dayfirst": bool(day_first) and form != "ISO8601", "errors": "coerce"}
            found[left.index] = pd.to_datetime(left, format=form, utc=True, **how).dt.as_unit("us")
    is_short = found.notna() & ~texts.str.contains("^[^:]*[0-9]{4}", na=True).astype(bool)
    year = year or _middle_year(pd.DatetimeIndex(found[~is_short]))
    if is_short.any():
        years = found[is_short].dt.year
        year = year or _middle_of_short(years, cells.name)
        shifts = (year - years + 50) // 100 * 100
        for shift in set(shifts.tolist()) - {0}:
            rows = shifts.index[shifts == shift]
            found[rows] = found[rows] + pd.DateOffset(years=shift)
    return pd.DatetimeIndex(found)[places], year


def _middle_year(dates: pd.DatetimeIndex) -> int | None:
    """Of the days that occur, so that a code such as 9999-12-31 does not move it."""
    days = dates.dropna().unique()
    return int(np.median(days.year)) if len(days) else None


def _middle_of_short(years: pd.Series, name: object) -> int:
    """Of the shortest span that holds years with these last digits, and ends by 2049."""
    ends = np.unique(years % 100)
    gaps = np.diff(ends, append=ends[0] + 100)
    if gaps.max() < _LEAST_GAP:
        raise InputError(
            f"Column {name!r} has years of two digits that could be in either century. Write its "
            "dates as 2024-12-31, or leave it out with --drop."
        )
    last = 1950 + (ends[gaps.argmax()] - 50) % 100
    return int(last - (100 - gaps.max()) // 2)
