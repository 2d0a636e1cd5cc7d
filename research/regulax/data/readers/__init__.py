"""One reader per kind of source, and the choice between them."""

import dataclasses
import difflib
import functools
import importlib.metadata
import os
from collections.abc import Callable
from pathlib import Path

from regulax.data.decoding import is_image_name
from regulax.data.examples import Examples
from regulax.data.readers import arrays, builtin, cifar, folders, idx, npz, tfds
from regulax.data.readers.listing import list_folder, stamp
from regulax.data.spec import Arrays
from regulax.errors import InputError
from regulax.wording import listed

TFDS_FALLBACKS = ("mnist", "fashion_mnist", "cifar10", "cifar100")


@dataclasses.dataclass(frozen=True)
class Source:
    signature: str  # changes whenever the examples may have, and is cheap to compute
    read: Callable[[str | None], Examples]  # takes `Data.groups`


def locate(source: str | os.PathLike[str] | Arrays) -> Source:
    if isinstance(source, Arrays):
        return Source(source.digest, functools.partial(arrays.read, source.members))
    name = os.fspath(source)
    if name.startswith("tfds:"):
        return _tfds(name.removeprefix("tfds:"))
    if path := _existing_path(name):
        return _folder(path) if path.is_dir() else _file(path)
    if name in builtin.SETS:
        version = importlib.metadata.version("scikit-learn")
        return Source(f"{name} {version}", _ungrouped(name, builtin.SETS[name]))
    if name in TFDS_FALLBACKS:
        return _tfds(name, f"There is no folder {name} here or under $REGULAX_DATA. ")
    raise InputError(_not_found(name))


def _existing_path(name: str) -> Path | None:
    candidates = [Path(name)]
    if root := os.environ.get("REGULAX_DATA"):
        candidates += [Path(root, name), Path(root, f"{name}.npz")]
    try:
        return next((p.resolve() for p in map(Path.expanduser, candidates) if p.exists()), None)
    except (OSError, RuntimeError) as error:
        raise InputError(f"Cannot look for the data {name}: {error}") from None


def _file(path: Path) -> Source:
    if path.suffix.lower() != ".npz":
        raise InputError(
            f"{path} is not an .npz file. For images, idx files or CIFAR batches, name the folder; "
            "unpack an archive first."
        )
    return Source(f"{path} {stamp(path)}", functools.partial(npz.read, path))


def _folder(path: Path) -> Source:
    listing = list_folder(path)
    # Batch files in a subfolder count only where there are no images that could be meant instead.
    names = listing.files
    if any(map(is_image_name, names)):
        names = [name for name in names if "/" not in name]
    for reader in (idx, cifar):
        if found := [name for name in names if reader.recognizes(name)]:
            read = functools.partial(reader.read, path, found)
            return Source(listing.signature, _ungrouped(str(path), read))
    if not any("/" in name and is_image_name(name) for name in listing.files):
        archives = [name for name in listing.files if name.lower().endswith(".npz")]
        if len(archives) > 1:
            raise InputError(f"{path} holds several npz files: {listed(archives)}. Name one.")
        if archives:
            return _file(path / archives[0])
    return Source(listing.signature, functools.partial(folders.read, listing))


def _tfds(name: str, context: str = "") -> Source:
    try:
        folder = tfds.prepared_folder(name)
    except InputError as error:
        raise InputError(f"{context}{error}") from error
    return Source(list_folder(folder).signature, functools.partial(tfds.read, folder))


def _ungrouped(name: str, read: Callable[[], Examples]) -> Callable[[str | None], Examples]:
    def checked(groups: str | None) -> Examples:
        if groups is not None:
            raise InputError(f"{name} has no file names or keys to take groups from.")
        return read()

    return checked


def _not_found(name: str) -> str:
    root = os.environ.get("REGULAX_DATA")
    where = f"under $REGULAX_DATA ({root})" if root else "under $REGULAX_DATA, which is not set"
    known = [*builtin.SETS, *TFDS_FALLBACKS]
    if root:
        known += [path.name for path in Path(root).expanduser().glob("*")]
    close = difflib.get_close_matches(name, known, n=1)
    hint = f"Did you mean {close[0]}?" if close else f"Built in: {', '.join(builtin.SETS)}."
    return f"There is no data {name!r}, as a path or {where}. {hint}"
