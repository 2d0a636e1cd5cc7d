"""The output folder. Every write is atomic, and replaces only what regulax wrote."""

import functools
import hashlib
import itertools
import json
import logging
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import contextmanager
from pathlib import PurePosixPath
from typing import TypeVar

from regulax import checksums, places
from regulax.claims import EXPIRY, Claims
from regulax.errors import InputError
from regulax.places import Place, Remote, Where
from regulax.store import migrations
from regulax.store.examples import StudyExamples
from regulax.store.manifest import Manifest
from regulax.store.record import FORMAT, Record, Stored

D = TypeVar("D", bound=Stored)

MANIFEST = "manifest.json"
ABOUT = "about.json"  # written last in a folder of arrays, which counts only once it has one
_EXAMPLES = "examples.json"
# The CSV files that not every study has.
FRAMES = ("classes", "effects", "yardsticks", "scores", "across", "costs", "budgets", "predictions")
_TABLES = tuple(f"{name}.csv" for name in ("runs", "table", *FRAMES))
_TEXTS = ("table.md", "table.tex", "paper.tex", "methods.tex", "recipe.py", "report.html")
_DERIVED = (*_TABLES, *_TEXTS, _EXAMPLES)
_RESERVED = (MANIFEST, "records", "weights", "figures", *_DERIVED)
_AT_ONCE = 1000  # records
_MOST_PARSED = 2**28  # bytes of records that a folder remembers


