"""Noticing damage to files. CRC-32 is enough for accidents, and as fast as a disk."""

import json
import zlib
from collections.abc import Iterable
from pathlib import Path
from typing import Any

_BLOCK = 2**20
_SAMPLES = 64


def of_files(files: Iterable[Path], most: int | None = None) -> int:
    """Of their names and contents.

    A file of over `most` bytes counts by its size, its time, and blocks from all over it.
    """
    total = 0
    for path in sorted(files):
        total, status = zlib.crc32(path.name.encode(), total), path.stat()
        stride = _BLOCK
        if most and status.st_size > most:
            total = zlib.crc32(b"%d %d" % (status.st_size, status.st_mtime_ns), total)
            stride = status.st_size // _SAMPLES
        with path.open("rb") as file:
            for start in range(0, status.st_size, stride):
                file.seek(start)
                total = zlib.crc32(file.read(_BLOCK), total)
    return total


def of_content(name: str, content: bytes) -> int:
    """What `of_files` gives for that one file."""
    return zlib.crc32(content, zlib.crc32(name.encode()))


def sealed(content: dict[str, Any]) -> dict[str, Any]:
    """With a checksum of the values, which other line ends or spacing do not change."""
    return content | {"checksum": _of_values(content)}


def is_intact(content: dict[str, Any]) -> bool:
    """A document of format 1 has no checksum."""
    return "checksum" not in content or content["checksum"] == _of_values(content)


def _of_values(content: dict[str, Any]) -> int:
    values = {key: value for key, value in content.items() if key != "checksum"}
    return zlib.crc32(json.dumps(values, sort_keys=True).encode())
