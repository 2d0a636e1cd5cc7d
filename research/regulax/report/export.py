"""A copy of a finished study that is small enough to commit."""

import math
from pathlib import Path
from typing import Any

from regulax.errors import InputError
from regulax.report.output import write
from regulax.report.results import Results, read
from regulax.store.folder import Folder
from regulax.store.record import Record

_ROWS = 100


def export(results: Results, target: str | Path) -> Results:
    """Copy what the table rests on: no weights, no trials that have a score, shorter histories."""
    source, folder = Folder(results.path), Folder(target)
    if not results.finished:
        raise InputError(f"{source.path} is unfinished. Run its command again, then export it.")
    folder.check()
    if folder.manifest() or folder.private.exists():
        raise InputError(f"{folder.path} holds a study already: remove it, or choose another.")
    arms = [arm for setting in results.manifest.settings for arm in setting.arms]
    wanted = {run for arm in arms for run in arm.runs.values()}
    wanted |= {run for arm in arms for t in arm.trials if t.score is None for run in t.runs}
    for record in filter(None, map(source.read_record, wanted)):
        # A record may be left from a command that did score test data.
        compact = _compact(record)
        folder.write_record(compact if results.manifest.tested else compact.untested())
    folder.write_manifest(results.manifest)
    if (recipe := source.path / "recipe.py").exists():
        folder.publish(recipe.name, recipe.read_bytes())
    write(exported := read(folder.path))
    return exported


def _compact(record: Record) -> Record:
    """Scores stay exact, so every table is the same."""
    epochs = record.history.get("epoch", [])
    # A measure of that length may be one per row of the history.
    follows = any(isinstance(v, list) and len(v) == len(epochs) for v in record.measures.values())
    every = 1 if follows else max(1, math.ceil(len(epochs) / _ROWS))
    rows = [
        row
        for row, epoch in enumerate(epochs)
        if row % every == 0 or epoch in (record.chosen_epoch, epochs[-1])
    ]
    history = {
        name: [column[row] if name == "epoch" else _rounded(column[row]) for row in rows]
        for name, column in record.history.items()
    }
    changes: dict[str, Any] = {"history": history, "choosing": None}
    if record.test and record.validation:
        changes["validation"] = record.validation.model_copy(
            update={"confusion": [], "reliability": []}
        )
    return record.model_copy(update=changes)


def _rounded(value: float) -> float:
    return float(f"{value:.4g}")
