"""MNIST-style idx files, gzipped or not."""

import gzip
import math
import re
import struct
import zlib
from collections import defaultdict
from pathlib import Path

import numpy as np

from regulax.data.examples import Examples, check_bytes
from regulax.data.readers import arrays
from regulax.errors import InputError
from regulax.wording import listed

_NAME = re.compile(
    r"(?P<set>.*?)(?P<split>train|t10k|test|val|valid|validation)[-_.](?P<kind>images|labels)"
    r"[-_.]idx\d[-_.]\w+(\.gz)?",
    re.IGNORECASE,
)
_TYPES = {0x08: "u1", 0x09: "i1", 0x0B: ">i2", 0x0C: ">i4", 0x0D: ">f4", 0x0E: ">f8"}


def recognizes(name: str) -> bool:
    return bool(_NAME.fullmatch(name))


def read(root: Path, names: list[str]) -> Examples:
    sets: defaultdict[str, dict[str, Path]] = defaultdict(dict)
    # Downloaders keep an archive beside its content: the shorter name is the unpacked one.
    for name in sorted(names, key=len):
        if match := _NAME.fullmatch(name):
            key = f"{match['split']}_{match['kind']}".lower().replace("t10k", "test")
            sets[match["set"]].setdefault(key, root / name)
    # They also unpack a file into a folder of its own name, which is no set of its own.
    whole = {prefix: files for prefix, files in sets.items() if len(files) > 1}
    if len(whole) > 1:
        raise InputError(f"{root} holds several sets of idx files: {listed(whole)}. Keep one.")
    files = next(iter(whole.values()), None) or {k: v for s in sets.values() for k, v in s.items()}
    members = {key: _array(path) for key, path in files.items()}
    for key, path in files.items():
        array, name = members[key], path.name.lower()
        if "emnist" in name and array.ndim == 3:  # it is stored column by column
            members[key] = array.swapaxes(1, 2)
        elif "qmnist" in name and array.ndim == 2:  # the class, then facts about the writer
            members[key] = array[:, 0]
    try:
        return arrays.read(members)
    except InputError as error:
        raise InputError(f"The idx files in {root}: {error}") from None


def _array(path: Path) -> np.ndarray:
    try:
        with gzip.open(path) if path.suffix.lower() == ".gz" else path.open("rb") as file:
            zero, code, rank = struct.unpack(">HBB", file.read(4))
            if zero or code not in _TYPES:
                raise InputError(f"{path} does not begin as an idx file does.")
            shape, dtype = struct.unpack(f">{rank}I", file.read(4 * rank)), np.dtype(_TYPES[code])
            size = math.prod(shape) * dtype.itemsize
            check_bytes(size, str(path))
            content = file.read(size + 1)
    except (OSError, EOFError, struct.error, zlib.error) as error:
        raise InputError(f"Cannot read {path}: {error}") from None
    if len(content) != size:
        fault = "cut short" if len(content) < size else "too long"
        raise InputError(f"{path} is {fault} for the shape {shape} that its header gives.")
    return np.frombuffer(content, dtype).reshape(shape)
