"""The cache's entries. A damaged one is made again, and one in use is never freed.

An entry is named by all that it is made from, so what a killed command left in it still holds.
"""

import contextlib
import functools
import hashlib
import logging
import math
import os
import shutil
import weakref
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import PIL

from regulax import checksums
from regulax.cache import cache_folder
from regulax.claims import Claims
from regulax.errors import InputError

UNFINISHED = "unfinished"  # a folder for work to go on from, until the entry is complete
_COMPLETE = "complete"  # holds the checksum, and its time is that of the last use
_TITLE = "title"
_GIGABYTES = 20
_CHECKED = 2**31  # bytes; reading a larger file whole would hold up every command


class NoRoomError(InputError):
    """The data is sound, so what was made of it so far is kept."""


class Lease:
    """Keeps an entry from being freed, for as long as this object or its process lives."""

    def __init__(self, folder: Path) -> None:
        self.folder = folder
        with contextlib.suppress(OSError):  # nobody frees a cache that is read-only
            claims = _claims()
            weakref.finalize(self, claims.close)
            claims.share([_use(folder)])


@dataclass(frozen=True)
class Entry:
    folder: Path
    title: str
    size: int
    last_use: float

    @property
    def is_in_use(self) -> bool:
        return _use(self.folder) in _claims().taken()


def lease(key: object, title: str, fill: Callable[[Path], None]) -> Lease:
    """On the folder stored under `repr(key)`, which `fill` writes if there is none."""
    name, bound = hashlib.sha256(repr((_code_version(), key)).encode()).hexdigest()[:32], limit()
    with writing() as home:
        held = Lease(folder := home / name)
        if _is_complete(folder):
            with contextlib.suppress(OSError):
                (folder / _COMPLETE).touch()
            return held
        is_made = False
        while not is_made:
            with turn(folder, title) as is_ours:  # another process may have made it meanwhile
                is_made = _is_complete(folder) or _build(folder, title, fill, is_ours)
        # One that passes the limit by itself took too long to make for any other to displace it.
        small = [entry for entry in entries() if entry.size <= bound or not bound]
        _free(small, sum(entry.size for entry in small) - bound)
    return held


@contextlib.contextmanager
def writing() -> Iterator[Path]:
    """The folder of all entries, with an error for users if it fails."""
    try:
        yield cache_folder("data")
    except OSError as error:
        raise InputError(
            f"Cannot write to the cache: {error}. Set REGULAX_CACHE to a folder with room."
        ) from error


def make_room(size: int, what: str, begun: Path | None = None, advice: str = "") -> None:
    """Free entries until the disk takes `size` bytes, or refuse. `begun` holds some already."""
    home = cache_folder("data")
    if (room := shutil.disk_usage(home).free) >= size:
        return
    room += _size(begun) if begun else 0
    unused = [entry for entry in entries() if not entry.is_in_use]
    spare = sum(entry.size for entry in unused)
    if room + spare < size or room + _free(unused, size - room) < size:
        raise NoRoomError(
            f"{what} would take {size / 1e9:,.1f} GB in {home}, whose disk has room for "
            f"{(room + spare) / 1e9:,.1f} GB. Set REGULAX_CACHE to a folder on a larger disk. "
            f"{advice}".strip()
        )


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
            title, mark = folder / _TITLE, folder / _COMPLETE
            text = title.read_text("utf-8", "replace") if title.exists() else ""
            last_use = (mark if mark.exists() else folder).stat().st_mtime
            found.append(Entry(folder, text, _size(folder), last_use))
    return sorted(found, key=lambda entry: -entry.last_use)


def prune() -> int:
    """Free all entries that are not in use. Returns the bytes freed."""
    return _free(entries(), math.inf)


def _size(folder: Path) -> int:
    """An unfinished file has holes, which take no room."""
    files = (file.stat() for file in folder.rglob("*") if file.is_file())
    return sum(min(own.st_size, 512 * getattr(own, "st_blocks", own.st_size)) for own in files)


def _free(found: list[Entry], wanted: float) -> int:
    """Those that were used longest ago go first. Returns the bytes freed."""
    freed = 0
    for entry in reversed(found):
        if freed >= wanted:
            break
        mark = entry.folder / _COMPLETE
        with contextlib.suppress(OSError), _claims() as claims:
            if not claims.take([entry.folder.name]) or _use(entry.folder) in claims.taken():
                continue
            # A reader takes its lease before it looks for the mark, so one of us sees the other.
            text = mark.read_bytes() if mark.exists() else b""
            mark.unlink(missing_ok=True)
            if _use(entry.folder) in claims.taken():
                mark.write_bytes(text)
            else:
                shutil.rmtree(entry.folder)
                freed += entry.size
    return freed


@contextlib.contextmanager
def turn(folder: Path, title: str) -> Iterator[Callable[[], bool]]:
    """Be the only one to write to an entry. The function says whether that has stayed so."""

    def tell() -> None:
        message = "Waiting for another command, which is preparing %s."
        logging.getLogger("regulax").warning(message, title or "the same data")

    with _claims() as claims:
        claims.wait_for(folder.name, tell)
        yield lambda: claims.holds(folder.name)


def _use(folder: Path) -> str:
    return f"{folder.name}.use"


def _claims() -> Claims:
    return Claims(cache_folder("data") / "claims")


def _is_complete(folder: Path) -> bool:
    try:
        return (folder / _COMPLETE).read_bytes() == _checksum(folder)
    except FileNotFoundError:
        return False


def _checksum(folder: Path) -> bytes:
    files = (file for file in folder.iterdir() if file.is_file() and file.name != _COMPLETE)
    return b"%d" % checksums.of_files(files, _CHECKED)


def _build(
    folder: Path, title: str, fill: Callable[[Path], None], is_ours: Callable[[], bool]
) -> bool:
    if not (unfinished := folder / UNFINISHED).is_dir():
        shutil.rmtree(folder, ignore_errors=True)
        unfinished.mkdir(parents=True)
    (folder / _TITLE).write_text(title, "utf-8")
    try:
        fill(folder)
    except BaseException:
        # Even a refusal may pass, as after a fault of the disk. What is never resumed gets evicted.
        if is_ours() and not any(unfinished.iterdir()):
            shutil.rmtree(folder, ignore_errors=True)
        raise
    if not is_ours():  # it stood still, and another began to write the same files
        return False
    shutil.rmtree(unfinished)
    (folder / _COMPLETE).write_bytes(_checksum(folder))
    return True


@functools.cache
def _code_version() -> str:
    """Data is decoded again after any change to the code that decodes it."""
    digest = hashlib.sha256(f"{PIL.__version__} {np.__version__}".encode())
    for file in sorted(Path(__file__).parent.rglob("*.py")):
        digest.update(file.read_bytes())
    return digest.hexdigest()
