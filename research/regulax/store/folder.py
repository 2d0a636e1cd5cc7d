"""The output folder. Every write is atomic, and replaces only what regulax wrote."""

import functools
import hashlib
import itertools
import json
import os
import shutil
import uuid
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any, TypeVar

import filelock

from regulax import checksums
from regulax.errors import InputError
from regulax.store import migrations
from regulax.store.examples import StudyExamples
from regulax.store.manifest import Manifest
from regulax.store.record import FORMAT, Record, Stored

D = TypeVar("D", bound=Stored)

MANIFEST = "manifest.json"
_EXAMPLES = "examples.json"
# The CSV files that not every study has.
FRAMES = ("classes", "effects", "yardsticks", "scores", "across", "costs", "budgets", "predictions")
_TABLES = tuple(f"{name}.csv" for name in ("runs", "table", *FRAMES))
_TEXTS = ("table.md", "table.tex", "paper.tex", "methods.tex", "recipe.py", "report.html")
_DERIVED = (*_TABLES, *_TEXTS, _EXAMPLES)
_RESERVED = (MANIFEST, "records", "weights", "figures", *_DERIVED)
_MOST_PARSED = 2**28  # bytes of records that a folder remembers


class Folder:
    """The files of one study."""

    def __init__(self, path: str | Path) -> None:
        self.path = Path(path).expanduser()
        self.private = self.path.resolve() / ".regulax"
        self.checkpoints = self.private / "checkpoints"
        self._ledger = self.path / ".written"  # the digest of each table and figure ever published
        self._parsed: dict[str, tuple[int, Record | None]] = {}
        self._parsed_bytes = 0

    def check(self) -> None:
        """Refuse a folder in which a study would replace someone else's files."""
        if self.path.exists() and not self.path.is_dir():
            raise InputError(f"The output folder {self.path} is a file.")
        # Git and many copies drop the private folder, but keep the manifest.
        if self.private.exists() or self.manifest() is not None:
            return
        if taken := [name for name in _RESERVED if (self.path / name).exists()]:
            raise InputError(
                f"{self.path} holds {', '.join(taken)}, which regulax did not write and would "
                "replace. Choose another output folder."
            )

    @contextmanager
    def claimed(self, wait: bool = False) -> Iterator[None]:
        """Hold the folder for one command. The lock ends with its process, however that ends."""
        self.check()
        self.private.mkdir(parents=True, exist_ok=True)
        lock = filelock.FileLock(self.private / "lock")
        try:
            lock.acquire(blocking=wait)
        except filelock.Timeout:
            raise InputError(f"Another regulax command is using {self.path}.") from None
        try:
            yield
        finally:
            lock.release()

    def publish(self, name: str, content: bytes) -> Path:
        """Write a table, figure or recipe. One that a user has edited is first moved aside."""
        target = self.path / name
        is_there = target.exists() and target.read_bytes() == content
        if target.exists() and not is_there and not self._is_ours(target):
            names = (target.with_stem(f"{target.stem}.yours-{n}") for n in itertools.count(1))
            target.rename(next(path for path in names if not path.exists()))
        self.path.mkdir(parents=True, exist_ok=True)
        with self._ledger.open("a+b") as ledger:
            ledger.seek(0)
            if _digest(content) not in ledger.read():
                ledger.write(_digest(content) + b"\n")
        if not is_there:
            _write(target, content)
        return target

    def withdraw(self) -> None:
        """Remove the tables and figures of an earlier command, so that they never pass as new."""
        for path in filter(self._is_ours, self.derived()):
            path.unlink()

    def set_aside(self, manifest: Manifest) -> Path:
        """Copy the present table, with all that it is made from, into a new folder in earlier/."""
        folders = (self.path / "earlier" / str(number) for number in itertools.count(1))
        target = next(folder for folder in folders if not folder.exists())
        arms = [
            arm for setting in manifest.settings for arm in (*setting.arms, *setting.yardsticks)
        ]
        runs = {run for arm in arms for run in arm.runs.values()}
        for path in (self.path / MANIFEST, *self.derived(), *map(self.record_file, runs)):
            if path.exists():
                _write(target / path.relative_to(self.path), path.read_bytes())
        # No command of this release can lead back to the weights of an earlier one.
        for path in map(self.weights, runs if manifest.format < FORMAT else ()):
            if path.exists():
                shutil.copytree(path, target / "weights" / path.name)
        return target

    def write_manifest(self, manifest: Manifest) -> None:
        _write(self.path / MANIFEST, _encoded(manifest, indent=1))

    def manifest(self) -> Manifest | None:
        upgrade = functools.partial(migrations.manifest, read=self.read_record)
        return _read(self.path / MANIFEST, Manifest, upgrade)

    def read_manifest(self) -> Manifest:
        manifest = self.manifest()
        if manifest is None:
            cause = f"{MANIFEST} is missing or damaged" if self.path.is_dir() else "it is no folder"
            raise InputError(f"{self.path} holds no study: {cause}.")
        return manifest

    def write_examples(self, examples: StudyExamples) -> None:
        """Publish the examples like a table, so that they are withdrawn with theirs."""
        self.publish(_EXAMPLES, _encoded(examples, separators=(",", ":")))

    def examples(self) -> StudyExamples | None:
        return _read(self.path / _EXAMPLES, StudyExamples, dict)

    def write_record(self, record: Record) -> None:
        _write(self.record_file(record.id), _encoded(record, separators=(",", ":")))

    def read_record(self, run: str) -> Record | None:
        """The record of a run, or None if it is missing or damaged and so still to be done."""
        path = self.record_file(run)
        content = _content(path)
        # The file is always read, since other processes write it. Parsing is what takes time.
        if (known := self._parsed.get(run)) is None or known[0] != hash(content):
            if self._parsed_bytes > _MOST_PARSED:
                self._parsed, self._parsed_bytes = {}, 0
            self._parsed[run] = known = (
                hash(content),
                _decoded(path, content, Record, migrations.record),
            )
            self._parsed_bytes += len(content)
        return known[1]

    def records(self) -> Iterator[Record]:
        """Every readable record, whether or not the manifest names it."""
        paths = sorted(self.path.glob("records/*.json"))
        return filter(None, (self.read_record(path.stem) for path in paths))

    def record_file(self, run: str) -> Path:
        return self.path / "records" / f"{run}.json"

    def checkpoint(self, run: str, step: int) -> Path:
        return self.checkpoints / f"{run}-{step}"

    def with_weights(self) -> set[str]:
        """The runs that have some."""
        return {path.name for path in self.path.glob("weights/*")}

    def weights(self, run: str) -> Path:
        return self.path.resolve() / "weights" / run

    def derived(self) -> list[Path]:
        """The tables, figures and other files that follow from the records."""
        # A figure counts under its own name only: a copy that a user made has the same digest.
        figures = filter(Path.is_file, self.path.glob("figures/*"))
        stamped = [p for p in figures if stamp(p.stem).encode() in p.read_bytes()]
        return [*filter(Path.is_file, (self.path / name for name in _DERIVED)), *stamped]

    def _is_ours(self, path: Path) -> bool:
        return self._ledger.exists() and _digest(path.read_bytes()) in self._ledger.read_bytes()


