"""Read files or arrays to classify, exactly as the training data was read."""

import logging
import os
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from regulax.data.dataset import white_of
from regulax.data.examples import USUAL_LEVELS
from regulax.data.features import repaired
from regulax.data.images import prepare
from regulax.data.readers.arrays import examples_of
from regulax.data.readers.listing import images_among, list_folder
from regulax.data.resizing import with_depth
from regulax.errors import InputError
from regulax.wording import listed, printable


def read_images(
    paths: Iterable[str | os.PathLike[str]], preprocessing: Mapping[str, Any]
) -> tuple[list[Path], np.ndarray]:
    """The files, with folders expanded in name order, and an array like `Dataset.inputs`."""
    if len(preprocessing["shape"]) != 3:
        raise InputError("This model was trained on feature vectors, so it cannot take images.")
    height, width, channels = preprocessing["shape"]
    if channels not in (1, 3, 4) or tuple(preprocessing["levels"] or (0, 1)) not in USUAL_LEVELS:
        raise InputError(
            "This model was trained on arrays whose channels or values no image file can hold."
        )
    files = [file for path in paths for file in _expand(Path(path))]
    if not files:
        raise InputError("Name at least one image or folder.")
    names = [str(file) for file in files]
    dtype, deep = np.dtype(preprocessing["dtype"]), preprocessing.get("white", 65535)
    size, fit = (height, width), preprocessing["fit"]
    rows = prepare([*names], names, size, fit, channels, deep_white=deep).rows
    return files, np.stack([with_depth(row, dtype, deep) for row in rows])


def read_arrays(x: ArrayLike, preprocessing: Mapping[str, Any]) -> np.ndarray:
    """A batch of examples as an array like `Dataset.inputs`."""
    batch, shape = examples_of("x", np.asarray(x)), tuple(preprocessing["shape"])
    channels = {batch.shape[-1], shape[-1]}
    convertible = len(channels) == 1 or (len(shape) == 3 and channels == {1, 3})
    if not len(batch) or batch.ndim != len(shape) + 1 or not convertible:
        raise InputError(f"x must be a batch of examples of shape {shape}, not {np.shape(x)}.")
    if len(shape) == 1:
        return repaired(batch, preprocessing.get("repairs", ()))
    dtype, deep = np.dtype(preprocessing["dtype"]), preprocessing.get("white", 65535)
    pixels = with_depth(_in_unit_range(batch, preprocessing["levels"], deep), dtype, deep)
    places = [f"x[{row}]" for row in range(len(pixels))]
    size, fit = (shape[0], shape[1]), preprocessing["fit"]
    return np.stack([*prepare(pixels, places, size, fit, shape[2], deep_white=deep).rows])


def _in_unit_range(images: np.ndarray, levels: Any, deep_white: int) -> np.ndarray:
    """On the training data's scale: a few new images say too little about their own."""
    if levels is None or (images.dtype == np.uint8 and tuple(levels) in USUAL_LEVELS):
        levels = (0, white_of(images.dtype) if images.dtype in (np.uint8, np.uint16) else 1)
    low, high = levels
    peak = float(images.max())
    divided = high > 1 and images.dtype.kind == "f" and 0 < peak <= 1
    if (low, high) in USUAL_LEVELS and (divided or peak > high or images.min() < 0):
        raise InputError(f"Pixels must range from 0 to {high}, and these reach {peak:g}.")
    high = deep_white if (low, high) == (0, 65535) else high
    return ((images.astype(np.float64) - low) / (high - low or 1)).astype(np.float32)


def _expand(path: Path) -> list[Path]:
    if not path.is_dir():
        return [path]
    images, others = images_among(list_folder(path))
    if not images:
        raise InputError(f"There are no images in {path}.")
    if others:
        names = listed(map(printable, others))
        logging.getLogger("regulax").warning("These files in %s are no images: %s.", path, names)
    return [path / name for name in images]
