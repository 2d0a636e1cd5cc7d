"""Noticing damage to files. CRC-32 is enough for accidents, and as fast as a disk."""

import json
import zlib
from collections.abc import Iterable
from pathlib import Path
from typing import Any

_BLOCK = 2**20


def of_files(files: Iterable[Path]) -> int:
    """Of their names and contents."""
    total = 0
    for path in sorted(files):
        total = zlib.crc32(path.name.encode(), total)
        with path.open("rb") as file:
            while block := file.read(_BLOCK):
                total = zlib.crc32(block, total)
    return total


def sealed(content: dict[str, Any]) -> dict[str, Any]:
    """With a checksum of the values, which other line ends or spacing do not change."""
    return content | {"checksum": _of_values(content)}


def is_intact(content: dict[str, Any]) -> bool:
    """A document of format 1 has no checksum."""
    return "checksum" not in content or content["checksum"] == _of_values(content)


def _of_values(content: dict[str, Any]) -> int:
    values = {key: value for key, value in content.items() if key != "checksum"}
    return zlib.crc32(json.dumps(values, sort_keys=True).encode())
