"""An .npz file. Only the arrays in use are read, and none is ever unpickled."""

import dataclasses
import itertools
import math
import re
import tokenize
import zipfile
import zlib
from collections.abc import Iterator, Mapping
from pathlib import Path

import numpy as np
from numpy.lib import format as npy

from regulax.data.examples import Examples, check_bytes
from regulax.data.readers import arrays
from regulax.errors import InputError

_DAMAGE = (
    *(OSError, ValueError, EOFError, RuntimeError),
    *(zipfile.BadZipFile, zlib.error, tokenize.TokenError),
)
_LABELS = re.compile(r"(?i)^y|[_\W]y$|label|target|class")


def read(path: Path, groups: str | None) -> Examples:
    try:
        with zipfile.ZipFile(path) as archive:
            members = _Members(archive)
            examples = arrays.read(members, groups)
            return dataclasses.replace(examples, skipped=_unused(members))
    except InputError as error:
        raise InputError(f"{path}: {error}") from None
    except _DAMAGE as error:
        raise InputError(f"{path} is damaged or not an npz file: {error}") from error


class _Members(Mapping[str, np.ndarray]):
    """Unlike `np.load`, this looks at an array's header before it reserves the memory."""

    def __init__(self, archive: zipfile.ZipFile) -> None:
        self.archive = archive
        self.names = [name[:-4] for name in archive.namelist() if name.endswith(".npy")]
        self.used: list[str] = []

    def __iter__(self) -> Iterator[str]:
        return iter(self.names)

    def __len__(self) -> int:
        return len(self.names)

    def __getitem__(self, key: str) -> np.ndarray:
        shape, dtype = self.header(key)
        if dtype.hasobject:
            raise InputError(
                f"{key} holds pickled Python objects, which are never read. "
                "Save it with .astype(str) or .astype(float)."
            )
        check_bytes(math.prod(shape) * dtype.itemsize, key)
        self.used.append(key)
        with self.archive.open(f"{key}.npy") as file:
            return npy.read_array(file, allow_pickle=False)

    def header(self, key: str) -> tuple[tuple[int, ...], np.dtype]:
        with self.archive.open(f"{key}.npy") as file:
            old = npy.read_magic(file) == (1, 0)
            read_header = npy.read_array_header_1_0 if old else npy.read_array_header_2_0
            shape, _, dtype = read_header(file)
            return shape, dtype


def _unused(members: _Members) -> dict[str, str]:
    """The other arrays, unless two of them look like examples and their labels."""
    inputs, labels = (members.header(key)[0] for key in members.used[:2])
    shapes = {key: members.header(key)[0] for key in members if key not in members.used}
    for (x, x_shape), (y, y_shape) in itertools.permutations(shapes.items(), 2):
        rows = x_shape[:1] if _LABELS.search(y) else ()
        if (
            rows
            and len(inputs) > 1
            and (x_shape, y_shape) == (rows + inputs[1:], rows + labels[1:])
        ):
            raise InputError(
                f"{x} and {y} look like labelled examples, but their names give no split. Call "
                "them x_val and y_val, or x_test and y_test, or remove them."
            )
    return dict.fromkeys(shapes, "an array that is not used")
