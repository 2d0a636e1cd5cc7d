"""Who is working on what, among processes that share nothing but a folder.

Many cluster file systems have no locks, and no bucket has. So an owner makes an empty file
`NAME@OWNER`, lists the folder, and gives way if another has one too. Of two that come together, at
least one sees the other. Owners keep touching `@OWNER`, and the claims of one that stops expire.
"""

import contextlib
import functools
import os
import random
import socket
import threading
import time
import uuid
import zlib
from collections import defaultdict
from collections.abc import Callable, Iterable
from pathlib import Path
from typing import Self

import psutil

from regulax import places
from regulax.places import Place

RENEWAL, EXPIRY = 10.0, 90.0  # seconds; NFS may show a file's time a minute late
_LONGEST_PAUSE, _SILENT_SECONDS = 4.0, 3.0


class Claims:
    """One owner. Its claims end with `close`, with its process, or by expiry."""

    def __init__(self, folder: Place) -> None:
        self._folder, self._held = folder, set[str]()
        self._owner = (
            f"{_machine()}-{os.getpid()}-{_start(psutil.Process())}-{uuid.uuid4().hex[:8]}"
        )
        self._renewing: threading.Event | None = None
        self._ahead = 0.0  # the server's clock, of this machine's

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def share(self, names: Iterable[str]) -> None:
        """Claim them, whoever else does."""
        self._held.update(names := [*names])
        places.each(places.touch, map(self._file, names))
        if self._renewing is None:
            self._renewing = threading.Event()
            threading.Thread(target=self._renew, args=[self._renewing], daemon=True).start()

    def take(self, names: Iterable[str]) -> set[str]:
        """Claim those that no other owner has, and return them."""
        self.share(wanted := {*names})
        lost = wanted & self._others(tidy=True).keys()
        self.release(lost)
        return wanted - lost

    def wait_for(self, name: str, tell: Callable[[], object], only_if_dead: bool = False) -> bool:
        """Take it once it is free. With `only_if_dead`, give up when its owner shows life."""
        began, pause, has_told = time.monotonic(), 0.05, False
        first_seen: dict[str, float] = {}
        while not self.take([name]):
            while True:  # it only looks, since trying would get in the way of others
                time.sleep(random.SystemRandom().uniform(0, pause))
                pause = min(1.5 * pause, _LONGEST_PAUSE)
                if not (owners := self._others().get(name)):
                    break
                for owner, renewed in owners.items() if only_if_dead else ():
                    if _is_here(owner) or first_seen.setdefault(owner, renewed) != renewed:
                        return False
                if not has_told and time.monotonic() - began > _SILENT_SECONDS:
                    has_told = True
                    tell()
        return True

    def taken(self) -> set[str]:
        """By other owners. Nothing is written."""
        return {*self._others()}

    def holds(self, name: str) -> bool:
        """Not if this owner stood still for so long that another took over."""
        return self._file(name).exists()

    def release(self, names: Iterable[str]) -> None:
        self._held.difference_update(names := [*names])
        places.each(places.unlink, map(self._file, names))

    def close(self) -> None:
        if self._renewing:
            self._renewing.set()
            self._renewing = None
        with contextlib.suppress(OSError):  # they expire anyway
            self.release(self._held)

    def _renew(self, closed: threading.Event) -> None:
        while not closed.wait(RENEWAL):
            self._held.add("")
            with contextlib.suppress(OSError):
                places.touch(self._file(""))

    def _others(self, tidy: bool = False) -> dict[str, dict[str, float]]:
        """By name, the living owners with their last renewals."""
        files: dict[str, dict[str, float]] = defaultdict(dict)
        for file, changed in places.times(self._folder).items():
            name, _, owner = file.rpartition("@")
            files[owner][name] = changed
        # Just after a write, the server's own clock is known, so those of machines need not agree.
        own = files.pop(self._owner, {})
        if tidy and own:
            self._ahead = max(own.values()) - time.time()
        now, found = time.time() + self._ahead, defaultdict[str, dict[str, float]](dict)
        for owner, names in files.items():
            if _is_alive(owner, now - (renewed := max(names.values()))):
                for name in filter(None, names):
                    found[name][owner] = renewed
            elif tidy:
                places.each(places.unlink, (self._folder / f"{name}@{owner}" for name in names))
        return found

    def _file(self, name: str) -> Place:
        return self._folder / f"{name}@{self._owner}"


def _is_alive(owner: str, silence: float) -> bool:
    """On this machine, a process that has ended or that was only suspended is known at once."""
    if not _is_here(owner):
        return silence < EXPIRY
    pid, start = map(int, owner.split("-")[1:3])
    try:
        process = psutil.Process(pid)
        # A container that is started again has the same numbers.
        status = process.status() if abs(_start(process) - start) < 2 else psutil.STATUS_ZOMBIE
    except psutil.Error:
        return False
    return status == psutil.STATUS_STOPPED or (status != psutil.STATUS_ZOMBIE and silence < EXPIRY)


def _start(process: psutil.Process) -> int:
    return round(process.create_time())


def _is_here(owner: str) -> bool:
    return owner.startswith(f"{_machine()}-")


@functools.cache
def _machine() -> str:
    """The same only for processes that see each other: not across containers, users or reboots."""
    space = Path("/proc/self/ns/pid").resolve().name
    facts = socket.gethostname(), round(psutil.boot_time()), space, psutil.Process().username()
    return f"{zlib.crc32(repr(facts).encode()):08x}"
