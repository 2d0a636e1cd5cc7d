"""Which runs are being trained, and how far they are. Commands that share a folder rely on it."""

import contextlib

import filelock

from regulax.store.folder import Folder


class Claims:
    """A lock per run. It ends with the process that holds it, so no claim is ever stale."""

    def __init__(self, folder: Folder) -> None:
        self._path = folder.private / "running"
        self._held: dict[str, filelock.BaseFileLock] = {}

    def take(self, run: str) -> bool:
        self._path.mkdir(parents=True, exist_ok=True)
        lock = filelock.FileLock(self._path / f"{run}.lock")
        with contextlib.suppress(filelock.Timeout):
            lock.acquire(blocking=False)
            self._held[run] = lock
        return run in self._held

    def release(self, run: str) -> None:
        with contextlib.suppress(OSError):
            (self._path / run).unlink(missing_ok=True)
        self._held.pop(run).release()

    def release_all(self) -> None:
        for run in list(self._held):
            self.release(run)

    def is_taken(self, run: str) -> bool:
        file = self._path / f"{run}.lock"
        if not file.exists():
            return False
        try:
            with filelock.FileLock(file, blocking=False):
                return False
        except filelock.Timeout:
            return True

    def tell(self, run: str, fraction: float) -> None:
        with contextlib.suppress(OSError):  # only a progress bar depends on it
            (self._path / run).write_text(f"{fraction:.4f}")

    def fraction(self, run: str) -> float:
        try:
            return float((self._path / run).read_text())
        except (OSError, ValueError):
            return 0.0