class Folder:
    """The files of one study."""

    def __init__(self, path: Where) -> None:
        self.path = places.place(path)
        self.private = self.path.resolve() / ".regulax"
        self.checkpoints, self.claims = self.private / "checkpoints", self.private / "claims"
        self._ledger = self.path / ".written"  # the digest of each table and figure ever published
        self._parsed: dict[str, tuple[int, Record | None]] = {}
        self._parsed_bytes = 0
        self._versions: dict[str, str] = {}  # in a bucket, of the parsed records
        self._is_marked = False

    def check(self) -> None:
        """Refuse a folder in which a study would replace someone else's files."""
        if self.path.is_file():
            raise InputError(f"The output folder {self.path} is a file.")
        # Git and many copies drop the private folder, but keep the manifest.
        there = {path.name for path in self.path.glob("*")}
        if self.private.name in there or self.manifest() is not None:
            return
        if taken := [name for name in _RESERVED if name in there]:
            raise InputError(
                f"{self.path} holds {', '.join(taken)}, which regulax did not write and would "
                "replace. Choose another output folder."
            )

    @contextmanager
    def claimed(self, wait: bool = False) -> Iterator[None]:
        """Hold the folder for one command."""

        def tell() -> None:
            message = "Waiting for another command on %s. If it was killed, that takes up to %d s."
            logging.getLogger("regulax").warning(message, self.path, EXPIRY)

        if not self._is_marked:
            self.check()
            mark = self.private / ".gitignore"  # it also makes the folder, in a bucket
            if not mark.exists():
                places.write(mark, b"*\n")
            self._is_marked = True
        with Claims(self.claims) as claims:
            if not claims.wait_for("folder", tell, only_if_dead=not wait):
                raise InputError(f"Another regulax command is using {self.path}.")
            yield

    def publish(self, contents: Mapping[str, bytes]) -> None:
        """Write tables, figures or a recipe. One that a user has edited is first moved aside."""
        ledger, new = places.read(self._ledger) or b"", {}
        found = places.each(places.read, (self.path / name for name in contents))
        for (name, content), there in zip(contents.items(), found, strict=True):
            if there not in (None, content) and _digest(there or b"") not in ledger:
                own = PurePosixPath(name)
                others = (own.with_stem(f"{own.stem}.yours-{n}") for n in itertools.count(1))
                paths = (self.path / str(other) for other in others)
                places.move(self.path / name, next(path for path in paths if not path.exists()))
            if there != content:
                new[self.path / name] = content
        if lines := [own + b"\n" for own in map(_digest, contents.values()) if own not in ledger]:
            places.write(self._ledger, b"".join([ledger, *lines]))
        places.each(lambda path: places.write(path, new[path]), new)

    def withdraw(self) -> None:
        """Remove the tables and figures of an earlier command, so that they never pass as new."""
        if derived := self.derived():
            ledger = places.read(self._ledger) or b""
            places.each(places.unlink, (p for p, own in derived.items() if _digest(own) in ledger))

    def set_aside(self, manifest: Manifest) -> Place:
        """Copy the present table, with all that it is made from, into a new folder in earlier/."""
        folders = (self.path / "earlier" / str(number) for number in itertools.count(1))
        target = next(folder for folder in folders if not folder.exists())
        arms = [
            arm for setting in manifest.settings for arm in (*setting.arms, *setting.yardsticks)
        ]
        runs = {run for arm in arms for run in arm.runs.values()}

        def copy(name: str) -> None:
            if (content := places.read(self.path / name)) is not None:
                places.write(target / name, content)

        names = [*self._derived(), *(f"records/{run}.json" for run in runs)]
        places.each(copy, [MANIFEST, *names], target)
        # No command of this release can lead back to the weights of an earlier one.
        for run in runs if manifest.format < FORMAT else ():
            places.copy_all(self.weights(run), target / "weights" / run)
        return target

    def write_manifest(self, manifest: Manifest, indent: int | None = 1) -> None:
        places.write(self.path / MANIFEST, _encoded(manifest, indent))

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
        self.publish({_EXAMPLES: _encoded(examples)})

    def examples(self) -> StudyExamples | None:
        return _read(self.path / _EXAMPLES, StudyExamples, dict)

    def write_record(self, record: Record) -> None:
        places.write(self.record_file(record.id), _encoded(record))

    def read_record(self, run: str, again: bool = True) -> Record | None:
        """The record of a run, or None if it is missing or damaged and so still to be done.

        Other processes write records too, so the file is read `again`, unless what is wanted of it
        cannot change once the run has ended well.
        """
        known = self._parsed.get(run, (0, None))[1]
        if known and known.status == "ok" and not again:
            return known
        return self._parse(run, places.read(self.record_file(run)))

    def read_records(self, runs: Iterable[str]) -> dict[str, Record | None]:
        """From a bucket, one listing tells which have to be fetched."""
        runs, folder = [*dict.fromkeys(runs)], self.path / "records"
        if not (isinstance(folder, Remote) and runs):
            return {run: self.read_record(run) for run in runs}
        now = {name.removesuffix(".json"): own.version for name, own in folder.objects().items()}
        there = [run for run in runs if run in now]
        found = {run: self._parsed[run][1] for run in there if self._versions.get(run) == now[run]}
        new = [run for run in there if run not in found]
        texts = places.each(places.read, map(self.record_file, new))
        for run, text in zip(new, texts, strict=True):
            found[run], self._versions[run] = self._parse(run, text), now[run]
        return {run: found.get(run) for run in runs}

    def read_few(self, runs: Iterable[str]) -> list[Record | None]:
        """For so few that listing a bucket would cost more than it saves."""
        return places.each(self.read_record, runs, self.path)

    def records(self) -> Iterator[Record]:
        """Every readable record, whether or not the manifest names it."""
        runs = sorted(path.name.removesuffix(".json") for path in self.path.glob("records/*.json"))
        for first in range(0, len(runs), _AT_ONCE):
            yield from filter(None, self.read_records(runs[first : first + _AT_ONCE]).values())

    def record_file(self, run: str) -> Place:
        return self.path / "records" / f"{run}.json"

    def checkpoint(self, run: str, step: int) -> Place:
        return self.checkpoints / f"{run}-{step}"

    def with_weights(self, runs: Iterable[str]) -> set[str]:
        """Those of the runs that have some."""
        there = [*{path.name for path in self.path.glob("weights/*")}.intersection(runs)]
        are_whole = places.each(lambda run: (self.weights(run) / ABOUT).exists(), there, self.path)
        return {*itertools.compress(there, are_whole)}

    def weights(self, run: str) -> Place:
        return self.path.resolve() / "weights" / run

    def derived(self) -> dict[Place, bytes]:
        """The tables, figures and other files that follow from the records."""
        return {self.path / name: content for name, content in self._derived().items()}

    def _derived(self) -> dict[str, bytes]:
        there = {path.name for path in self.path.glob("*")}
        figures = [
            f"figures/{name}" for name in places.times(self.path / "figures") if "/" not in name
        ]
        names = [*(name for name in _DERIVED if name in there), *figures]
        contents = places.each(places.read, (self.path / name for name in names))
        # A figure counts under its own name only: a copy that a user made has the same digest.
        return {
            name: own
            for name, own in zip(names, contents, strict=True)
            if own is not None
            and (name in _DERIVED or stamp(PurePosixPath(name).stem).encode() in own)
        }

    def _parse(self, run: str, text: bytes | None) -> Record | None:
        text = text or b""
        if (known := self._parsed.get(run)) is None or known[0] != hash(text):
            if self._parsed_bytes > _MOST_PARSED:
                self._parsed, self._versions, self._parsed_bytes = {}, {}, 0
            record = _decoded(self.record_file(run), text, Record, migrations.record)
            self._parsed[run] = known = hash(text), record
            self._parsed_bytes += len(text)
            self._versions.pop(run, None)
        return known[1]


def stamp(figure: str) -> str:
    """What the files of a figure say in their metadata."""
    return f"regulax figure {figure}."


def _digest(content: bytes) -> bytes:
    return hashlib.sha256(content).hexdigest().encode()


def _encoded(document: Stored, indent: int | None = None) -> bytes:
    content = checksums.sealed(json.loads(document.model_dump_json()) | {"format": FORMAT})
    separators = (",", ": " if indent else ":")
    return json.dumps(content, ensure_ascii=False, indent=indent, separators=separators).encode()


def _read(path: Place, kind: type[D], upgrade: Callable[[dict], dict]) -> D | None:
    return _decoded(path, places.read(path) or b"", kind, upgrade)


def _decoded(path: Place, text: bytes, kind: type[D], upgrade: Callable[[dict], dict]) -> D | None:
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
