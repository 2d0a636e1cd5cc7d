"""Trained weights, with all that is needed to predict with them, and which runs keep theirs."""

import contextlib
import dataclasses
import shutil
from collections.abc import Iterable
from pathlib import Path
from typing import Any

from regulax.config.forms import to_form
from regulax.regularizers.base import Weights
from regulax.store import arrays
from regulax.store.folder import Folder
from regulax.store.manifest import MetricEntry
from regulax.training.run import Run

_PIN = "keep"  # marks weights that were asked for by `--keep all`, which no later command deletes


def save(path: Path, weights: Weights, run: Run, about: dict[str, Any]) -> None:
    tree, description = contents(weights, run)
    is_pinned = (path / _PIN).exists()
    arrays.save(path, tree, about | description)
    if is_pinned:
        (path / _PIN).touch()


def contents(weights: Weights, run: Run) -> tuple[dict[str, Any], dict[str, Any]]:
    """The arrays to store, and what predicting must know of the run."""
    blueprint, methods = run.blueprint, run.blueprint.unpack(run.values)[1]
    # Noise acts at evaluation only if some method predicts with it.
    hooks = ["normalize", "predict", "at_site"] if blueprint.uses("predict") else ["normalize"]
    needed = [method for method in methods.values() if any(map(method.has, hooks))]
    tree = {**weights._asdict(), "mean": run.values.mean, "deviation": run.values.deviation}
    description = {
        "seed": run.seed,
        "standardize": blueprint.standardize,
        "precision": blueprint.precision,
        "model": to_form(blueprint.model, complete=True),
        "methods": to_form(needed, complete=True),
        "columns": [_stated(column) for column in run.columns_fitted],
        "fitted": None if run.values.fitted is None else run.values.fitted.tolist(),
    }
    return {k: v for k, v in tree.items() if len(v)}, description


def _stated(column: Any) -> dict[str, Any]:
    fields = dataclasses.fields(column)
    return {f.name: value for f in fields if (value := getattr(column, f.name)) != f.default}


def load(path: Path) -> tuple[Weights, dict[str, Any]]:
    """The weights, and what `save` put beside them."""
    tree, about = arrays.load(path)
    return Weights(tree.pop("params"), tree.pop("batch_stats", {})), about | tree


def prune(folder: Folder, arms: Iterable[tuple[MetricEntry, list[str]]], keep: str) -> set[str]:
    """Delete damaged weights, and those of beaten seeds. Returns the runs that now lack theirs."""
    wanted: set[str] = set()
    beaten: set[str] = set()
    for metric, runs in arms if keep != "none" else ():
        good = [r for r in map(folder.read_record, runs) if r and r.status == "ok"]
        ranked = [record.id for record in sorted(good, key=metric.merit)]
        kept = ranked if keep == "all" else ranked[-1:]
        wanted.update(kept)
        for path in map(folder.weights, kept):
            if not arrays.is_intact(path):
                shutil.rmtree(path, ignore_errors=True)
        if all(folder.weights(run).exists() for run in kept):
            beaten.update(ranked)
    for run in beaten - wanted:
        if not (folder.weights(run) / _PIN).exists():
            shutil.rmtree(folder.weights(run), ignore_errors=True)
    for run in wanted if keep == "all" else ():
        with contextlib.suppress(FileNotFoundError):
            (folder.weights(run) / _PIN).touch()
    return {run for run in wanted if not folder.weights(run).exists()}
