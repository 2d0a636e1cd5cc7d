"""Which reader a source needs, and the small data sets that come with scikit-learn."""

import contextlib
import dataclasses
import difflib
import importlib.metadata
import os
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any

from regulax.data import mirror
from regulax.data.decoding import is_image_name
from regulax.data.examples import TEST, TRAIN, Examples
from regulax.data.readers import arrays, folders, tfds
from regulax.data.readers.array_files import CIFAR_NAME, IDX_NAME, read_cifar, read_idx, read_npz
from regulax.data.readers.listing import Listing, list_folder, stamp
from regulax.data.spec import Arrays, Data, Frame
from regulax.errors import InputError
from regulax.places import Place, place
from regulax.wording import listed

_BUILT_IN = ("digits", "moons", "circles")
_TFDS_FALLBACKS = ("mnist", "fashion_mnist", "cifar10", "cifar100")
_TABLES = (".csv", ".tsv", ".parquet", ".pq")
_SPREADSHEETS = (".xlsx", ".xls", ".ods", ".numbers", ".json", ".jsonl", ".arff", ".feather")
_NO_TABLES = (".zip", ".tar", ".tar.gz", ".tgz", ".xz", ".7z", ".npy", ".bin", ".pkl", ".h5", ".pt")
_MOST_TABLES = 20  # beside images; more are notes on single images


@dataclasses.dataclass(frozen=True)
class Source:
    signature: str  # changes whenever the examples may have, and is cheap to compute
    read: Callable[[], Examples]
    tables: dict[int, Any] = dataclasses.field(default_factory=dict)  # by split: paths or frames
    has_columns: bool = False  # as a table or a labels file does

    @property
    def is_table(self) -> bool:
        return bool(self.tables)


def locate(data: Data) -> Source:
    """A path comes before a name under `$REGULAX_DATA`, and that before a built-in name."""
    source = data.source
    if isinstance(source, Frame):
        return _table({TRAIN: source}, data)
    if isinstance(source, Arrays):
        return _plain(data, source.digest, partial(arrays.read, source.members, data.groups))
    name, root = os.fspath(source), os.environ.get("REGULAX_DATA")
    if name.startswith("tfds:"):
        return _tfds(data, name.removeprefix("tfds:"))
    if found := found_place(name):
        path = mirror.local(found)
        return _folder(path, data) if path.is_dir() else _file(path, data, found.parent)
    if name in _BUILT_IN:
        version = importlib.metadata.version("scikit-learn")
        return _ungrouped(data, f"{name} {version}", partial(_built_in, name))
    if name in _TFDS_FALLBACKS:
        return _tfds(data, name, f"There is no folder {name} here or under $REGULAX_DATA. ")

    if not isinstance(place(name), Path):
        raise InputError(f"There is no data at {name}.")
    where = f"under $REGULAX_DATA ({root})" if root else "under $REGULAX_DATA, which is not set"
    stored = [own.name for own in place(root).glob("*")] if root else []
    close = difflib.get_close_matches(name, [*_BUILT_IN, *_TFDS_FALLBACKS, *stored], n=1)
    hint = f"Did you mean {close[0]}?" if close else f"Built in: {', '.join(_BUILT_IN)}."
    raise InputError(f"There is no data {name!r}, as a path or {where}. {hint}")


def is_table_name(name: str) -> bool:
    return name.lower().removesuffix(".gz").endswith(_TABLES)


def found_place(name: str) -> Place | None:
    try:
        candidates = [given := place(name)]
        if (root := os.environ.get("REGULAX_DATA")) and isinstance(given, Path):
            is_below = given.parts and not given.anchor and ".." not in given.parts
            if isinstance(home := place(root), Path) or is_below:
                candidates += [home / f"{given.as_posix()}{suffix}" for suffix in ("", ".npz")]
        return next((own.resolve() for own in candidates if own.exists()), None)
    except (OSError, RuntimeError) as error:
        raise InputError(f"Cannot look for the data {name}: {error}") from None


def _file(path: Path, data: Data, beside: Place) -> Source:
    if path.suffix.lower() == ".npz":
        return _plain(data, f"{path} {stamp(path)}", partial(read_npz, path, data.groups))
    check_table_name(path)
    from regulax.data.readers import labels  # pandas is slow to import

    if labels.lists_images(path, beside, data):
        return _images(list_folder(mirror.local(beside)), [path], data, named=True)
    return _table({TRAIN: path}, data)


def check_table_name(path: Path) -> None:
    """Tables come under any suffix, as adult.data does, so only known others are refused."""
    if path.suffix.lower() in _SPREADSHEETS:
        raise InputError(f"{path} is not read. Save it as CSV in UTF-8, or as Parquet.")
    name = path.name.lower()
    if is_image_name(name) or IDX_NAME.fullmatch(name) or name.endswith(_NO_TABLES):
        raise InputError(
            f"{path} is neither a table nor an .npz file. For images, idx files or CIFAR batches, "
            "name the folder; unpack an archive first."
        )


