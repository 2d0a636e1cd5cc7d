"""What the cells of a column say, however they are typed: names, numbers or dates.

Text is interpreted once for each distinct spelling, so a long column costs little.
"""

import warnings

import numpy as np
import pandas as pd

from regulax.errors import InputError
from regulax.wording import written

# These never name anything. The others may, as "none" does among diagnoses.
BLANKS = ("", "na", "n/a", "n.a", "nan", "null", "?", "#n/a", "<na>", "nat", "\\n")
MISSING = (*BLANKS, "none", "nil", "missing", "-", "--", "---", "\N{EN DASH}", "\N{EM DASH}")

_CURRENCY = "[$€£¥₹]"
_UNIT = r" ?[a-z%°μ][a-z%°/.]*$"
_MONTH = "(?:jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec)[a-z]*"
_NUMERIC_DAY = r"([0-9]{1,2})([./-])([0-9]{1,2})[./-](?:[0-9]{4}|[0-9]{2})(?:$|[ ,t])"
_DAY = (
    rf"[0-9]{{4}}[./-][0-9]{{1,2}}[./-][0-9]{{1,2}}|[0-9]{{4}}-(?:0[1-9]|1[0-2])$|{_NUMERIC_DAY}"
    rf"|(?:[a-z]+,? )?(?:[0-9]{{1,2}}[ .-]+{_MONTH}|{_MONTH}\.? [0-9]{{1,2}})[ ,.-]+[0-9]{{2}}"
)
_CASED_CODES = 5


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
    if decimal is None and len(disputed) and counts["."] == counts[","]:
        text = texts[disputed[0]]
        if "," in text:
            raise InputError(
                f"Column {cells.name!r} has {text}, whose comma could mark decimals or thousands. "
                "Write its numbers with a decimal point, and no other separator."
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


def _readings(texts: pd.Series) -> dict[str, np.ndarray]:
    """The numbers under each decimal mark, without a currency or a unit that most have."""
    texts = texts.str.lower().str.replace("\N{MINUS SIGN}", "-")
    texts = texts.str.replace(f" ?{_CURRENCY} ?", "", regex=True)
    texts = texts.str.replace(r"^\((.+)\)$", r"-\1", regex=True)  # as accountants write a loss
    texts = texts.str.replace(r"^([0-9.,]+)-$", r"-\1", regex=True)
    begun = texts[texts.str.match(r"[+-]?[.,]?[0-9]")][:1000]
    units = begun.str.extract(f"[0-9]({_UNIT})")[0].value_counts()
    if len(units) == 1 and 2 * units.iloc[0] > len(begun):
        texts = texts.str.removesuffix(units.index[0])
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
    return bool(len(texts) and texts.str.lower().str.match(f"(?:{_DAY})").mean() >= 0.8)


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


def dates(cells: pd.Series, day_first: bool | None) -> pd.DatetimeIndex:
    """In UTC, if they have a time zone. What is no date is missing."""
    if cells.dtype.kind == "M":
        return pd.DatetimeIndex(pd.to_datetime(cells, utc=True))
    places, texts = spellings(cells)
    texts = texts.where(texts.str.lower().str.match(f"(?:{_DAY})"))
    found = pd.Series(pd.NaT, texts.index, "datetime64[us, UTC]")
    for form in ("ISO8601", None, "mixed"):  # from the quickest to the most forgiving
        left = texts[found.isna() & texts.notna()]
        with warnings.catch_warnings(action="ignore", category=UserWarning):
            how = {"dayfirst": bool(day_first) and form != "ISO8601", "errors": "coerce"}
            found[left.index] = pd.to_datetime(left, format=form, utc=True, **how).dt.as_unit("us")
    return pd.DatetimeIndex(found)[places]
