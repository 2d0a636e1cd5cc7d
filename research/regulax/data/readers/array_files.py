"""Files that hold arrays: npz, MNIST's idx, and CIFAR's binary batches. None is unpickled."""

import contextlib
import dataclasses
import gzip
import itertools
import math
import re
import struct
import tokenize
import zipfile
import zlib
from collections import defaultdict
from collections.abc import Iterator, Mapping
from pathlib import Path

import numpy as np
from numpy.lib import format as npy

from regulax.data import scratch
from regulax.data.examples import Examples, check_bytes
from regulax.data.readers import arrays
from regulax.data.targets import as_classes
from regulax.errors import InputError
from regulax.wording import listed

IDX_NAME = re.compile(
    r"(?i)(?P<set>.*?)(?P<split>train|t10k|test|val|valid|validation)[-_.](?P<kind>images|labels)"
    r"[-_.]idx\d[-_.]\w+(\.gz)?"
)
CIFAR_NAME = re.compile(r"(?s)(.*/)?(data_batch_\d+|test_batch|train|test)\.bin")

_NPZ_DAMAGE = (
    *(OSError, ValueError, EOFError, RuntimeError),
    *(zipfile.BadZipFile, zlib.error, tokenize.TokenError),
)
_LABELS_KEY = re.compile(r"(?i)^y|[_\W]y$|label|target|class")
_IDX_TYPES = {0x08: "u1", 0x09: "i1", 0x0B: ">i2", 0x0C: ">i4", 0x0D: ">f4", 0x0E: ">f8"}
# By the number of classes: the training batches, the test batch, and the file of class names.
_CIFAR_FILES = {
    10: (r"data_batch_\d+\.bin", r"test_batch\.bin", "batches.meta.txt"),
    100: (r"train\.bin", r"test\.bin", "fine_label_names.txt"),
}


def read_npz(path: Path, groups: str | None) -> Examples:
    """Only the arrays in use are read."""
    with _opened(path) as members:
        examples = arrays.read(members, groups)
        return dataclasses.replace(examples, skipped=_unused(members))


def npz_inputs(path: Path) -> dict[str, np.ndarray]:
    """The inputs of every split in a file that need have no labels, by their keys."""
    with _opened(path) as members:
        return {key: members[key] for key in arrays.input_keys([*members])}


@contextlib.contextmanager
def _opened(path: Path) -> Iterator["_Members"]:
    try:
        with zipfile.ZipFile(path) as archive:
            yield _Members(archive)
    except InputError as error:
        raise InputError(f"{path}: {error}") from None
    except _NPZ_DAMAGE as error:
        raise InputError(f"{path} is damaged or not an npz file: {error}") from error


class _Members(Mapping[str, np.ndarray]):
    """Unlike `np.load`, this looks at an array's header first, and keeps a large one on disk."""

    def __init__(self, archive: zipfile.ZipFile) -> None:
        self.archive = archive
        self.names = [name[:-4] for name in archive.namelist() if name.endswith(".npy")]
        self.used: list[str] = []

    def __iter__(self) -> Iterator[str]:
        return iter(self.names)

    def __len__(self) -> int:
        return len(self.names)

    def __getitem__(self, key: str) -> np.ndarray:
        shape, by_column, dtype, start = self.header(key)
        if dtype.hasobject:
            raise InputError(
                f"{key} holds pickled Python objects, which are never read. "
                "Save it with .astype(str) or .astype(float)."
            )
        size = math.prod(shape) * dtype.itemsize
        if len(shape) < 3:  # features are gone through column by column, which a disk is bad at
            check_bytes(size, key)
        self.used.append(key)
        with self.archive.open(f"{key}.npy") as file:
            if start + size > self.archive.getinfo(f"{key}.npy").file_size:
                raise EOFError(f"{key} is cut short for its shape {shape}")
            file.read(start)
            content = scratch.empty((size,), np.uint8)
            for chunk in scratch.chunks(content):
                chunk[...] = np.frombuffer(file.read(len(chunk)), np.uint8).reshape(chunk.shape)
        return np.ndarray(shape, dtype, content, order="F" if by_column else "C")

    def header(self, key: str) -> tuple[tuple[int, ...], bool, np.dtype, int]:
        """(shape, whether the order is Fortran's, type, where the values start)."""
        with self.archive.open(f"{key}.npy") as file:
            old = npy.read_magic(file) == (1, 0)
            read_header = npy.read_array_header_1_0 if old else npy.read_array_header_2_0
            return *read_header(file), file.tell()


