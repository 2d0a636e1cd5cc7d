"""The state of each run that a manifest names."""

from collections import Counter
from pathlib import Path

from regulax.store.claims import Claims
from regulax.store.folder import Folder

STATES = ("done", "running", "failed", "left")


def tally(path: Path) -> tuple[dict[tuple[str, str], Counter[str]], list[str]]:
    """Counts by arm and stage, and a line for each distinct failure. A diverged run is failed."""
    folder = Folder(path)
    manifest, claims = folder.read_manifest(), Claims(folder)
    counts: dict[tuple[str, str], Counter[str]] = {}
    problems: dict[str, None] = {}
    for setting in manifest.settings:
        seeds = manifest.seeds_of(setting) + [setting.final_seed or 0] * bool(setting.folds)
        for arm in setting.arms:
            name = f"{setting.name}: {arm.name}" if len(manifest.settings) > 1 else arm.name
            runs = [("trials", run) for trial in arm.trials for run in trial.runs]
            # An exported study keeps a trial's score, and not its record.
            scored = {run for trial in arm.trials if trial.score is not None for run in trial.runs}
            runs += [("reported", arm.runs.get(seed, "unplanned")) for seed in seeds]
            for stage, run in runs:
                record = folder.read_record(run)
                if claims.is_taken(run):
                    state = "running"
                elif record and record.status != "ok":
                    state, problems[f"{name} {record.status}: {record.error}"] = "failed", None
                else:
                    state = "done" if record or run in scored else "left"
                counts.setdefault((name, stage), Counter())[state] += 1
    return counts, list(problems)
