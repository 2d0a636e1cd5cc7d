"""Whether a folder's report is already the one that its results would give."""

import hashlib
import importlib.metadata
import os
from collections.abc import Iterable, Mapping
from pathlib import Path

from regulax import places
from regulax.report.results import Results
from regulax.store.folder import Folder

_PACKAGE = Path(__file__).resolve().parents[1]
_LIBRARIES = ("fonttools", "jinja2", "matplotlib", "numpy", "pandas", "pillow", "scipy")


def is_fresh(results: Results) -> bool:
    return places.read(_note(results)) == _state(results)


def mark_fresh(results: Results) -> None:
    places.write(_note(results), _state(results))


def _note(results: Results) -> places.Place:
    return Folder(results.path).private / "report"


def _state(results: Results) -> bytes:
    """A digest of all that the report follows from, and of its files as they are now."""
    parts = [_CODE, *(importlib.metadata.version(name).encode() for name in _LIBRARIES)]
    parts.append(results.manifest.model_dump_json().encode())
    for setting in (analysis.setting for analysis in results.analyses):
        for arm in (*setting.arms, *setting.yardsticks):
            parts.append(repr((arm.name, arm.lost_trials)).encode())
            parts.append(_digest(own.model_dump_json().encode() for own in arm.records.values()))
    return _digest([*parts, _of_files(Folder(results.path).derived())])


def _of_files(files: Mapping[places.Place, bytes]) -> bytes:
    named = sorted((os.fsencode(path.name), content) for path, content in files.items())
    return _digest(part for pair in named for part in pair)


def _digest(parts: Iterable[bytes]) -> bytes:
    digests = b"".join(hashlib.sha256(part).digest() for part in parts)
    return hashlib.sha256(digests).hexdigest().encode()


# Taken on import, so that it names the code that this process has loaded.
_FILES = *_PACKAGE.rglob("*.py"), *_PACKAGE.glob("report/formats/templates/*")
_CODE = _of_files({file: file.read_bytes() for file in _FILES})
