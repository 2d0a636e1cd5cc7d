"""`Data`: which examples a study uses, and how they are prepared and split."""

import dataclasses
import hashlib
import itertools
import os
import re
import unicodedata
from collections.abc import Iterable, Mapping
from numbers import Integral, Real
from pathlib import Path
from typing import TYPE_CHECKING, Any, Self, cast

import numpy as np
from numpy.typing import ArrayLike

from regulax.config.forms import Printable
from regulax.data import scratch
from regulax.data.given_folds import GivenFolds
from regulax.errors import InputError

if TYPE_CHECKING:
    import pandas as pd

_CHOICES = {
    "task": ("classification", "regression"),
    "fit": ("stretch", "crop", "pad"),
    "color": ("grey", "rgb", "bands"),
    "copies": ("separate", "keep"),
}
_MAX_SIDE, _MAX_FOLDS, _MAX_BINS = 4096, 1000, 256


@dataclasses.dataclass(frozen=True)
class Arrays:
    """Arrays in memory, under the keys of an npz file, compared by content."""

    name: str
    digest: str
    members: Mapping[str, np.ndarray] = dataclasses.field(compare=False)

    @classmethod
    def of(cls, name: str, given: Mapping[str, ArrayLike | None]) -> Self:
        members = {key: _snapshot(key, value) for key, value in given.items() if value is not None}
        digest = hashlib.sha256()
        for key, array in members.items():
            digest.update(f"{key} {array.dtype} {array.shape}".encode())
            digest.update(array.reshape(-1).view(np.uint8).data)
        return cls(name, digest.hexdigest(), members)

    def __repr__(self) -> str:
        return f"<arrays {self.name!r}>"


@dataclasses.dataclass(frozen=True)
class Frame:
    """A copy of a pandas frame, compared by content."""

    digest: str
    frame: Any = dataclasses.field(compare=False)
    name = "table"

    @classmethod
    def of(cls, frame: Any) -> Self:
        from pandas.util import hash_pandas_object

        from regulax.data.table import with_index

        frame = with_index(frame)
        digest = hashlib.sha256(repr([*map(str, frame.dtypes), *frame.columns]).encode())
        for _, column in frame.items():
            cells = column.astype("string") if column.dtype == object else column
            digest.update(hash_pandas_object(cells, index=False).to_numpy().data)
        return cls(digest.hexdigest(), frame.copy())

    def __repr__(self) -> str:
        return f"<frame of {len(self.frame):,} rows>"


