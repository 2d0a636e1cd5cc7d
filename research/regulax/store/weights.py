"""Trained weights, with all that is needed to predict with them, and which runs keep theirs."""

import dataclasses
import itertools
from collections.abc import Iterable
from typing import Any

from regulax import places
from regulax.config.forms import to_form
from regulax.places import Place
from regulax.regularizers.base import Weights
from regulax.store import arrays
from regulax.store.folder import Folder
from regulax.store.manifest import MetricEntry
from regulax.training.run import Run

_PIN = "keep"  # marks weights that were asked for by `--keep all`, which no later command deletes


def save(path: Place, weights: Weights, run: Run, about: dict[str, Any]) -> None:
    tree, description = contents(weights, run)
    arrays.save(path, tree, about | description)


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


def load(path: Place) -> tuple[Weights, dict[str, Any]]:
    """The weights, and what `save` put beside them."""
    tree, about = arrays.load(path)
    return Weights(tree.pop("params"), tree.pop("batch_stats", {})), about | tree


def prune(folder: Folder, arms: Iterable[tuple[MetricEntry, list[str]]], keep: str) -> set[str]:
    """Delete damaged weights, and those of beaten seeds. Returns the runs that now lack theirs."""
    arms = [*arms] if keep != "none" else []
    records = folder.read_records(run for _, runs in arms for run in runs)
    rankings = []
    for metric, runs in arms:
        good = [r for r in map(records.get, runs) if r and r.status == "ok"]
        ranked = [record.id for record in sorted(good, key=metric.merit)]
        rankings.append((ranked, ranked if keep == "all" else ranked[-1:]))
    wanted = {run for _, kept in rankings for run in kept}
    whole = [*folder.with_weights(wanted)]  # any other may be half written, by another command
    intact = {*itertools.compress(whole, places.each(arrays.is_intact, map(folder.weights, whole)))}
    beaten = {run for ranked, kept in rankings if intact >= {*kept} for run in ranked} - wanted
    beaten &= {path.name for path in folder.path.glob("weights/*")}
    unpinned = {run for run in beaten if not (folder.weights(run) / _PIN).exists()}
    places.each(places.remove, map(folder.weights, unpinned | ({*whole} - intact)))
    places.each(places.touch, (folder.weights(run) / _PIN for run in intact if keep == "all"))
    return wanted - intact
