"""`Data`: which examples a study uses, and how they are prepared and split."""

import dataclasses
import hashlib
import os
import re
import unicodedata
from collections.abc import Iterable, Mapping
from numbers import Integral, Real
from pathlib import Path
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike

from regulax.data.examples import check_bytes
from regulax.errors import InputError

FITS = ("stretch", "crop", "pad")
COLORS = ("grey", "rgb", "bands")
COPIES = ("separate", "keep")
MAX_SIDE, MAX_FOLDS = 4096, 1000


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


@dataclasses.dataclass(frozen=True, repr=False)
class Data:
    """A source of labelled examples. Nothing is read until it is loaded.

    Attributes:
        source: A path, a name under `$REGULAX_DATA`, `digits`, `moons`, `circles` or `tfds:NAME`.
        image_size: A side, or (height, width). None keeps the size that all images share.
        fit: How another shape is brought to that size: "stretch", "crop" or "pad".
        color: "grey", "rgb", or "bands" to read a fourth channel as data and not as transparency.
            None gives grey if every image is grey.
        classes: The names of the classes to keep. None keeps all.
        groups: What a split keeps together: a regular expression on a file's path in the folder,
            a key of an npz file, or a feature of a TFDS data set.
        copies: "separate" finds near copies, and lets no copy flatter a score. "keep" uses the
            data's own splits whole, as a published protocol does.
        validation: The fraction held out per seed. None takes the data's own validation split,
            or else a fifth.
        folds: How many parts the data is dealt into, of which each is the test set of one
            replicate. 0 makes one split.
        per_class: Examples per class, training plus validation. None uses all.
        label_noise: The fraction of training and validation labels changed to another class.
    """

    source: str | os.PathLike[str] | Arrays
    _: dataclasses.KW_ONLY
    image_size: int | tuple[int, int] | None = None
    fit: str = "stretch"
    color: str | None = None
    classes: Iterable[str | int] | None = None
    groups: str | None = None
    copies: str = "separate"
    validation: float | None = None
    folds: int = 0
    per_class: int | None = None
    label_noise: float = 0.0

    def __post_init__(self) -> None:
        share = self.validation
        # One spelling per meaning, so that equal data compares, hashes and prints as equal.
        checked = {
            "source": _source(self.source),
            "image_size": _image_size(self.image_size),
            "fit": _choice("fit", self.fit, FITS),
            "color": _color(self.color),
            "classes": _classes(self.classes),
            "groups": _groups(self.groups),
            "copies": _choice("copies", self.copies, COPIES),
            "validation": None if share is None else _fraction("validation", share),
            "folds": _folds(self.folds),
            "per_class": None if self.per_class is None else _count("per_class", self.per_class),
            "label_noise": _fraction("label_noise", self.label_noise),
        }
        for field, value in checked.items():
            object.__setattr__(self, field, value)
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
        """Images or feature vectors in memory. They are copied: later edits change nothing."""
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
        if isinstance(self.source, Arrays):
            name = self.source.name
        elif str(self.source).startswith("tfds:"):
            name = str(self.source).removeprefix("tfds:")
        else:
            path = Path(self.source)
            name = (path.resolve() if path.name in ("", "..") else path).name
        name = re.sub(r"(?i)\.npz$", "", unicodedata.normalize("NFC", name))
        return re.sub(r"[^\w.-]+", "_", name).strip("._")[:60] or "data"

    @property
    def size(self) -> tuple[int, int] | None:
        """`image_size` as (height, width)."""
        side = self.image_size
        return (side, side) if isinstance(side, int) else side

    @property
    def loading_key(self) -> tuple[object, ...]:
        """Equal for data that differs only in how it is split."""
        return (
            self.source,
            self.size,
            self.fit,
            self.color,
            self.classes,
            self.groups,
            self.copies,
        )

    def __repr__(self) -> str:
        options = [
            f"{field.name}={getattr(self, field.name)!r}"
            for field in dataclasses.fields(self)[1:]
            if getattr(self, field.name) != field.default
        ]
        return f"Data({', '.join([repr(self.source), *options])})"


def _snapshot(key: str, value: ArrayLike) -> np.ndarray:
    try:
        array = np.asarray(value)
    except ValueError:
        raise InputError(f"The rows of {key} differ in shape; give them all one shape.") from None
    check_bytes(array.nbytes, key)
    if array.dtype.kind in "OT":
        array = _without_objects(key, array)
    array = np.array(array, order="C")
    array.flags.writeable = False
    return array


def _without_objects(key: str, array: np.ndarray) -> np.ndarray:
    """pandas hands over strings, and columns of mixed types, as Python objects."""
    if all(isinstance(item, str) for item in array.flat):
        return np.array(array.tolist(), str)
    if all(isinstance(item, Real | np.bool_) for item in array.flat):
        return np.array(array.tolist())
    kinds = ", ".join(sorted({type(item).__name__ for item in array.flat}))
    raise InputError(
        f"{key} must be a dense array of all numbers or all strings, with no value missing, "
        f"but holds {kinds}."
    )


def _source(source: object) -> str | Arrays:
    if isinstance(source, os.PathLike):
        source = os.fspath(source)
    if isinstance(source, str | Arrays) and source:
        return source
    raise InputError("The data's source must be a path or a name; for arrays use Data.from_arrays.")


def _image_size(size: object) -> int | tuple[int, int] | None:
    if size is None:
        return None
    sides = size if isinstance(size, tuple | list) else (size, size)
    if len(sides) != 2:
        raise InputError(f"image_size must be one side or (height, width), not {size!r}.")
    height, width = (_count("image_size", side) for side in sides)
    if max(height, width) > MAX_SIDE:
        raise InputError(f"image_size must be at most {MAX_SIDE}, not {size!r}.")
    return height if height == width else (height, width)


def _color(color: object) -> str | None:
    if color is None:
        return None
    return _choice("color", str(color).lower().replace("gray", "grey"), COLORS)


def _classes(classes: object) -> tuple[str, ...] | None:
    if classes is None:
        return None
    if isinstance(classes, str) or not isinstance(classes, Iterable):
        raise InputError(f"classes must be a list of names, not {classes!r}.")
    names = tuple(sorted({unicodedata.normalize("NFC", str(name)) for name in classes}))
    if len(names) < 2:
        raise InputError(f"classes must name at least two classes, not {list(names)}.")
    return names


def _groups(groups: object) -> str | None:
    if groups is None or (isinstance(groups, str) and groups):
        return groups
    raise InputError(
        "groups must be a regular expression or a key; for an array of groups use Data.from_arrays."
    )


def _choice(field: str, value: object, choices: tuple[str, ...]) -> str:
    if value not in choices:
        raise InputError(f"{field} must be one of {', '.join(choices)}, not {value!r}.")
    return str(value)


def _count(field: str, value: object) -> int:
    if isinstance(value, bool) or not isinstance(value, Integral) or int(value) < 1:
        raise InputError(f"{field} must be a whole number of at least 1, not {value!r}.")
    return int(value)


def _folds(folds: object) -> int:
    if folds != 0 and not (isinstance(folds, Integral) and 2 <= int(folds) <= MAX_FOLDS):
        raise InputError(f"folds must be 0, or from 2 to {MAX_FOLDS:,}, not {folds!r}.")
    return int(folds)


def _fraction(field: str, value: object) -> float:
    if isinstance(value, bool) or not isinstance(value, Real) or not 0 <= float(value) <= 1:
        raise InputError(f"{field} must be a fraction from 0 to 1, not {value!r}.")
    return float(value)