def _unused(members: _Members) -> dict[str, str]:
    """The other arrays, unless two of them look like examples and their labels."""
    inputs, labels = (members.header(key)[0] for key in members.used[:2])
    shapes = {key: members.header(key)[0] for key in members if key not in members.used}
    for x, y in itertools.permutations(shapes, 2):
        rows = shapes[x][:1]
        alike = (shapes[x], shapes[y]) == (rows + inputs[1:], rows + labels[1:])
        if rows and alike and len(inputs) > 1 and _LABELS_KEY.search(y):
            raise InputError(
                f"{x} and {y} look like labelled examples, but their names give no split. Call "
                "them x_val and y_val, or x_test and y_test, or remove them."
            )
    return dict.fromkeys(shapes, "an array that is not used")


def read_idx(root: Path, names: list[str]) -> Examples:
    sets: defaultdict[str, dict[str, Path]] = defaultdict(dict)
    # Downloaders keep an archive beside its content: the shorter name is the unpacked one.
    for name in sorted(names, key=len):
        if match := IDX_NAME.fullmatch(name):
            key = f"{match['split']}_{match['kind']}".lower().replace("t10k", "test")
            sets[match["set"]].setdefault(key, root / name)
    # They also unpack a file into a folder of its own name, which is no set of its own.
    whole = {prefix: files for prefix, files in sets.items() if len(files) > 1}
    if len(whole) > 1:
        raise InputError(f"{root} holds several sets of idx files: {listed(whole)}. Keep one.")
    files = next(iter(whole.values()), None) or {k: v for s in sets.values() for k, v in s.items()}
    members = {key: _idx_array(path) for key, path in files.items()}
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


def _idx_array(path: Path) -> np.ndarray:
    try:
        with gzip.open(path) if path.suffix.lower() == ".gz" else path.open("rb") as file:
            zero, code, rank = struct.unpack(">HBB", file.read(4))
            if zero or code not in _IDX_TYPES:
                raise InputError(f"{path} does not begin as an idx file does.")
            shape = struct.unpack(f">{rank}I", file.read(4 * rank))
            size = math.prod(shape) * np.dtype(_IDX_TYPES[code]).itemsize
            check_bytes(size, str(path))
            content = file.read(size + 1)
    except (OSError, EOFError, struct.error, zlib.error) as error:
        raise InputError(f"Cannot read {path}: {error}") from None
    if len(content) != size:
        fault = "cut short" if len(content) < size else "too long"
        raise InputError(f"{path} is {fault} for the shape {shape} that its header gives.")
    return np.frombuffer(content, _IDX_TYPES[code]).reshape(shape)


def read_cifar(root: Path, names: list[str]) -> Examples:
    paths = [root / name for name in names]
    if len(homes := sorted({path.parent for path in paths})) > 1:
        raise InputError(f"There are CIFAR batches in several folders: {listed(homes)}. Name one.")
    for classes, (*patterns, names_file) in _CIFAR_FILES.items():
        train, test = ([path for path in paths if re.fullmatch(own, path.name)] for own in patterns)
        if not train:
            continue
        try:
            check_bytes(sum(path.stat().st_size for path in paths), f"The batches in {homes[0]}")
            members: dict[str, np.ndarray] = {}
            for split, batches in (("train", train), ("test", test)):
                if batches:
                    records = np.concatenate([_cifar_records(path, classes) for path in batches])
                    pixels = records[:, 1:].reshape(-1, 3, 32, 32).transpose(0, 2, 3, 1)
                    members |= {f"{split}_images": pixels, f"{split}_labels": records[:, 0]}
            return _with_names(as_classes(arrays.read(members)), homes[0] / names_file)
        except (OSError, UnicodeError) as error:
            raise InputError(f"Cannot read the CIFAR files in {root}: {error}") from None
    raise InputError(f"{root} has a CIFAR test batch, but no training batch.")


def _cifar_records(path: Path, classes: int) -> np.ndarray:
    """Rows of a label and its pixels. CIFAR-100 puts a coarse label first, which is dropped."""
    coarse = int(classes == 100)
    content, length = np.fromfile(path, np.uint8), coarse + 1 + 3 * 32 * 32
    if not content.size or content.size % length:
        raise InputError(f"{path} is cut short or no CIFAR batch: records have {length:,} bytes.")
    records = content.reshape(-1, length)[:, coarse:]
    if (label := records[:, 0].max()) >= classes:
        raise InputError(f"{path} is no CIFAR-{classes} batch: it has the label {label}.")
    return records


def _with_names(examples: Examples, file: Path) -> Examples:
    if not file.exists():
        return examples
    lines = file.read_text(encoding="utf-8-sig").splitlines()
    names = [line.strip() for line in lines if line.strip()]
    if len(set(names)) < len(names) or int(examples.classes[-1]) >= len(names):
        raise InputError(f"{file} must have a line with a distinct name for each class.")
    return dataclasses.replace(examples, classes=tuple(names[int(n)] for n in examples.classes))
