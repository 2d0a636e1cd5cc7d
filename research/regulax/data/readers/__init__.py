"""Which reader a source needs, and the small data sets that come with scikit-learn."""

import dataclasses
import difflib
import importlib.metadata
import os
from collections.abc import Callable
from functools import partial
from pathlib import Path

from regulax.data.decoding import is_image_name
from regulax.data.examples import Examples
from regulax.data.readers import arrays, folders, tfds
from regulax.data.readers.array_files import CIFAR_NAME, IDX_NAME, read_cifar, read_idx, read_npz
from regulax.data.readers.listing import list_folder, stamp
from regulax.data.spec import Arrays
from regulax.errors import InputError
from regulax.wording import listed

_BUILT_IN = ("digits", "moons", "circles")
_TFDS_FALLBACKS = ("mnist", "fashion_mnist", "cifar10", "cifar100")


@dataclasses.dataclass(frozen=True)
class Source:
    signature: str  # changes whenever the examples may have, and is cheap to compute
    read: Callable[[str | None], Examples]  # takes `Data.groups`


def locate(source: str | os.PathLike[str] | Arrays) -> Source:
    """A path comes before a name under `$REGULAX_DATA`, and that before a built-in name."""
    if isinstance(source, Arrays):
        return Source(source.digest, partial(arrays.read, source.members))
    name, root = os.fspath(source), os.environ.get("REGULAX_DATA")
    if name.startswith("tfds:"):
        return _tfds(name.removeprefix("tfds:"))
    paths = [Path(name), Path(root, name), Path(root, f"{name}.npz")] if root else [Path(name)]
    try:
        path = next((own.resolve() for own in map(Path.expanduser, paths) if own.exists()), None)
    except (OSError, RuntimeError) as error:
        raise InputError(f"Cannot look for the data {name}: {error}") from None
    if path:
        return _folder(path) if path.is_dir() else _file(path)
    if name in _BUILT_IN:
        version = importlib.metadata.version("scikit-learn")
        return Source(f"{name} {version}", partial(_ungrouped, name, partial(_built_in, name)))
    if name in _TFDS_FALLBACKS:
        return _tfds(name, f"There is no folder {name} here or under $REGULAX_DATA. ")

    where = f"under $REGULAX_DATA ({root})" if root else "under $REGULAX_DATA, which is not set"
    stored = [own.name for own in Path(root).expanduser().glob("*")] if root else []
    close = difflib.get_close_matches(name, [*_BUILT_IN, *_TFDS_FALLBACKS, *stored], n=1)
    hint = f"Did you mean {close[0]}?" if close else f"Built in: {', '.join(_BUILT_IN)}."
    raise InputError(f"There is no data {name!r}, as a path or {where}. {hint}")


def _file(path: Path) -> Source:
    if path.suffix.lower() != ".npz":
        raise InputError(
            f"{path} is not an .npz file. For images, idx files or CIFAR batches, name the folder; "
            "unpack an archive first."
        )
    return Source(f"{path} {stamp(path)}", partial(read_npz, path))


def _folder(path: Path) -> Source:
    listing = list_folder(path)
    # Batch files in a subfolder count only where there are no images that could be meant instead.
    names = listing.files
    if any(map(is_image_name, names)):
        names = [name for name in names if "/" not in name]
    for pattern, read in ((IDX_NAME, read_idx), (CIFAR_NAME, read_cifar)):
        if found := list(filter(pattern.fullmatch, names)):
            return Source(listing.signature, partial(_ungrouped, path, partial(read, path, found)))
    if not any("/" in name and is_image_name(name) for name in listing.files):
        archives = [name for name in listing.files if name.lower().endswith(".npz")]
        if len(archives) > 1:
            raise InputError(f"{path} holds several npz files: {listed(archives)}. Name one.")
        if archives:
            return _file(path / archives[0])
    return Source(listing.signature, partial(folders.read, listing))


def _tfds(name: str, context: str = "") -> Source:
    try:
        folder = tfds.prepared_folder(name)
    except InputError as error:
        raise InputError(f"{context}{error}") from error
    return Source(list_folder(folder).signature, partial(tfds.read, folder))


def _ungrouped(name: object, read: Callable[[], Examples], groups: str | None) -> Examples:
    if groups is not None:
        raise InputError(f"{name} has no file names or keys to take groups from.")
    return read()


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
