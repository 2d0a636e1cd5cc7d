"""The binary batches of CIFAR-10 and CIFAR-100 (with its 100 fine labels)."""

import dataclasses
import re
from pathlib import Path

import numpy as np

from regulax.data.examples import Examples, check_bytes
from regulax.data.readers import arrays
from regulax.errors import InputError
from regulax.wording import listed

_PIXELS = 3 * 32 * 32


@dataclasses.dataclass(frozen=True)
class _Layout:
    train: str
    test: str
    names: str
    label_bytes: int
    classes: int


_LAYOUTS = (
    _Layout(r"data_batch_\d+\.bin", r"test_batch\.bin", "batches.meta.txt", 1, 10),
    _Layout(r"train\.bin", r"test\.bin", "fine_label_names.txt", 2, 100),
)


def recognizes(name: str) -> bool:
    base = name.rpartition("/")[2]
    return any(re.fullmatch(f"{layout.train}|{layout.test}", base) for layout in _LAYOUTS)


def read(root: Path, names: list[str]) -> Examples:
    paths = [root / name for name in names]
    if len(parents := sorted({path.parent for path in paths})) > 1:
        raise InputError(
            f"There are CIFAR batches in several folders: {listed(parents)}. Name one."
        )
    for layout in _LAYOUTS:
        if any(re.fullmatch(layout.train, path.name) for path in paths):
            try:
                return _read(paths, layout)
            except (OSError, UnicodeError) as error:
                raise InputError(f"Cannot read the CIFAR files in {root}: {error}") from None
    raise InputError(f"{root} has a CIFAR test batch, but no training batch.")


def _read(paths: list[Path], layout: _Layout) -> Examples:
    check_bytes(sum(path.stat().st_size for path in paths), f"The batches in {paths[0].parent}")
    members = {}
    for split, pattern in (("train", layout.train), ("test", layout.test)):
        if batches := [path for path in paths if re.fullmatch(pattern, path.name)]:
            records = np.concatenate([_records(path, layout) for path in batches])
            planes = records[:, layout.label_bytes :].reshape(-1, 3, 32, 32)
            members[f"{split}_images"] = planes.transpose(0, 2, 3, 1)
            members[f"{split}_labels"] = records[:, layout.label_bytes - 1]
    return _with_names(arrays.read(members), paths[0].with_name(layout.names))


def _records(path: Path, layout: _Layout) -> np.ndarray:
    content, length = np.fromfile(path, np.uint8), layout.label_bytes + _PIXELS
    if not content.size or content.size % length:
        raise InputError(f"{path} is cut short or no CIFAR batch: records have {length:,} bytes.")
    records = content.reshape(-1, length)
    if (label := records[:, layout.label_bytes - 1].max()) >= layout.classes:
        raise InputError(f"{path} is no CIFAR-{layout.classes} batch: it has the label {label}.")
    return records


def _with_names(examples: Examples, file: Path) -> Examples:
    if not file.exists():
        return examples
    lines = file.read_text(encoding="utf-8-sig").splitlines()
    names = [line.strip() for line in lines if line.strip()]
    if len(set(names)) < len(names) or int(examples.classes[-1]) >= len(names):
        raise InputError(f"{file} must have a line with a distinct name for each class.")
    return dataclasses.replace(examples, classes=tuple(names[int(n)] for n in examples.classes))