@dataclasses.dataclass(frozen=True, repr=False)
class Data(Printable):
    """A source of labelled examples. Nothing is read until it is loaded.

    Attributes:
        source: A path, a URL on gs:// or s3://, a pandas frame, a name under `$REGULAX_DATA`,
            `digits`, `moons`, `circles` or `tfds:NAME`.
        target: The column to predict, of a table or of a labels file beside images.
        test: A second such table or file, to test on.
        drop: Columns that are not to be used.
        task: "classification" or "regression". None goes by the target.
        bins: Into how many pieces a table's numbers are cut. 1 only standardizes them, and None
            goes by the number of rows.
        image_size: A side, or (height, width). None keeps the size that all images share.
        fit: How another shape is brought to that size: "stretch", "crop" or "pad".
        color: "grey", "rgb", or "bands" to read a fourth channel as data and not as transparency.
            None gives grey if every image is grey.
        classes: The names of the classes to keep. None keeps all.
        groups: What a split keeps together: a regular expression on a file's path in the folder,
            a column, a key of an npz file, or a feature of a TFDS data set.
        copies: "separate" finds near copies, and lets no copy flatter a score. "keep" uses the
            data's own splits whole, as a published protocol does.
        validation: The fraction held out per seed. None takes the data's own validation split,
            or else a fifth.
        folds: How many parts the data is dealt into, of which each is the test set of one
            replicate. 0 makes one split. Or the folds themselves: for each, (train, test) or
            (train, validation, test), as lists of row numbers or of paths.
        per_class: Examples per class, training plus validation. None uses all.
        label_noise: The fraction of training and validation labels changed to another class.
    """

    source: "str | os.PathLike[str] | pd.DataFrame | Arrays | Frame"
    _: dataclasses.KW_ONLY
    target: str | None = None
    test: "str | os.PathLike[str] | pd.DataFrame | Frame | None" = None
    drop: Iterable[str] | None = None
    task: str | None = None
    bins: int | None = None
    image_size: int | tuple[int, int] | None = None
    fit: str = "stretch"
    color: str | None = None
    classes: Iterable[str | int] | None = None
    groups: str | None = None
    copies: str = "separate"
    validation: float | None = None
    folds: "int | Iterable[Any] | GivenFolds" = 0
    per_class: int | None = None
    label_noise: float = 0.0
    _by_position = ("source",)

    def __post_init__(self) -> None:
        # One spelling per meaning, so that equal data compares, hashes and prints as equal.
        for field in dataclasses.fields(self):
            value = getattr(self, field.name)
            if value is not None or field.default is not None:
                object.__setattr__(self, field.name, _checked(field.name, value))
        if self.validation == 1:
            raise InputError("validation must be below 1, to leave something to train on.")
        if self.per_class == 1 and self.validation != 0:
            raise InputError("per_class counts training plus validation, so 1 needs validation=0.")

    @classmethod
    def from_arrays(
        cls,
        x: ArrayLike,
        y: ArrayLike,
        *,
        x_test: ArrayLike | None = None,
        y_test: ArrayLike | None = None,
        x_validation: ArrayLike | None = None,
        y_validation: ArrayLike | None = None,
        groups: ArrayLike | None = None,
        groups_test: ArrayLike | None = None,
        groups_validation: ArrayLike | None = None,
        name: str = "arrays",
        **options: Any,
    ) -> Self:
        """Images or feature vectors in memory. They are copied: later edits change nothing.

        Args:
            x: Rows of features, or images with their channels first, last or left out.
            y: A label per row: integers, strings or one-hot rows; or numbers, for a regression.
            x_test, y_test: A test split. Without one, a fifth of `x` is held out.
            x_validation, y_validation: A validation split. Without one, each seed draws its own.
            groups: A value per row of `x`, such as its patient. No split parts equal values.
            groups_test, groups_validation: The same for the rows of those splits.
            name: What reports and folders call the data.
            **options: Other fields of `Data`.
        """
        if groups is None and not (groups_test is None and groups_validation is None):
            raise InputError("groups_test and groups_validation need groups, for the rows of x.")
        given = {
            "x": x,
            "y": y,
            "groups": groups,
            "x_validation": x_validation,
            "y_validation": y_validation,
            "groups_validation": groups_validation,
            "x_test": x_test,
            "y_test": y_test,
            "groups_test": groups_test,
        }
        return cls(Arrays.of(name, given), groups=None if groups is None else "groups", **options)

    @property
    def name(self) -> str:
        """A short name that is fit for a folder."""
        if isinstance(self.source, Arrays | Frame):
            name = self.source.name
        elif str(self.source).startswith("tfds:"):
            name = str(self.source).removeprefix("tfds:")
        else:
            path = Path(self.source)
            name = (path.resolve() if path.name in ("", "..") else path).name
        name = re.sub(
            r"(?i)\.(npz|csv|tsv|parquet|data|txt)(\.gz)?$", "", unicodedata.normalize("NFC", name)
        )
        return re.sub(r"[^\w.-]+", "_", name).strip("._")[:60] or "data"

    @property
    def size(self) -> tuple[int, int] | None:
        """`image_size` as (height, width)."""
        side = self.image_size
        return (side, side) if isinstance(side, int) else side

    @property
    def fold_count(self) -> int:
        return len(self.folds) if isinstance(self.folds, GivenFolds) else cast(int, self.folds)

    @property
    def class_names(self) -> tuple[str, ...] | None:
        return None if self.classes is None else tuple(map(str, self.classes))

    @property
    def reading(self) -> tuple[object, ...]:
        """The options that say which examples the source holds, with which labels."""
        return self.target, self.drop, self.task, self.classes, self.groups

    @property
    def loading_key(self) -> tuple[object, ...]:
        """Equal for data that differs only in how it is split."""
        preparation = (self.size, self.fit, self.color)
        return (self.source, self.test, *preparation, *self.reading, self.copies)


