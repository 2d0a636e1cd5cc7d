"""`regulax cache`."""

import time
from typing import Annotated

import typer

from regulax.cache import cache_folder

_MOST_LINES = 20


def cache(
    prune: Annotated[bool, typer.Option("--prune", help="Free all that no study uses.")] = False,
) -> None:
    """Show or free the cache of decoded data and compiled programs."""
    from filelock import FileLock

    from regulax.data import entries

    programs = cache_folder("programs")
    if prune:
        freed = entries.prune()
        with FileLock(programs / ".lockfile"):  # JAX holds it to read or write a program
            for file in programs.glob("[!.]*"):
                freed += file.stat().st_size
                file.unlink()
        print(f"Freed {_megabytes(freed)}.")
    found = entries.entries()
    data, limit = _megabytes(sum(entry.size for entry in found)), _megabytes(entries.limit())
    print(f"Cache: {programs.parent}\nDecoded data: {data} of at most {limit}")
    titled = [entry for entry in found if entry.title]
    for entry in titled[:_MOST_LINES]:
        last_use = time.strftime("%Y-%m-%d %H:%M", time.localtime(entry.last_use))
        use = "in use" if entry.is_in_use else last_use
        print(f"{_megabytes(entry.size):>14}  {use:16}  {entry.title}")
    if len(titled) > _MOST_LINES:
        print(f"  and {len(titled) - _MOST_LINES:,} that were used longer ago")
    print(f"Compiled programs: {_megabytes(sum(f.stat().st_size for f in programs.iterdir()))}")


def _megabytes(size: int) -> str:
    return f"{size / 1e6:,.1f} MB"
