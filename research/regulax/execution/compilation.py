"""JAX's persistent compilation cache, made safe against kills and damage."""

import contextlib
import zlib
from pathlib import Path

import filelock
import jax

from regulax.cache import cache_folder

_MAX_BYTES = 2 * 2**30
_ZSTANDARD = b"\x28\xb5\x2f\xfd"  # what JAX writes in place of zlib, if that package is installed


def use_cache() -> None:
    """Keep compiled programs between commands, unless the user has set up a cache of their own."""
    if jax.config.values["jax_compilation_cache_dir"]:
        return
    with contextlib.suppress(OSError):  # a read-only home costs only time
        folder = cache_folder("programs")
        sweep(folder)
        jax.config.update("jax_compilation_cache_dir", str(folder))
        jax.config.update("jax_compilation_cache_max_size", _MAX_BYTES)
        jax.config.update("jax_persistent_cache_min_compile_time_secs", 0.05)


def sweep(folder: Path) -> None:
    """Remove entries that are cut short or damaged. JAX never replaces one, so it would stay."""
    # With a size limit, JAX holds this lock while it writes, and writes the access time last.
    with filelock.FileLock(folder / ".lockfile", timeout=10):
        mark = folder / ".swept"
        swept = mark.stat().st_mtime_ns if mark.exists() else 0
        mark.touch()
        for entry in folder.glob("*-cache"):
            used = entry.with_name(entry.name.removesuffix("cache") + "atime")
            is_cut = not used.exists() or not used.stat().st_size
            if is_cut or (entry.stat().st_ctime_ns >= swept and not _unpacks(entry.read_bytes())):
                entry.unlink()


def _unpacks(content: bytes) -> bool:
    try:
        return content.startswith(_ZSTANDARD) or bool(zlib.decompress(content))
    except zlib.error:
        return False
