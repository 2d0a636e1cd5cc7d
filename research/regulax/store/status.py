"""How many of a study's runs are done, running, failed and left."""

from collections import Counter

from regulax.claims import Claims
from regulax.places import Where
from regulax.store.folder import Folder

STATES = ("done", "running", "failed", "left")


def tally(path: Where) -> tuple[dict[tuple[str, str], Counter[str]], list[str]]:
    """Counts by arm and stage, and a line for each distinct failure. A diverged run is failed."""
    folder = Folder(path)
    manifest, running = folder.read_manifest(), Claims(folder.claims).taken()
    records = folder.read_records(manifest.shown_runs)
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
                record = records.get(run)
                record = record and record.shown(setting.metric.key, tests.get(run, {}))
                if run in running:
                    state = "running"
                elif record and record.status != "ok":
                    state, problems[f"{name} {record.status}: {record.error}"] = "failed", None
                else:
                    state = "done" if record or run in scored else "left"
                counts.setdefault((name, stage), Counter())[state] += 1
    return counts, list(problems)
