"""Which runs are done, which are being trained and how far. Commands that share a folder ask it."""

import contextlib
from collections import Counter
from pathlib import Path

import filelock

from regulax.store.folder import Folder

STATES = ("done", "running", "failed", "left")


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


def tally(path: Path) -> tuple[dict[tuple[str, str], Counter[str]], list[str]]:
    """Counts by arm and stage, and a line for each distinct failure. A diverged run is failed."""
    folder = Folder(path)
    manifest, claims = folder.read_manifest(), Claims(folder)
    counts: dict[tuple[str, str], Counter[str]] = {}
    problems: dict[str, None] = {}
    for setting in manifest.settings:
        seeds = [*setting.folds, setting.final_seed or 0] if setting.folds else manifest.seeds
        for arm in setting.arms:
            name = f"{setting.name}: {arm.name}" if len(manifest.settings) > 1 else arm.name
            runs = [("trials", run) for trial in arm.trials for run in trial.runs]
            # An exported study keeps a trial's score, and not its record.
            scored = {run for trial in arm.trials if trial.score is not None for run in trial.runs}
            runs += [("reported", arm.runs.get(seed, "unplanned")) for seed in seeds]
            tests = {run: arm.tests.get(seed, {}) for seed, run in arm.runs.items()}
            for stage, run in runs:
                record = folder.read_record(run)
                record = record and record.shown(setting.metric.key, tests.get(run, {}))
                if claims.is_taken(run):
                    state = "running"
                elif record and record.status != "ok":
                    state, problems[f"{name} {record.status}: {record.error}"] = "failed", None
                else:
                    state = "done" if record or run in scored else "left"
                counts.setdefault((name, stage), Counter())[state] += 1
    return counts, list(problems)