def stamp(figure: str) -> str:
    """What the files of a figure say in their metadata."""
    return f"regulax figure {figure}."


def _digest(content: bytes) -> bytes:
    return hashlib.sha256(content).hexdigest().encode()


def _encoded(document: Stored, **layout: Any) -> bytes:
    content = checksums.sealed(json.loads(document.model_dump_json()) | {"format": FORMAT})
    return json.dumps(content, ensure_ascii=False, **layout).encode()


def _write(target: Path, content: bytes) -> None:
    """Write a file whole or not at all."""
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


def _content(path: Path) -> bytes:
    try:
        return path.read_bytes()
    except (FileNotFoundError, NotADirectoryError):
        return b""


def _read(path: Path, kind: type[D], upgrade: Callable[[dict], dict]) -> D | None:
    return _decoded(path, _content(path), kind, upgrade)


def _decoded(path: Path, text: bytes, kind: type[D], upgrade: Callable[[dict], dict]) -> D | None:
    try:
        content = json.loads(text)
    except ValueError:
        return None
    if not isinstance(content, dict) or not checksums.is_intact(content):
        return None
    version = content.get("format")
    if isinstance(version, int) and version > FORMAT:
        raise InputError(f"{path} has format {version}, from a newer regulax. Upgrade to read it.")
    try:
        return kind.model_validate(upgrade(content) if version == 1 else content)
    except (ValueError, LookupError, TypeError, AttributeError):  # format 1 has no checksum
        return None