def _checked(field: str, value: Any) -> Any:
    """The value of a field of `Data`, in its one spelling."""

    def require(holds: object, expected: str) -> None:
        if not holds:
            raise InputError(f"{field} must {expected}, not {value!r}.")

    match field:
        case "source" | "test":
            value = os.fspath(value) if isinstance(value, os.PathLike) else value
            value = Frame.of(value) if hasattr(value, "iloc") and value.ndim == 2 else value
            if not (isinstance(value, str | Arrays | Frame) and value):
                raise InputError(
                    f"The data's {field} must be a path, a name or a pandas frame; for arrays use "
                    "Data.from_arrays."
                )
        case "target":
            require(isinstance(value, str | Integral), "be the name of a column")
            return str(value)
        case "drop":
            names = [value] if isinstance(value, str | Integral) else value
            require(isinstance(names, Iterable), "be a list of columns")
            return tuple(sorted({str(name) for name in names})) or None
        case "bins":
            require(_count(field, value) <= _MAX_BINS, f"be at most {_MAX_BINS}")
            return int(value)
        case "groups" if not (isinstance(value, str) and value):
            raise InputError(
                "groups must be a regular expression, a column or a key; for an array of groups "
                "use Data.from_arrays."
            )
        case "fit" | "color" | "copies" | "task":
            value = str(value).lower().replace("gray", "grey") if field == "color" else value
            require(value in _CHOICES[field], f"be one of {', '.join(_CHOICES[field])}")
            return str(value)
        case "image_size":
            sides = value if isinstance(value, tuple | list) else (value, value)
            require(len(sides) == 2, "be one side or (height, width)")
            height, width = (_count(field, side) for side in sides)
            require(max(height, width) <= _MAX_SIDE, f"be at most {_MAX_SIDE}")
            return height if height == width else (height, width)
        case "classes":
            is_list = isinstance(value, Iterable) and not isinstance(value, str)
            require(is_list, "be a list of names")
            value = sorted({unicodedata.normalize("NFC", str(name)) for name in value})
            require(len(value) >= 2, "name at least two classes")
            return tuple(value)
        case "folds" if isinstance(value, GivenFolds | Iterable) and not isinstance(value, str):
            if not isinstance(value, GivenFolds):
                value = GivenFolds.of(itertools.islice(value, _MAX_FOLDS + 1))
            require(2 <= len(value) <= _MAX_FOLDS, f"list 2 to {_MAX_FOLDS:,} folds")
        case "folds":
            in_range = isinstance(value, Integral) and 2 <= int(value) <= _MAX_FOLDS
            require(value == 0 or in_range, f"be 0, or from 2 to {_MAX_FOLDS:,}")
            return int(value)
        case "per_class":
            return _count(field, value)
        case "validation" | "label_noise":
            is_number = isinstance(value, Real) and not isinstance(value, bool)
            require(is_number and 0 <= float(value) <= 1, "be a fraction from 0 to 1")
            return float(value)
    return value


def _count(field: str, value: object) -> int:
    if isinstance(value, bool) or not isinstance(value, Integral) or int(value) < 1:
        raise InputError(f"{field} must be a whole number of at least 1, not {value!r}.")
    return int(value)


def _snapshot(key: str, value: ArrayLike) -> np.ndarray:
    try:
        array = np.asarray(value)
    except ValueError:
        raise InputError(f"The rows of {key} differ in shape; give them all one shape.") from None
    if array.dtype.kind in "OT":  # pandas gives strings, and columns of mixed types, as objects
        kinds = set(map(type, array.flat))
        are_strings = all(issubclass(kind, str) for kind in kinds)
        if not are_strings and not all(issubclass(kind, Real | np.bool_) for kind in kinds):
            raise InputError(
                f"{key} must be a dense array of all numbers or all strings, with no value "
                f"missing, but holds {', '.join(sorted({kind.__name__ for kind in kinds}))}."
            )
        array = np.array(array.tolist(), str if are_strings else None)
    copy = scratch.empty(array.shape, array.dtype)
    copy[...] = array
    copy.flags.writeable = False
    return copy
