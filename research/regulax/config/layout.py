"""`Layout`: what the table for a paper shows."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

from regulax.errors import InputError, unknown

COSTS, RANK, _DIFFERENCE = ("time", "flops"), "rank", "difference"


class Column(NamedTuple):
    source: str  # a test set, a cost or the rank
    metric: str | None  # by default the study's
    is_difference: bool

    @classmethod
    def of(cls, text: str) -> "Column":
        source, *rest = text.split(":")
        metrics = rest[:-1] if (is_difference := rest[-1:] == [_DIFFERENCE]) else rest
        if len(metrics) > 1 or (rest and source in (*COSTS, RANK)):
            raise InputError(f"A column is like test, test:loss or test:difference, not {text!r}.")
        return cls(source, metrics[0] if metrics else None, is_difference)


@dataclass(frozen=True)
class Layout:
    """What `paper.tex` shows. All of its text is set as it is written, and none is LaTeX.

    Attributes:
        columns: Each is a test set (`"test"`, `"corrupted"` or one of yours), optionally with a
            metric and `difference` after colons, as in `"test:calibration_error:difference"`; or
            `"time"`, `"flops"` or `"rank"`. By default every test set, and the time.
        names: What to call arms, settings and columns.
        digits: The decimals of every score, or of some columns by name.
        caption: It comes before the sentences that explain the cells.
        label: For `\\ref`.
        wide: Whether settings stand side by side, and not one below another.
    """

    columns: Sequence[str] = ()
    names: Mapping[str, str] = field(default_factory=dict)
    digits: int | Mapping[str, int] | None = None
    caption: str = ""
    label: str = ""
    wide: bool = False

    def __post_init__(self) -> None:
        if isinstance(self.columns, str) or not isinstance(self.names, Mapping):
            raise InputError("A layout takes a list of columns, and a mapping of names.")
        texts = [*self.columns, *self.names, *self.names.values(), self.caption, self.label]
        if not all(isinstance(text, str) for text in texts):
            raise InputError("A layout's columns, names, caption and label must be text.")
        object.__setattr__(self, "columns", tuple(self.columns))
        digits = self.digits.values() if isinstance(self.digits, Mapping) else [self.digits or 0]
        if not all(type(own) is int and 0 <= own <= 12 for own in digits):
            raise InputError(f"A layout's digits must be from 0 to 12, not {self.digits!r}.")
        if not re.fullmatch(r"[A-Za-z0-9:._-]*", self.label):
            raise InputError(
                f"A label has only letters, digits and : . _ -, unlike {self.label!r}."
            )
        for column in self.columns:
            Column.of(column)

    def digits_of(self, column: str) -> int | None:
        return self.digits.get(column) if isinstance(self.digits, Mapping) else self.digits

    def check(self, tests: Sequence[str], metrics: Sequence[str], others: Sequence[str]) -> None:
        """Refuse what a study with those test sets, metrics, arms and settings does not have."""
        sources = dict.fromkeys(["test", *COSTS, RANK, *sorted(tests, key=lambda n: "/" in n)])
        for source, metric, _ in map(Column.of, self.columns):
            if source not in sources:
                raise unknown("test set or column", source, sources)
            if metric not in (None, *metrics):
                raise unknown("metric", metric, dict.fromkeys(metrics))
        known = dict.fromkeys([*others, "recipe", "mean", *self.columns, *sources])
        for name in [*self.names, *(self.digits if isinstance(self.digits, Mapping) else ())]:
            if name not in known and ":" not in name:
                raise unknown("arm, setting or column", name, known)
