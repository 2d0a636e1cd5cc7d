"""An .npz file. Only the arrays in use are read, and none is ever unpickled."""

import math
import tokenize
import zipfile
import zlib
from collections.abc import Iterator, Mapping
from pathlib import Path

import numpy as np
from numpy.lib import format as npy

from regulax.data.examples import Examples
from regulax.data.limits import check_bytes
from regulax.data.readers import arrays
from regulax.errors import InputError

_DAMAGE = (
    *(OSError, ValueError, EOFError, RuntimeError),
    *(zipfile.BadZipFile, zlib.error, tokenize.TokenError),
)


def read(path: Path, groups: str | None) -> Examples:
    try:
        with zipfile.ZipFile(path) as archive:
            return arrays.read(_Members(archive), groups)
    except InputError as error:
        raise InputError(f"{path}: {error}") from None
    except _DAMAGE as error:
        raise InputError(f"{path} is damaged or not an npz file: {error}") from error


class _Members(Mapping[str, np.ndarray]):
    """Unlike `np.load`, this looks at an array's header before it reserves the memory."""

    def __init__(self, archive: zipfile.ZipFile) -> None:
        self.archive = archive
        self.names = [name[:-4] for name in archive.namelist() if name.endswith(".npy")]

    def __iter__(self) -> Iterator[str]:
        return iter(self.names)

    def __len__(self) -> int:
        return len(self.names)

    def __getitem__(self, key: str) -> np.ndarray:
        with self.archive.open(f"{key}.npy") as file:
            old = npy.read_magic(file) == (1, 0)
            shape, _, dtype = (npy.read_array_header_1_0 if old else npy.read_array_header_2_0)(
                file
            )
            if dtype.hasobject:
                raise InputError(
                    f"{key} holds pickled Python objects, which are never read. "
                    "Save it with .astype(str) or .astype(float)."
                )
            check_bytes(math.prod(shape) * dtype.itemsize, key)
            file.seek(0)
            return npy.read_array(file, allow_pickle=False)
