"""The many ways to save inputs and labels in an array, each brought to one form."""

from collections.abc import Iterator

import numpy as np

from regulax.data.examples import check_bytes
from regulax.errors import InputError
from regulax.wording import counted, listed

_MAX_CHANNELS = 16
_CHUNK_VALUES = 2**20


def examples_of(key: str, x: np.ndarray) -> np.ndarray:
    """(n, features) or (n, height, width, channels), of finite numbers."""
    if x.dtype.kind not in "buif":
        raise InputError(f"{key} must hold real numbers, not {x.dtype}.")
    if not 1 <= x.ndim <= 4 or 0 in x.shape[1:]:
        raise InputError(f"{key} must hold feature vectors or images, but has shape {x.shape}.")
    if x.dtype.kind == "f" and len(x):
        _check_finite(key, x)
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


def _check_finite(key: str, x: np.ndarray) -> None:
    largest = np.finfo(np.float32).max
    good = [(abs(chunk) <= largest).reshape(len(chunk), -1).all(axis=1) for chunk in _chunks(x)]
    if len(bad := np.flatnonzero(~np.concatenate(good))):
        raise InputError(
            f"{key} has NaN or infinite values (as float32) in {counted(len(bad), 'row')}: "
            f"{listed(bad)}."
        )


def standard_inputs(
    x: np.ndarray, fitted: np.ndarray
) -> tuple[np.ndarray, tuple[float, float] | None]:
    """Features as they are; images as an image file would hold them, or else as floats in [0, 1].

    Also returns the values that were black and white. On no usual scale, they are the extremes of
    the `fitted` rows.
    """
    if x.ndim == 2:
        return x, None
    low, high = float(x.min()), float(x.max())
    if x.dtype == np.uint8:
        return x, (0, 255)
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


def _chunks(x: np.ndarray) -> Iterator[np.ndarray]:
    step = max(1, _CHUNK_VALUES // x[0].size)
    return (x[start : start + step] for start in range(0, len(x), step))


def _is_whole(x: np.ndarray, factor: int, tolerance: float) -> bool:
    products = (chunk.astype(np.float64) * factor for chunk in _chunks(x))
    return x.dtype.kind != "f" or all(abs(p - np.rint(p)).max() <= tolerance for p in products)


def _as_whole(x: np.ndarray, factor: int, dtype: type) -> np.ndarray:
    result: np.ndarray = np.empty(x.shape, dtype)
    for target, chunk in zip(_chunks(result), _chunks(x), strict=True):
        target[...] = np.rint(chunk.astype(np.float32) * factor)
    return result


def as_float(x: np.ndarray, low: float = 0, span: float = 1) -> np.ndarray:
    check_bytes(4 * x.size, "The inputs, as float32,")
    result = np.empty(x.shape, np.float32)
    for target, chunk in zip(_chunks(result), _chunks(x), strict=True):
        target[...] = (chunk.astype(np.float64) - low) / span
    result += 0  # turns -0.0 into 0.0, or equal rows would not be found to be copies
    return result


def class_names(key: str, y: np.ndarray) -> list[str]:
    """A name per row, from integers, strings, a column of either, or one-hot rows."""
    if y.ndim == 2:
        y = y[:, 0] if y.shape[1] == 1 else _from_one_hot(key, y)
    if y.ndim != 1 or y.dtype.kind not in "buifUS":
        raise InputError(
            f"{key} must hold an integer or a string per example, not {y.dtype} of shape {y.shape}."
        )
    if y.dtype.kind == "S":
        return [name.decode(errors="backslashreplace") for name in y.tolist()]
    if y.dtype.kind == "U":
        return y.tolist()
    if y.dtype.kind == "f" and len(bad := np.flatnonzero(~np.isfinite(y) | (y != np.rint(y)))):
        raise InputError(
            f"{key} must hold whole numbers or strings, but row {bad[0]} is {y[bad[0]]}."
        )
    return [str(int(number)) for number in y.tolist()]


def _from_one_hot(key: str, y: np.ndarray) -> np.ndarray:
    bad = np.flatnonzero(((y == 1).sum(axis=1) != 1) | ((y == 0).sum(axis=1) != y.shape[1] - 1))
    if len(bad):
        raise InputError(
            f"{key} has shape {y.shape}, but row {bad[0]} is not one-hot. "
            "Each example needs exactly one class."
        )
    return y.argmax(axis=1)
