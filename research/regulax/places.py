"""Reading and writing files alike, whether they lie on a disk or in a bucket."""

import contextlib
import errno
import fnmatch
import functools
import importlib.util
import logging
import math
import os
import re
import shutil
import tempfile
import time
import uuid
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from pathlib import Path
from typing import Any, NamedTuple, TypeVar

from regulax.errors import InputError

T = TypeVar("T")

PATIENCE = 120  # seconds, for a server that does not answer
_OUTAGE_GAP = 100  # seconds between two failures, past which the second begins a new outage
_REQUESTS = 32  # at a time
_LIBRARIES = {"gs": ("gcsfs", "gcs"), "s3": ("s3fs", "s3")}  # and the extra that brings each
# Path() drops one of the slashes, and a single letter is a Windows drive.
_URL = re.compile(r"([A-Za-z][A-Za-z0-9+.-]+):/+(.*)", re.DOTALL)
_outages: dict[str, tuple[float, float]] = {}  # by scheme, the first and the latest failure


class Stored(NamedTuple):
    size: int
    time: float  # of its last change, by the server's clock
    version: str


@dataclass(frozen=True, order=True)
class Remote:
    """An object in a bucket, or a prefix of some, with the methods of `Path` that regulax uses.

    It is no `os.PathLike`, so nothing can take it for a local path.
    """

    scheme: str
    key: str  # with the bucket

    def __str__(self) -> str:
        return f"{self.scheme}://{self.key}"

    def __truediv__(self, name: str) -> "Remote":
        return Remote(self.scheme, f"{self.key}/{name}") if name else self

    @property
    def name(self) -> str:
        return self.key.rpartition("/")[2]

    @property
    def bucket(self) -> "Remote":
        return Remote(self.scheme, self.key.partition("/")[0])

    @property
    def parent(self) -> "Remote":
        return Remote(self.scheme, self.key.rpartition("/")[0] or self.key)

    def resolve(self) -> "Remote":
        return self

    def exists(self) -> bool:
        return bool(self._kind())

    def is_file(self) -> bool:
        return self._kind() == "file"

    def is_dir(self) -> bool:
        return self._kind() == "directory"

    def read_bytes(self) -> bytes:
        return self.ask("cat_file", self.key)

    def read_text(self, encoding: str = "utf-8") -> str:
        return self.read_bytes().decode(encoding)

    def glob(self, pattern: str) -> list["Remote"]:
        first, _, rest = pattern.partition("/")
        listed = self._listed("ls").items()
        found = [(self / n, own) for n, own in listed if n and fnmatch.fnmatchcase(n, first)]
        if not rest:
            return [path for path, _ in found]
        folders = [path for path, own in found if own["type"] == "directory"]
        return [path for paths in each(lambda own: own.glob(rest), folders) for path in paths]

    def objects(self) -> dict[str, Stored]:
        """All at any depth, by their names from here. If this is an object, its name is empty."""
        found = {}
        for name, own in self._listed("find").items():
            if own["type"] != "file":
                continue
            changed = own.get("LastModified") or own["mtime"]
            version = own.get("ETag") or f"{own['generation']} {own.get('crc32c')}"
            found[name] = Stored(own["size"], changed.timestamp(), version)
        return found

    def ask(self, method: str, *arguments: Any, **options: Any) -> Any:
        """Call fsspec. Any failure is an `OSError`, so that none passes for a fault of a run."""
        while True:
            try:
                answer = getattr(_file_system(self.scheme), method)(*arguments, **options)
            except FileNotFoundError:
                _outages.pop(self.scheme, None)
                if method == "pipe_file":
                    raise OSError(f"There is no bucket {self.bucket}") from None
                raise FileNotFoundError(errno.ENOENT, "No such object", str(self)) from None
            except Exception as error:  # each library has errors of its own
                reason = " ".join(str(error).split()).rstrip(".") or type(error).__name__
                if isinstance(error, PermissionError):
                    reason += ". Check the credentials, and their rights on the bucket"
                if not (_may_pass(error) and self._waits(reason)):
                    raise OSError(f"{self}: {reason}") from error
            else:
                _outages.pop(self.scheme, None)
                return answer

    def _waits(self, reason: str) -> bool:
        """All requests share one patience, so that those on the way out do not wait anew."""
        now = time.monotonic()
        began, latest = _outages.get(self.scheme, (now, -math.inf))
        if now - latest > _OUTAGE_GAP:
            began = now
            logging.getLogger("regulax").warning("%s: %s. Trying again.", self, reason)
        _outages[self.scheme] = began, now
        time.sleep(1)
        return now - began < PATIENCE

    def _kind(self) -> str:
        with contextlib.suppress(FileNotFoundError):
            return self.ask("info", self.key)["type"]
        return ""

    def _listed(self, method: str) -> dict[str, dict[str, Any]]:
        try:
            found = self.ask(method, self.key, detail=True)
        except FileNotFoundError:
            return {}
        listed = {}
        for own in found.values() if isinstance(found, dict) else found:
            name = own["name"][len(self.key) + 1 :].rstrip("/")
            # Some programs mark a folder by an empty object, with a slash at its end or without.
            if own["name"].endswith("/"):
                own = own | {"type": "directory"}
            is_below = f"{own['name']}/".startswith(f"{self.key}/")
            if is_below and (name not in listed or own["type"] == "directory"):
                listed[name] = own
        return listed


Place = Path | Remote
Where = str | os.PathLike[str] | Remote  # as users give it


