"""Named arrays to examples: the many ways to save inputs and labels, each brought to one form."""

from collections.abc import Iterable, Mapping

import numpy as np

from regulax.data import scratch
from regulax.data.examples import TEST, TRAIN, VALIDATION, Examples, number_classes
from regulax.data.scratch import chunks
from regulax.errors import InputError
from regulax.wording import counted, listed, written

_SPLIT_WORDS = {
    TRAIN: ("train", "training", ""),
    VALIDATION: ("val", "valid", "validation", "dev"),
    TEST: ("test", "testing"),
}
_MAX_CHANNELS = 16


def read(members: Mapping[str, np.ndarray], groups: str | None = None) -> Examples:
    """`groups` is the word that names the arrays of groups, as "x" names those of inputs."""
    inputs, labels, origins, group_names = {}, [], [], []
    for origin, (x_key, y_key) in _pairs(members).items():
        inputs[x_key] = x = examples_of(x_key, members[x_key])
        labels.append(_labels(y_key, members[y_key], x_key, len(x)))
        origins += [origin] * len(x)
        if groups is not None:
            group_names += _groups(members, groups, origin, x_key, len(x))

    values, levels = _joined(inputs), None
    if values.ndim == 4:
        values, levels = _as_pixels(values, np.array(origins) != TEST)
    if all(own.dtype.kind != "U" for own in labels):  # whether they are classes is decided later
        numbers, classes = np.concatenate([own for own in labels if len(own)]), tuple[str, ...]()
    else:
        numbers, classes = number_classes([name for own in labels for name in _names(own)])
    return Examples(
        values,
        numbers,
        classes,
        origins=np.array(origins, np.int8),
        places=[f"{key}[{row}]" for key, x in inputs.items() for row in range(len(x))],
        groups=None if groups is None else group_names,
        levels=levels,
    )


def input_keys(keys: list[str]) -> list[str]:
    """Those of each split's inputs, or else the only one."""
    found = [key for origin in _SPLIT_WORDS if (key := _key(keys, origin, "x", "images"))]
    if not found and len(keys) != 1:
        raise InputError(
            "Expected a single array, or inputs named like x, x_test or test_images, but found "
            f"{listed(keys) or 'none'}."
        )
    return found or keys


def examples_of(key: str, x: np.ndarray) -> np.ndarray:
    """(n, features) or (n, height, width, channels), of finite numbers."""
    if x.dtype.kind not in "buif":
        raise InputError(f"{key} must hold real numbers, not {x.dtype}.")
    if not 1 <= x.ndim <= 4 or 0 in x.shape[1:]:
        raise InputError(f"{key} must hold feature vectors or images, but has shape {x.shape}.")
    if x.dtype.kind == "f" and len(x):
        largest = np.finfo(np.float32).max
        good = [(abs(chunk) <= largest).reshape(len(chunk), -1).all(axis=1) for chunk in chunks(x)]
        if len(bad := np.flatnonzero(~np.concatenate(good))):
            rows = f"{counted(len(bad), 'row')}: {listed(bad)}"
            raise InputError(f"{key} has NaN or infinite values (as float32) in {rows}.")
    if x.ndim in (1, 3):
        return x[..., None]
    if x.ndim == 2 or x.shape[3] in (1, 3):
        return x
    if x.shape[1] in (1, 3) or x.shape[1] <= _MAX_CHANNELS < x.shape[3]:
        return np.moveaxis(x, 1, -1)  # as PyTorch has them
    if x.shape[3] > _MAX_CHANNELS:
        raise InputError(
            f"{key} has shape {x.shape}: volumes, or images of more than {_MAX_CHANNELS} channels, "
            "are not supported."
        )
    return x


def as_float(x: np.ndarray, low: float = 0, span: float = 1) -> np.ndarray:
    # Adding 0 turns -0.0 into 0.0, or equal rows would not be found to be copies.
    return scratch.mapped(lambda own: ((own.astype("f8") - low) / span).astype("f4") + 0, x, "f4")


def _pairs(members: Mapping[str, np.ndarray]) -> dict[int, tuple[str, str]]:
    """split -> (the key of its inputs, the key of its labels)."""
    pairs = {}
    for origin in _SPLIT_WORDS:
        x_key, y_key = _key(members, origin, "x", "images"), _key(members, origin, "y", "labels")
        if x_key and y_key:
            pairs[origin] = x_key, y_key
        elif x_key or y_key:
            lacking = "labels" if x_key else "inputs"
            raise InputError(f"{x_key or y_key} has no {lacking} among {listed(members)}.")
    if not pairs:
        raise InputError(
            "Expected arrays named x and y, x_train and y_train, or train_images and train_labels, "
            f"but found {listed(members) or 'none'}."
        )
    return pairs


