"""The output folder. Every write is atomic, and replaces only what regulax wrote."""

import json
import os
import uuid
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import TypeVar

import filelock
import pydantic

from regulax.errors import InputError
from regulax.store.document import FORMAT, Document
from regulax.store.manifest import Manifest
from regulax.store.record import Record

D = TypeVar("D", bound=Document)

MANIFEST = "manifest.json"
_MARKER = ".regulax"
_RESERVED = (MANIFEST, "records", "weights", "figures", "recipe.py", "report.html")
_RESERVED_TABLES = ("runs.csv", "effects.csv", "classes.csv", "table.csv", "table.md", "table.tex")


class Folder:
    """The files of one study."""

    def __init__(self, path: str | Path) -> None:
        self.path = Path(path).expanduser()

    def check(self) -> None:
        """Refuse a folder in which a study would replace someone else's files."""
        if self.path.exists() and not self.path.is_dir():
            raise InputError(f"The output folder {self.path} is a file.")
        if (self.path / _MARKER).exists() or self._holds_study():
            return
        taken = [name for name in _RESERVED + _RESERVED_TABLES if (self.path / name).exists()]
        if taken:
            raise InputError(
                f"{self.path} holds {', '.join(taken)}, which regulax did not write and would "
                "replace. Choose another output folder."
            )

    @contextmanager
    def claimed(self) -> Iterator[None]:
        """Hold the folder for one command. The lock ends with its process, however that ends."""
        self.check()
        self.path.mkdir(parents=True, exist_ok=True)
        (self.path / _MARKER).mkdir(exist_ok=True)
        lock = filelock.FileLock(self.path / _MARKER / "lock")
        try:
            lock.acquire(blocking=False)
        except filelock.Timeout:
            raise InputError(f"Another regulax command is using {self.path}.") from None
        try:
            yield
        finally:
            lock.release()

    def publish(self, name: str, content: bytes) -> Path:
        """Write a file whole or not at all."""
        target = self.path / name
        target.parent.mkdir(parents=True, exist_ok=True)
        draft = target.with_name(f".{uuid.uuid4().hex}.tmp")
        try:
            with draft.open("wb") as file:
                file.write(content)
                file.flush()
                os.fsync(file.fileno())
            draft.replace(target)
        finally:
            draft.unlink(missing_ok=True)
        return target

    def write_manifest(self, manifest: Manifest) -> None:
        self.publish(MANIFEST, manifest.model_dump_json(indent=1).encode())

    def read_manifest(self) -> Manifest:
        manifest = _read(self.path / MANIFEST, Manifest)
        if manifest is None:
            raise InputError(f"{self.path} holds no study: {MANIFEST} is missing or damaged.")
        return manifest

    def write_record(self, record: Record) -> None:
        self.publish(f"records/{record.id}.json", record.model_dump_json().encode())

    def read_record(self, run: str) -> Record | None:
        """The record of a run, or None if it is missing or damaged and so still to be done."""
        return _read(self.path / "records" / f"{run}.json", Record)

    def records(self) -> Iterator[Record]:
        """Every readable record, whether or not the manifest names it."""
        for path in sorted(self.path.glob("records/*.json")):
            if record := _read(path, Record):
                yield record

    def weights(self, run: str) -> Path:
        return self.path.resolve() / "weights" / run

    def _holds_study(self) -> bool:
        # Git and many copies drop the marker.
        return _read(self.path / MANIFEST, Manifest) is not None


def _read(path: Path, kind: type[D]) -> D | None:
    try:
        content = json.loads(path.read_bytes())
    except (FileNotFoundError, NotADirectoryError, ValueError):
        return None
    version = content.get("format") if isinstance(content, dict) else None
    if isinstance(version, int) and version > FORMAT:
        raise InputError(f"{path} has format {version}, from a newer regulax. Upgrade to read it.")
    try:
        return kind.model_validate(content)
    except pydantic.ValidationError:
        return None
