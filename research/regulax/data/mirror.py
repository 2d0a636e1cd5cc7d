"""Data in a bucket is read from a copy in the cache, which is first brought up to date."""

import os
import uuid
import zlib
from pathlib import Path

from rich.console import Console
from rich.progress import Progress

from regulax import places
from regulax.cache import cache_folder
from regulax.data import entries
from regulax.errors import InputError
from regulax.places import Place, Remote, Stored
from regulax.wording import printable

# An entry for each bucket, so that files lie beside each other as they do there.
_leases: dict[tuple[Path, Remote], entries.Lease] = {}


def local(source: Place) -> Path:
    """Only what is new or changed is fetched, so a killed command loses little."""
    if isinstance(source, Path):
        return source
    bucket = source.bucket
    if (key := (cache_folder("data"), bucket)) not in _leases:
        _leases[key] = entries.lease(("bucket", bucket), f"Files of {bucket}", lambda _: None)
    entry = _leases[key].folder
    with entries.turn(entry, str(source)):
        _update(source, path := entry / "objects" / source.key, entry / entries.UNFINISHED)
    return path


def origin(name: str) -> str:
    """The URL of a file in a copy. Any other name stays as it is."""
    for (_, bucket), lease in _leases.items():
        if name.startswith(prefix := f"{lease.folder / 'objects'}{os.sep}"):
            return f"{bucket.scheme}://{name.removeprefix(prefix).replace(os.sep, '/')}"
    return name


def _update(source: Remote, path: Path, drafts: Path) -> None:
    if not (objects := source.objects()):
        raise InputError(f"There is no data at {source}.")
    for name in filter(None, objects):
        if {"", ".", ".."} & {*name.split("/")} or len(Path(name).parts) != name.count("/") + 1:
            raise InputError(f"{printable(str(source / name))} has no name that a file can have.")
    # Some programs mark a folder by an empty object of its name.
    folders = {name.rpartition("/")[0] for name in objects if name}
    folders |= {parent.as_posix() for own in folders for parent in Path(own).parents}
    objects = {n: own for n, own in objects.items() if own.size or n not in folders}
    for file in filter(Path.is_file, path.parents):  # an object that has become a prefix
        file.unlink()
    had = places.times(path)
    for name in had.keys() - objects.keys():
        (path / name).unlink()
    for folder, _, _ in os.walk(path, topdown=False):  # an empty one could pass for a class
        if not any(Path(folder).iterdir()):
            Path(folder).rmdir()
    new = [name for name, own in objects.items() if had.get(name) != _stamp(own)]
    entries.make_room(size := sum(objects[name].size for name in new), f"A copy of {source}")
    places.remove(drafts)
    console = Console(stderr=True)
    with Progress(
        console=console, transient=True, disable=not (new and console.is_terminal)
    ) as bar:
        task = bar.add_task("Fetching", total=size)

        def fetch(name: str) -> None:
            places.copy(source / name, draft := drafts / uuid.uuid4().hex)
            os.utime(draft, (_stamp(objects[name]),) * 2)
            (path / name).parent.mkdir(parents=True, exist_ok=True)
            draft.replace(path / name)
            bar.advance(task, objects[name].size)

        places.each(fetch, new, source)


def _stamp(stored: Stored) -> int:
    """A copy's time of change stands for its version, so that no index can fall out of date."""
    return zlib.crc32(f"{stored.size} {stored.version}".encode()) // 4 * 2
