"""Where decoded data and compiled programs are kept between commands."""

import os
import zlib
from pathlib import Path

import filelock
import platformdirs

from regulax.errors import InputError
from regulax.places import place

_ZSTANDARD = b"\x28\xb5\x2f\xfd"  # what JAX writes in place of zlib, if that package is installed


def cache_folder(name: str) -> Path:
    """A folder under `$REGULAX_CACHE` or the user's cache. Deleting it only costs time."""
    root = os.environ.get("REGULAX_CACHE") or platformdirs.user_cache_dir("regulax")
    if not isinstance(home := place(root), Path):
        raise InputError(f"REGULAX_CACHE must be a folder on this machine, not {root}.")
    folder = home.resolve() / name
    folder.mkdir(parents=True, exist_ok=True)
    return folder


def sweep(programs: Path, everything: bool = False) -> int:
    """Remove damaged compiled programs, which JAX never replaces. Returns the bytes freed."""
    # With a size limit, JAX holds this lock while it writes, and writes the access time last.
    # Without locks this raises: JAX would use a file in their place, which a kill leaves behind.
    with filelock.FileLock(programs / ".lockfile", timeout=10, fallback_to_soft=False):
        mark = programs / ".swept"
        swept, freed = mark.stat().st_mtime_ns if mark.exists() else 0, 0
        mark.touch()
        for entry in programs.glob("*-cache"):
            used = entry.with_name(entry.name.removesuffix("cache") + "atime")
            goes = everything or not used.exists() or not used.stat().st_size
            if not goes and entry.stat().st_ctime_ns >= swept:
                try:
                    content = entry.read_bytes()
                    goes = not (content.startswith(_ZSTANDARD) or zlib.decompress(content))
                except zlib.error:
                    goes = True
            if goes:
                freed += entry.stat().st_size
                entry.unlink()
                used.unlink(missing_ok=True)
    return freed
