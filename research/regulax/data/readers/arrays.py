"""Named arrays, from memory or from an npz file, to examples."""

from collections.abc import Iterable, Mapping

import numpy as np

from regulax.data.examples import TEST, TRAIN, VALIDATION, Examples, check_bytes, number_classes
from regulax.data.readers.values import class_names, examples_of, standard_inputs
from regulax.errors import InputError
from regulax.wording import listed

_INPUT_WORDS = ("x", "images")
_LABEL_WORDS = ("y", "labels")
_SPLIT_WORDS = {
    TRAIN: ("train", "training", ""),
    VALIDATION: ("val", "valid", "validation", "dev"),
    TEST: ("test", "testing"),
}


def read(members: Mapping[str, np.ndarray], groups: str | None = None) -> Examples:
    inputs: dict[str, np.ndarray] = {}
    names: list[str] = []
    origins: list[int] = []
    group_names: list[str | None] = []
    for origin, (x_key, y_key) in _pairs(members).items():
        x, y = examples_of(x_key, members[x_key]), class_names(y_key, members[y_key])
        _check_lengths(x_key, len(x), y_key, len(y))
        inputs[x_key] = x
        names += y
        origins += [origin] * len(x)
        if groups is not None:
            group_names += _groups(members, groups, origin, x_key, len(x))

    places = [f"{key}[{row}]" for key, x in inputs.items() for row in range(len(x))]
    values, levels = standard_inputs(_joined(inputs), np.array(origins) != TEST)
    labels, classes = number_classes(names)
    return Examples(
        inputs=values,
        labels=labels,
        classes=classes,
        origins=np.array(origins, np.int8),
        places=places,
        groups=None if groups is None else group_names,
        levels=levels,
    )


def _pairs(members: Mapping[str, np.ndarray]) -> dict[int, tuple[str, str]]:
    """split -> (the key of its inputs, the key of its labels)."""
    pairs = {}
    for origin in _SPLIT_WORDS:
        x_key, y_key = _key(members, _INPUT_WORDS, origin), _key(members, _LABEL_WORDS, origin)
        if x_key and y_key:
            pairs[origin] = x_key, y_key
        elif x_key or y_key:
            lacking = "labels" if x_key else "inputs"
            raise InputError(f"{x_key or y_key} has no {lacking} among {listed(members)}.")
    if TRAIN not in pairs:
        raise InputError(
            "Expected arrays named x and y, x_train and y_train, or train_images and train_labels, "
            f"but found {listed(members) or 'none'}."
        )
    return pairs


def _key(keys: Iterable[str], words: tuple[str, ...], origin: int) -> str | None:
    """The one key that joins a word and a split's name, in either order and any letter case."""
    spellings = {
        spelling.lower().replace("_", "")
        for word in words
        for split in _SPLIT_WORDS[origin]
        for spelling in (word + split, split + word)
    }
    found = [key for key in keys if key.lower().replace("_", "") in spellings]
    if len(found) > 1:
        raise InputError(f"The arrays {listed(found)} name the same thing; keep one.")
    return found[0] if found else None


def _groups(
    members: Mapping[str, np.ndarray], word: str, origin: int, x_key: str, rows: int
) -> list[str | None]:
    # Given "groups_train", the other splits' groups are still to be found.
    for split in ("training", "train"):
        word = word.removesuffix(f"_{split}").removeprefix(f"{split}_")
    key = _key(members, (word,), origin)
    if key is None:
        if origin == TRAIN:
            raise InputError(f"groups={word!r} is none of the arrays: {listed(members)}.")
        return [None] * rows
    names = class_names(key, members[key])
    _check_lengths(x_key, rows, key, len(names))
    return [*names]


def _check_lengths(key: str, rows: int, other_key: str, other_rows: int) -> None:
    if rows != other_rows:
        raise InputError(f"{key} has {rows:,} rows, but {other_key} has {other_rows:,}.")


def _joined(inputs: dict[str, np.ndarray]) -> np.ndarray:
    filled = {key: x for key, x in inputs.items() if len(x)}
    if not filled:
        raise InputError(f"There are no examples in {listed(inputs)}.")
    if len({x.shape[1:] for x in filled.values()}) > 1:
        shapes = listed(f"{key} has {x.shape[1:]}" for key, x in filled.items())
        raise InputError(f"The splits' examples differ in shape: {shapes}.")
    check_bytes(sum(x.nbytes for x in filled.values()), listed(filled))
    first, *others = filled.values()
    if first.ndim == 4 and others:
        _check_scales(filled)
    return np.concatenate([first, *others]) if others else first


def _check_scales(images: dict[str, np.ndarray]) -> None:
    """One split divided by 255 and another not would score as chance, with no sign of why."""
    peaks = {key: float(x.max()) for key, x in images.items()}
    unit = [key for key, x in images.items() if x.dtype.kind == "f" and 0 < peaks[key] <= 1]
    if unit and max(peaks.values()) > 16:
        found = listed(f"{key} reaches {peak:g}" for key, peak in peaks.items())
        raise InputError(f"The splits' pixels are on different scales: {found}.")