def place(where: Where) -> Place:
    """A URL that regulax cannot open is refused: as a path, it would make a local folder."""
    if isinstance(where, Remote):
        return where
    if not (match := _URL.fullmatch(os.fspath(where))):
        return Path(where).expanduser()
    scheme, parts = match[1].lower(), [part for part in match[2].split("/") if part]
    if scheme not in _LIBRARIES:
        raise InputError(f"regulax cannot open {where}. Use a path, or a URL on gs:// or s3://.")
    library, extra = _LIBRARIES[scheme]
    if importlib.util.find_spec(library) is None:
        raise InputError(
            f"{scheme}:// needs {library}. In the regulax checkout, run: pip install '.[{extra}]'"
        )
    if not parts or {".", ".."} & {*parts}:
        raise InputError(f"Expected {scheme}://BUCKET/NAME, without . or .. in it, not {where}.")
    if scheme == "gs":  # or the reader of TFDS would switch off a cloud machine's own credentials
        os.environ.setdefault("NO_GCE_CHECK", "false")
    return Remote(scheme, "/".join(parts))


def read(file: Place) -> bytes | None:
    try:
        return file.read_bytes()
    except (FileNotFoundError, NotADirectoryError):
        return None


def write(file: Place, content: bytes) -> None:
    """Whole or not at all."""
    if isinstance(file, Remote):
        file.ask("pipe_file", file.key, content)
        return
    file.parent.mkdir(parents=True, exist_ok=True)
    draft = file.with_name(f".{uuid.uuid4().hex}.tmp")
    try:
        with draft.open("wb") as opened:
            opened.write(content)
            opened.flush()
            os.fsync(opened.fileno())
        draft.replace(file)
    finally:
        draft.unlink(missing_ok=True)


def touch(file: Place) -> None:
    """Make an empty file, or renew its time."""
    if isinstance(file, Remote):
        return write(file, b"")
    file.parent.mkdir(parents=True, exist_ok=True)
    return file.touch()


def copy(source: Place, target: Place) -> None:
    if isinstance(target, Remote):
        return write(target, source.read_bytes())
    target.parent.mkdir(parents=True, exist_ok=True)
    if isinstance(source, Remote):
        return source.ask("get_file", source.key, str(target))
    shutil.copyfile(source, target)
    return None


def move(source: Place, target: Place) -> None:
    if isinstance(source, Path) and isinstance(target, Path):
        source.replace(target)
    else:
        copy(source, target)
        unlink(source)


def unlink(file: Place) -> None:
    with contextlib.suppress(FileNotFoundError):
        file.ask("rm_file", file.key) if isinstance(file, Remote) else file.unlink()


def remove(folder: Place) -> None:
    if isinstance(folder, Remote):
        each(unlink, [folder / name for name in folder.objects()])
    else:
        shutil.rmtree(folder, ignore_errors=True)


def times(path: Place) -> dict[str, float]:
    """When each file below it was last changed, by its name from there, as in `Remote.objects`."""
    if isinstance(path, Remote):
        return {name: own.time for name, own in path.objects().items()}
    found = {"": path.stat().st_mtime} if path.is_file() else {}
    for folder, _, names in os.walk(path):
        prefix = f"{Path(folder).relative_to(path).as_posix()}/".removeprefix("./")
        for name in names:
            with contextlib.suppress(FileNotFoundError):  # another process may remove it
                found[prefix + name] = Path(folder, name).stat().st_mtime
    return found


def copy_all(source: Place, target: Place) -> None:
    far = target if isinstance(target, Remote) else source
    each(lambda name: copy(source / name, target / name), times(source), far)


def move_all(source: Path, target: Place) -> None:
    source.rename(target) if isinstance(target, Path) else copy_all(source, target)


@contextlib.contextmanager
def draft_for(folder: Place) -> Iterator[Path]:
    """A temporary folder, from which files can be moved there without needing room twice."""
    if isinstance(folder, Path):
        folder.mkdir(parents=True, exist_ok=True)
    beside = folder if isinstance(folder, Path) else None
    with tempfile.TemporaryDirectory(".draft", dir=beside, ignore_cleanup_errors=True) as draft:
        yield Path(draft).resolve()


@contextlib.contextmanager
def on_disk(folder: Place) -> Iterator[Path]:
    """The folder itself, or a copy for libraries that take only paths."""
    if isinstance(folder, Path):
        yield folder
        return
    with tempfile.TemporaryDirectory() as scratch:
        copy_all(folder, Path(scratch))
        yield Path(scratch)


def each(function: Callable[[Any], T], items: Iterable[Any], at: Place | None = None) -> list[T]:
    """For places, or for things that are done `at` one. In a bucket, the requests overlap."""
    if len(items := [*items]) < 2 or not isinstance(at or items[0], Remote):
        return [*map(function, items)]
    threads = ThreadPoolExecutor(_REQUESTS)
    try:
        return [*threads.map(function, items)]
    finally:
        threads.shutdown(cancel_futures=True)


@functools.cache
def _file_system(scheme: str) -> Any:
    # Other machines write too, so no listing is remembered.
    if scheme == "s3":
        from s3fs import S3FileSystem

        return S3FileSystem(use_listings_cache=False, skip_instance_cache=True)
    from gcsfs.core import GCSFileSystem  # the default class asks a second service about buckets

    logging.getLogger("gcsfs").setLevel(logging.CRITICAL)
    return GCSFileSystem(use_listings_cache=False, skip_instance_cache=True)


def _may_pass(error: Exception) -> bool:
    """A lost connection or a busy server, as opposed to a refusal."""
    names = {kind.__name__ for kind in type(error).__mro__}
    broken = {"ConnectionError", "ClientConnectionError", "ClientPayloadError", "HTTPClientError"}
    status: Any = getattr(error, "code", None) if "HttpError" in names else None
    is_busy = getattr(error, "errno", None) in (errno.EIO, errno.EBUSY)
    return bool(names & {*broken, "TimeoutError"}) or is_busy or status in (429, 500, 502, 503, 504)