def _key(keys: Iterable[str], origin: int, *words: str) -> str | None:
    """The one key that joins a word and a split's name, in either order and any letter case."""
    joins = (own for w in words for split in _SPLIT_WORDS[origin] for own in (w + split, split + w))
    spellings = {own.lower().replace("_", "") for own in joins}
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
    if (key := _key(members, origin, word)) is not None:
        return [*_names(_labels(key, members[key], x_key, rows))]
    if origin == TRAIN:
        raise InputError(f"groups={word!r} is none of the arrays: {listed(members)}.")
    return [None] * rows


def _labels(key: str, y: np.ndarray, x_key: str, rows: int) -> np.ndarray:
    """One per row of the inputs, from numbers, strings, a column of either, or one-hot rows."""
    if y.ndim == 2 and y.shape[1] == 1:
        y = y[:, 0]
    elif y.ndim == 2:
        one_hot = ((y == 1).sum(axis=1) == 1) & ((y == 0).sum(axis=1) == y.shape[1] - 1)
        if not one_hot.all():
            raise InputError(
                f"{key} has shape {y.shape}, but row {one_hot.argmin()} is not one-hot. "
                "Each example needs exactly one class, or one number."
            )
        y = y.argmax(axis=1)
    if y.ndim != 1 or y.dtype.kind not in "buifUS":
        raise InputError(
            f"{key} must hold a number or a string per example, not {y.dtype} of shape {y.shape}."
        )
    if y.dtype.kind == "f" and len(bad := np.flatnonzero(~np.isfinite(y))):
        raise InputError(f"{key} must hold finite numbers, but row {bad[0]} is {y[bad[0]]}.")
    if len(y) != rows:
        raise InputError(f"{x_key} has {rows:,} rows, but {key} has {len(y):,}.")
    if y.dtype.kind == "S":
        return np.array([name.decode(errors="backslashreplace") for name in y.tolist()], str)
    return y.astype({"b": int, "f": float}.get(y.dtype.kind, y.dtype))


def _names(labels: np.ndarray) -> list[str]:
    return labels.tolist() if labels.dtype.kind == "U" else [*map(written, labels.tolist())]


def _joined(inputs: dict[str, np.ndarray]) -> np.ndarray:
    filled = {key: x for key, x in inputs.items() if len(x)}
    if not filled:
        raise InputError(f"There are no examples in {listed(inputs)}.")
    if len({x.shape[1:] for x in filled.values()}) > 1:
        shapes = listed(f"{key} has {x.shape[1:]}" for key, x in filled.items())
        raise InputError(f"The splits' examples differ in shape: {shapes}.")
    first, *others = filled.values()
    if first.ndim == 4 and others:
        # One split divided by 255 and another not would score as chance, with no sign of why.
        peaks = {key: float(x.max()) for key, x in filled.items()}
        divided = any(x.dtype.kind == "f" and 0 < peaks[key] <= 1 for key, x in filled.items())
        if divided and max(peaks.values()) > 16:
            found = listed(f"{key} reaches {peak:g}" for key, peak in peaks.items())
            raise InputError(f"The splits' pixels are on different scales: {found}.")
    if not others:
        return first
    shape = sum(map(len, filled.values())), *first.shape[1:]
    return np.concatenate(
        [first, *others], out=scratch.empty(shape, np.result_type(first, *others))
    )


def _as_pixels(x: np.ndarray, fitted: np.ndarray) -> tuple[np.ndarray, tuple[float, float]]:
    """(images as a file would hold them or else as floats in [0, 1], the former black and white).

    On no usual scale, black and white are the extremes of the `fitted` rows.
    """
    if x.dtype == np.uint8:
        return x, (0, 255)
    low, high = float(x.min()), float(x.max())
    if low >= 0 and high <= 1:
        # Dividing by 255 before saving must not make it other data.
        tolerance = 0.07 if x.dtype == np.float16 else 1e-4
        whole = _is_whole(x, 255, tolerance)
        return (_as_whole(x, 255, np.uint8) if whole else as_float(x)), (0, 1)
    if low >= 0 and high <= 65535 and _is_whole(x, 1, 0):
        dtype, top = (np.uint8, 255) if high <= 255 else (np.uint16, 65535)
        return _as_whole(x, 1, dtype), (0, top)
    if low >= 0 and 2 < high <= 255:
        return as_float(x, 0, 255), (0, 255)
    if fitted.any():
        low = float(x.min(axis=(1, 2, 3))[fitted].min())
        high = float(x.max(axis=(1, 2, 3))[fitted].max())
    return as_float(x, low, high - low or 1), (low, high)


def _is_whole(x: np.ndarray, factor: int, tolerance: float) -> bool:
    products = (chunk.astype(np.float64) * factor for chunk in chunks(x))
    return x.dtype.kind != "f" or all(abs(p - np.rint(p)).max() <= tolerance for p in products)


def _as_whole(x: np.ndarray, factor: int, dtype: type) -> np.ndarray:
    return scratch.mapped(lambda own: np.rint(own.astype(np.float32) * factor), x, dtype)
