"""Read images to classify, exactly as the training images were read."""

import os
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Any

import numpy as np

from regulax.data.decoding import is_image_name
from regulax.data.images import prepare
from regulax.data.readers.listing import list_folder
from regulax.data.resizing import with_depth
from regulax.errors import InputError


def read_images(
    paths: Iterable[str | os.PathLike[str]], preprocessing: Mapping[str, Any]
) -> tuple[list[Path], np.ndarray]:
    """The files, with folders expanded in name order, and an array like `Dataset.inputs`."""
    if len(preprocessing["shape"]) != 3:
        raise InputError("This model was trained on feature vectors, so it cannot take images.")
    height, width, channels = preprocessing["shape"]
    if channels not in (1, 3) or preprocessing["levels"]:
        raise InputError(
            "This model was trained on arrays whose channels or values no image file can hold."
        )
    files = [file for path in paths for file in _expand(Path(path))]
    if not files:
        raise InputError("Name at least one image or folder.")
    names = [str(file) for file in files]
    rows = prepare([*names], names, (height, width), preprocessing["fit"], channels).rows
    dtype = np.dtype(preprocessing["dtype"])
    return files, np.stack([with_depth(row, dtype) for row in rows])


def _expand(path: Path) -> list[Path]:
    if not path.is_dir():
        return [path]
    files = [path / name for name in list_folder(path).files if is_image_name(name)]
    if not files:
        raise InputError(f"There are no images in {path}.")
    return files
