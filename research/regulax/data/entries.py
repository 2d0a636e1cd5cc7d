"""The cache's entries. A damaged one is made again, and one in use is never freed."""

import contextlib
import functools
import hashlib
import os
import shutil
import uuid
import weakref
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import PIL
from filelock import FileLock

from regulax import checksums
from regulax.cache import cache_folder
from regulax.errors import InputError

_COMPLETE = "complete"  # holds the checksum, and its time is that of the last use
_TITLE = "title"
_GIGABYTES = 20


class Lease:
    """Keeps an entry from being freed, for as long as this object or its process lives."""

    def __init__(self, folder: Path) -> None:
        self.folder = folder
        with contextlib.suppress(OSError):  # nobody frees a cache that is read-only
            path = folder.with_suffix(f".{uuid.uuid4().hex}.lease")
            lock = FileLock(path, thread_local=False)
            lock.acquire()
            weakref.finalize(self, _give_up, lock)


@dataclass(frozen=True)
class Entry:
    folder: Path
    title: str
    size: int
    last_use: float

    @property
    def is_in_use(self) -> bool:
        for path in self.folder.parent.glob(f"{self.folder.name}.*.lease"):
            lock = FileLock(path)
            try:
                lock.acquire(blocking=False)
            except OSError:  # a timeout too
                return True
            _give_up(lock)  # its process was killed
        return False


def lease(key: object, title: str, fill: Callable[[Path], None]) -> Lease:
    """On the folder stored under `repr(key)`, which `fill` writes if there is none."""
    name, bound = hashlib.sha256(repr((_code_version(), key)).encode()).hexdigest()[:32], limit()
    try:
        held = Lease(folder := cache_folder("data") / name)
        if _is_complete(folder):
            with contextlib.suppress(OSError):
                (folder / _COMPLETE).touch()
            return held
        with FileLock(folder.with_suffix(".lock")):
            if not _is_complete(folder):  # another process may have done it meanwhile
                _build(folder, title, fill)
        prune(bound)
    except OSError as error:
        raise InputError(
            f"Cannot write to the cache: {error}. Set REGULAX_CACHE to a folder with room."
        ) from error
    return held


def limit() -> int:
    """The most bytes that the entries may take together."""
    given = os.environ.get("REGULAX_CACHE_GB") or _GIGABYTES
    try:
        return int(float(given) * 1e9)
    except (ValueError, OverflowError):
        raise InputError(f"REGULAX_CACHE_GB must be a number, not {given!r}.") from None


def entries() -> list[Entry]:
    """The most recently used first."""
    found = []
    for folder in filter(Path.is_dir, cache_folder("data").glob("[0-9a-f]" * 32)):
        with contextlib.suppress(OSError):  # it may be freed or built meanwhile
            files = {file.name: file.stat() for file in folder.iterdir()}
            title = (folder / _TITLE).read_text("utf-8", "replace") if _TITLE in files else ""
            size = sum(file.st_size for file in files.values())
            found.append(Entry(folder, title, size, files.get(_COMPLETE, folder.stat()).st_mtime))
    return sorted(found, key=lambda entry: -entry.last_use)


def prune(most: int = 0) -> int:
    """Free the entries that were used longest ago, down to that size. Returns the bytes freed."""
    found = entries()
    excess, freed = sum(entry.size for entry in found) - most, 0
    for entry in reversed(found):
        if most and freed >= excess:
            break
        mark, lock = entry.folder / _COMPLETE, FileLock(entry.folder.with_suffix(".lock"))
        with contextlib.suppress(OSError), lock.acquire(blocking=False):
            if entry.is_in_use:
                continue
            # A reader takes its lease before it looks for the mark, so one of us sees the other.
            text = mark.read_bytes() if mark.exists() else b""
            mark.unlink(missing_ok=True)
            if entry.is_in_use:
                mark.write_bytes(text)
            else:
                shutil.rmtree(entry.folder)
                freed += entry.size
    return freed


def _give_up(lock: FileLock) -> None:
    lock.release()
    Path(lock.lock_file).unlink(missing_ok=True)


def _is_complete(folder: Path) -> bool:
    try:
        return (folder / _COMPLETE).read_bytes() == _checksum(folder)
    except FileNotFoundError:
        return False


def _checksum(folder: Path) -> bytes:
    return b"%d" % checksums.of_files(file for file in folder.iterdir() if file.name != _COMPLETE)


def _build(folder: Path, title: str, fill: Callable[[Path], None]) -> None:
    shutil.rmtree(folder, ignore_errors=True)
    folder.mkdir()
    try:
        fill(folder)
    except BaseException:
        shutil.rmtree(folder, ignore_errors=True)
        raise
    (folder / _TITLE).write_text(title, "utf-8")
    (folder / _COMPLETE).write_bytes(_checksum(folder))


@functools.cache
def _code_version() -> str:
    """Data is decoded again after any change to the code that decodes it."""
    digest = hashlib.sha256(f"{PIL.__version__} {np.__version__}".encode())
    for file in sorted(Path(__file__).parent.rglob("*.py")):
        digest.update(file.read_bytes())
    return digest.hexdigest()
