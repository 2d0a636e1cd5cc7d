"""The files under a folder, and a signature that changes when any of them does."""

import dataclasses
import hashlib
import os
from collections.abc import Iterator
from pathlib import Path

from regulax.errors import InputError

_SYSTEM_NAMES = {"__macosx", "__pycache__", "@eadir", "$recycle.bin", "thumbs.db", "desktop.ini"}


@dataclasses.dataclass(frozen=True)
class Listing:
    root: Path
    files: list[str]  # relative, with forward slashes, in name order
    skipped: dict[str, str]  # path -> reason
    signature: str


def list_folder(root: Path) -> Listing:
    """Follows links, and passes over what systems and editors leave behind."""
    files, skipped = [], {}
    signature = hashlib.sha256(os.fsencode(root))
    try:
        for name, entry, reason in _walk(root, "", frozenset({root.resolve()})):
            if reason:
                skipped[name] = reason
            else:
                files.append(name)
            signature.update(os.fsencode(f"{name}\0{reason or stamp(entry)}\0"))
    except OSError as error:
        raise InputError(f"Cannot list {error.filename}: {error.strerror}.") from None
    return Listing(root, files, skipped, signature.hexdigest())


def stamp(file: Path | os.DirEntry[str]) -> str:
    try:
        status = file.stat()
    except OSError:
        return "unreadable"  # the reader says why, along with every other bad file
    # A copy can carry the old modification time, but not the old change time.
    return f"{status.st_size} {status.st_mtime_ns} {status.st_ctime_ns} {status.st_ino}"


def _walk(
    folder: Path, prefix: str, parents: frozenset[Path]
) -> Iterator[tuple[str, os.DirEntry[str], str | None]]:
    """(relative path, entry, the reason to skip it or None)."""
    with os.scandir(folder) as scan:
        entries = sorted(scan, key=lambda entry: entry.name)
    for entry in entries:
        name = prefix + entry.name
        if entry.name.startswith(".") or entry.name.lower() in _SYSTEM_NAMES:
            yield name, entry, "hidden or made by the system"
        elif entry.is_file():
            yield name, entry, None
        elif not entry.is_dir():
            if not Path(entry).exists():  # it may have been a whole class or split
                raise InputError(f"{entry.path} is a link to nothing; mend or remove it.")
            yield name, entry, "not a regular file"
        elif (target := Path(entry).resolve()) in parents or target in folder.resolve().parents:
            yield name, entry, "a link to a folder above it"
        elif inside := list(_walk(Path(entry), f"{name}/", parents | {target})):
            yield from inside
        else:
            yield name, entry, "an empty folder"