def _folder(path: Path, data: Data) -> Source:
    listing = list_folder(path)
    # Batch files in a subfolder count only where there are no images that could be meant instead.
    names, has_images = listing.files, any(map(is_image_name, listing.files))
    if has_images:
        names = [name for name in names if "/" not in name]
    for pattern, read in ((IDX_NAME, read_idx), (CIFAR_NAME, read_cifar)):
        if found := list(filter(pattern.fullmatch, names)):
            return _ungrouped(data, listing.signature, partial(read, path, found))
    if not any("/" in name and is_image_name(name) for name in listing.files):
        archives = [name for name in listing.files if name.lower().endswith(".npz")]
        if len(archives) > 1:
            raise InputError(f"{path} holds several npz files: {listed(archives)}. Name one.")
        if archives:
            return _file(path / archives[0], data, path)
    files = [
        path / n for n in filter(is_table_name, listing.files) if "submission" not in n.lower()
    ]
    if not files or (has_images and len(files) > _MOST_TABLES):
        return _plain(data, listing.signature, partial(folders.read, listing, data.groups))
    if has_images:
        return _images(listing, files, data, named=data.target is not None)
    if by_split := {TRAIN: files[0]} if len(files) == 1 else folders.files_by_split(files):
        return _table({**by_split}, data)
    raise InputError(f"{path} holds several tables: {listed(f.name for f in files)}. Name one.")


def _test_table(data: Data) -> Path | Frame | None:
    if not isinstance(data.test, str):
        return data.test  # type: ignore[return-value]
    if (found := found_place(data.test)) is None or not found.is_file():
        raise InputError(f"There is no test file {data.test}.")
    check_table_name(path := mirror.local(found))
    return path


def _table(parts: dict[int, Path | Frame], data: Data) -> Source:
    from regulax.data.readers import tables

    parts |= {TEST: test} if (test := _test_table(data)) else {}
    if parts[TRAIN] == parts.get(TEST):
        raise InputError("The test table is the training table. Leave out --test to hold rows out.")
    stamps = [f"{p} {stamp(p)}" if isinstance(p, Path) else p.digest for p in parts.values()]
    given = {origin: p if isinstance(p, Path) else p.frame for origin, p in parts.items()}
    return Source(repr([*parts, *stamps]), partial(tables.read, given, data), given, True)


def _images(listing: Listing, files: list[Path], data: Data, named: bool) -> Source:
    """With tables beside them. Unless the user has `named` one, class folders may say more."""
    if isinstance(test := _test_table(data), Frame):
        raise InputError("The labels of test images must be in a file, as those of the others are.")
    files = [file for file in files if file != test]

    def read() -> Examples:
        from regulax.data.readers import labels

        if not (named or test):
            with contextlib.suppress(InputError):
                in_folders = folders.read(listing, data.groups)
                if not labels.overrule(listing, files, in_folders, data):
                    return in_folders
        found = labels.read(listing, files, test, data)
        if found is None and data.target is not None:
            names = listed(file.name for file in files)
            raise InputError(f"No column of {names} names the images in {listing.root}.")
        return found or folders.read(listing, data.groups)

    return Source(repr((listing.signature, named and files, test and stamp(test))), read, {}, True)


def _tfds(data: Data, name: str, context: str = "") -> Source:
    try:
        folder = tfds.prepared_folder(name)
    except InputError as error:
        raise InputError(f"{context}{error}") from error
    return _plain(data, list_folder(folder).signature, partial(tfds.read, folder, data.groups))


def _plain(data: Data, signature: str, read: Callable[[], Examples]) -> Source:
    """A source without columns."""
    for option in ("target", "test", "drop"):
        if getattr(data, option) is not None:
            raise InputError(
                f"{option} is for a table, or a labels file beside images, and {data.name} is "
                "neither."
            )
    return Source(signature, read)


def _ungrouped(data: Data, signature: str, read: Callable[[], Examples]) -> Source:
    if data.groups is not None:
        raise InputError(f"{data.name} has no file names or keys to take groups from.")
    return _plain(data, signature, read)


def _built_in(name: str) -> Examples:
    from sklearn.datasets import load_digits, make_circles, make_moons

    if name == "digits":
        digits = load_digits()
        return arrays.read({"x": digits.images / 16, "y": digits.target})
    circles = partial(make_circles, noise=0.2, factor=0.5)
    make = circles if name == "circles" else partial(make_moons, noise=0.3)
    x, y = make(250, random_state=0)  # 200 for training, after the default validation share
    x_test, y_test = make(5000, random_state=1)
    return arrays.read({"x": x, "y": y, "x_test": x_test, "y_test": y_test})
