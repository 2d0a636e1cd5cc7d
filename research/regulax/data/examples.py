"""What every reader returns: examples as the source holds them, and how large they may be."""

import dataclasses
import os
import re
import shlex
import unicodedata
from collections import Counter
from collections.abc import Callable, Iterable, Sequence
from typing import Any, BinaryIO, Self

import numpy as np

from regulax.data import scratch
from regulax.errors import InputError
from regulax.wording import counted, listed, printable

TRAIN, VALIDATION, TEST = range(3)
SPLIT_NAMES = ("train", "validation", "test")
MAX_BYTES = 16 * 2**30

# A path, or a function that opens the encoded bytes.
ImageFile = str | Callable[[], BinaryIO]


@dataclasses.dataclass(frozen=True)
class Column:
    """One feature of a table, which is stored as a float. A date gives several."""

    name: str
    kind: str  # "number", "category" or "date"
    part: str = ""  # of a date
    place: int = 0  # of its column in the training table
    day_first: bool | None = None  # in dates such as 01/02/2024
    year: int | None = None  # a year of two digits is in the century that is nearest to it
    unit: str = ""  # that stood with its numbers
    offset: float = 0.0  # is subtracted where float32 would round the values together
    categories: Sequence[str] = ()  # a cell is stored as its place among them
    cased: bool = False  # whether letter case tells them apart
    distinct: int = 0
    missing: int = 0
    # These are fitted to a replicate's training rows, which also cuts down the categories.
    inputs: int = 0
    edges: Sequence[float] = ()
    median: float = 0.0


@dataclasses.dataclass(frozen=True)
class Examples:
    inputs: np.ndarray | list[ImageFile]  # (n, features), (n, h, w, c), or images yet to decode
    labels: np.ndarray  # indices into `classes` or, if there are none, numbers
    classes: tuple[str, ...]
    origins: np.ndarray  # TRAIN, VALIDATION or TEST
    # Where a user finds each example: "train/cat/1.png", "x_test[7]". A table has bytes.
    places: Sequence[str]
    groups: Sequence[str | None] | np.ndarray | None = None
    skipped: dict[str, str] = dataclasses.field(default_factory=dict)  # path -> reason
    # The values mapped to black and white, for arrays of images.
    levels: tuple[float, float] | None = None
    notes: tuple[str, ...] = ()
    target: str | None = None  # the column that the labels are from
    # For a table: the features, the kind of every column, and its layout if it has no header.
    columns: tuple[Column, ...] = ()
    kinds: dict[str, str] = dataclasses.field(default_factory=dict)
    layout: dict[str, int] = dataclasses.field(default_factory=dict)

    def of_classes(self, wanted: Sequence[str] | None) -> Self:
        """Only the wanted classes, or all that have examples, numbered from 0 and checked."""
        present = [self.classes[label] for label in np.unique(self.labels)]
        if unknown := sorted(set(wanted or ()) - set(present)):
            raise InputError(
                f"The data has no class {listed(unknown)}. It has {listed(present, 40)}."
            )
        if wanted is None:
            self._check_labelled(present)
        classes = tuple(present if wanted is None else filter(set(wanted).__contains__, present))
        # Numbers are in numeric order whatever the route; other names keep the source's order.
        if _all_numbers(classes):
            classes = class_order(classes)
        numbers = {name: number for number, name in enumerate(classes)}
        labels = np.array([numbers.get(name, -1) for name in self.classes], np.int32)[self.labels]
        chosen = dataclasses.replace(self, labels=labels, classes=classes)
        if (labels < 0).any():
            chosen = chosen.take(np.flatnonzero(labels >= 0))
        chosen._check_classes()
        return chosen

    def place(self, row: int) -> str:
        return printable(os.fsdecode(self.places[row]))

    def take(self, rows: np.ndarray) -> Self:
        def some(items: Any) -> Any:
            is_array = isinstance(items, np.ndarray)
            return scratch.taken(items, rows) if is_array else [items[i] for i in rows]

        names = ["inputs", "labels", "origins", "places"] + ["groups"] * (self.groups is not None)
        return dataclasses.replace(self, **{name: some(getattr(self, name)) for name in names})

    def _check_labelled(self, present: list[str]) -> None:
        """A code for "no label" would be learned as a class, and only its owner can tell."""
        codes = [
            name for name in present if re.fullmatch(r"(?i)|\?|nan?|n/a|null|unlabell?ed", name)
        ]
        counts = Counter(dict(zip(self.classes, np.bincount(self.labels).tolist(), strict=False)))
        if _all_numbers(present) and len(present) > 2:
            low, *middle, high = numbers = sorted(present, key=int)
            is_sign = numbers == ["-1", "0", "1"] and 2 * counts[low] <= counts.total()
            codes += [low] * (int(low) < 0 and middle[0] in ("0", "1") and not is_sign)
            codes += [high] * (
                high in ("99", "255", "999", "9999") and 2 * int(middle[-1]) < int(high)
            )
        if codes and len(present) > 2:
            others = [name for name in present if name != codes[0]]
            option = "--classes=" + shlex.quote(",".join(others))
            raise InputError(
                f"The label {codes[0]!r}, on {counted(counts[codes[0]], 'example')}, often means "
                f"that there is none. {option} leaves them out. If it is a class, name it too."
            )

    def _check_classes(self) -> None:
        trained = self.labels[self.origins == TRAIN]
        if not len(trained):
            raise InputError("The data has no training examples.")
        for origin in (TEST, VALIDATION):
            strays = np.flatnonzero((self.origins == origin) & ~np.isin(self.labels, trained))
            if len(strays):
                names = [self.classes[label] for label in np.unique(self.labels[strays])]
                raise InputError(
                    f"The {SPLIT_NAMES[origin]} split has {counted(len(names), 'class', 'classes')}"
                    f" that training lacks: {listed(names)} (such as {self.place(strays[0])}). "
                    "Check the spelling, or choose the others with classes."
                )
        if len(self.classes) < 2:
            raise InputError(
                f"The data has a single class, {self.classes[0]} (such as {self.place(0)}); "
                "classification needs at least two."
            )


def check_bytes(size: int, what: str, advice: str = "Use fewer or smaller examples.") -> None:
    """Refuses data that is read as a whole, such as a table, before it fills the memory."""
    if size > MAX_BYTES:
        raise InputError(
            f"{what} would take {size / 2**30:,.1f} GiB, past the limit of "
            f"{MAX_BYTES / 2**30:g} GiB. {advice}"
        )


def strata_of(labels: np.ndarray) -> np.ndarray:
    """What a split balances, and a mean may weigh by: the classes or, among quantities, nothing."""
    return np.zeros(len(labels), np.int32) if labels.dtype.kind == "f" else labels


def strata_named(classes: Sequence[str], strata: Iterable[int]) -> str:
    return f"class {listed(classes[label] for label in strata)}" if classes else "the data"


def number_classes(names: Sequence[str]) -> tuple[np.ndarray, tuple[str, ...]]:
    """(labels, classes) for a class name per example."""
    # macOS decomposes accents in file names, and other systems do not.
    composed = {name: unicodedata.normalize("NFC", name) for name in set(names)}
    classes = class_order(list(set(composed.values())))
    numbers = {name: number for number, name in enumerate(classes)}
    return np.array([numbers[composed[name]] for name in names], np.int32), classes


def class_order(names: Sequence[str]) -> tuple[str, ...]:
    return tuple(sorted(sorted(names), key=int) if _all_numbers(names) else sorted(names))


def _all_numbers(names: Sequence[str]) -> bool:
    return all(re.fullmatch(r"-?[0-9]+", name) for name in names)
