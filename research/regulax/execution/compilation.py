"""JAX's persistent compilation cache, made safe against kills."""

import contextlib
from pathlib import Path

import filelock
import jax

from regulax.cache import cache_folder

_MAX_BYTES = 2 * 2**30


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
    """Remove entries that a kill cut short. JAX never replaces one, so it would stay for good."""
    # With a size limit, JAX holds this lock while it writes, and writes the access time last.
    with filelock.FileLock(folder / ".lockfile", timeout=10):
        for entry in folder.glob("*-cache"):
            used = entry.with_name(entry.name.removesuffix("cache") + "atime")
            if not used.exists() or not used.stat().st_size:
                entry.unlink()
